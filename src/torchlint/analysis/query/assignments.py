"""The attributes that code which is not run may set, as far as its form shows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.ir.nodes import last_name
from torchlint.knowledge.names import MOVES
from torchlint.project.index.outline import ANY_NAME

_SETTERS = frozenset({"add_module", "register_module", "register_parameter", "set_submodule"})
_COPIES = MOVES | {"clone", "contiguous"}
_DEEPEST = 6


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str  # ANY_NAME if it is computed
    value: nodes.Node | None  # None for a deletion, or if it is not written out
    body: nodes.Node  # the method or the top-level statement that it is in
    cls: nodes.Class | None  # if a method of this class sets it on its own object


def assignments(body: list[nodes.Node], cls: nodes.Class | None = None) -> Iterator[Assignment]:
    for member in body:
        if type(member) is nodes.Class:
            yield from assignments(member.body, member)
            continue
        own = [first.name for first in getattr(member, "parameters", [])[:1]]
        for node in nodes.walk(member):
            for owner, name, value in _set_by(node):
                is_own = type(owner) is nodes.Name and owner.name in own
                yield Assignment(name, value, member, cls if is_own else None)


def _set_by(node: nodes.Node) -> Iterator[tuple[nodes.Node | None, str, nodes.Node | None]]:
    if type(node) is nodes.Assign and node.value:
        for target in node.targets:
            yield from _targets(target, node.value)
    elif type(node) is nodes.Delete:
        yield from _targets(node.target, None)
    elif type(node) is nodes.Call:
        called, given = last_name(node.function), [part.value for part in node.arguments]
        if called in _SETTERS and type(node.function) is nodes.Attribute:
            given.insert(0, node.function.value)
        if called in ("setattr", "delattr", *_SETTERS) and len(given) > 1:
            yield given[0], _spelled(given[1]), given[2] if len(given) > 2 else None


def _targets(
    target: nodes.Node, value: nodes.Node | None
) -> Iterator[tuple[nodes.Node | None, str, nodes.Node | None]]:
    if type(target) is nodes.Attribute:
        yield target.value, target.name, value
    elif type(target) is nodes.Display:
        for part in target.items:
            yield from _targets(part, None)
    elif type(target) is nodes.Subscript and type(table := target.value) is nodes.Attribute:
        if table.name in ("_modules", "_parameters"):
            yield table.value, _spelled(target.index), value


def name_read(node: nodes.Node) -> str | None:
    """The attribute that an expression is, also through `getattr`. ANY_NAME if it is computed."""
    if type(node) is nodes.Call and last_name(node.function) == "getattr" and node.arguments[1:]:
        return _spelled(node.arguments[1].value)
    return node.name if type(node) is nodes.Attribute else None


def _spelled(name: nodes.Node) -> str:
    return str(name.value) if type(name) is nodes.Literal else ANY_NAME


def sources(
    value: nodes.Node | None, body: nodes.Node, methods: Collection[nodes.Function], depth: int = 0
) -> list[nodes.Node | None]:
    """The expressions that a value may come from, through variables, copies and these methods.

    A statement stands for one that is not written out, such as a loop's item.
    """
    parts: list[tuple[nodes.Node | None, nodes.Node]] = []
    if type(value) is nodes.Name:
        parts = [
            (each.value or each.statement, body)
            for each in bindings(body)
            if each.name == value.name and not each.is_update and each.statement is not body
        ]
    elif type(value) is nodes.Conditional:
        parts = [(value.then, body), (value.otherwise, body)]
    elif type(value) is nodes.Call and type(called := value.function) is nodes.Attribute:
        if called.name in _COPIES:
            parts = [(called.value, body)]
        for method in (method for method in methods if method.name == called.name):
            passed = dict(
                zip((own.name for own in method.parameters[1:]), value.arguments, strict=False)
            )
            for node in nodes.find(nodes.Return, *method.body):
                argument = type(node.value) is nodes.Name and passed.get(node.value.name)
                parts.append((argument.value, body) if argument else (node.value, method))
    if not parts or depth > _DEEPEST:
        return [value]
    return [found for part, at in parts for found in sources(part, at, methods, depth + 1)]
