"""A node of any file of the project, from which its surroundings can be reached."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from torchlint.analysis.query.references import Path, References
from torchlint.ir import nodes
from torchlint.ir.nodes import Node
from torchlint.project.modules import LoadedModule

_BLOCKS = ("body", "otherwise", "final")


class File:
    def __init__(self, module: LoadedModule) -> None:
        self.module, self.references = module, References(module)

    @cached_property
    def parents(self) -> dict[Node, Node]:
        found, pending = {}, list[Node]([self.module.ir])
        for node in pending:
            for child in nodes.children(node):
                found[child] = node
                pending.append(child)
        return found

    def mentions(self, name: str) -> list[Site]:
        """The variables and attributes of this name, in the order of the text."""
        found = sorted(self._by_name.get(name, ()), key=lambda node: node.start)
        return [Site(self, node) for node in found]

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = defaultdict(list)
        for node in self.parents:
            if isinstance(node, nodes.Name | nodes.Attribute):
                found[node.name].append(node)
        return found


@dataclass(frozen=True)
class Site:
    file: File
    node: Node
    # The calls through which its function was entered, the innermost last.
    calls: tuple[Site, ...] = ()

    def at(self, node: Node) -> Site:
        return Site(self.file, node, self.calls)

    @property
    def module(self) -> LoadedModule:
        return self.file.module

    @property
    def parent(self) -> Site:
        return self.at(self.file.parents.get(self.node, self.node))

    @cached_property
    def path(self) -> Path:
        found = [self.node]
        while parent := self.file.parents.get(found[-1]):
            found.append(parent)
        return tuple(reversed(found))

    @property
    def function(self) -> nodes.Function | None:
        """The innermost one around it."""
        return next((n for n in reversed(self.path[:-1]) if type(n) is nodes.Function), None)

    @property
    def is_target(self) -> bool:
        parent = self.parent.node
        return self.node in getattr(parent, "targets", [getattr(parent, "target", None)])

    @property
    def callee(self) -> str:
        """For a call, the dotted name of what is imported, or the name of a builtin."""
        if type(self.node) is not nodes.Call:
            return ""
        function, references = self.node.function, self.file.references
        if type(function) is nodes.Name and not references.bindings(function.name, self.path):
            return function.name
        return references.name_of(function, self.path) or ""

    @property
    def method(self) -> str:
        """For `a.b()`, "b"."""
        function = self.node.function if type(self.node) is nodes.Call else None
        return function.name if type(function) is nodes.Attribute else ""

    @property
    def receiver(self) -> Site:
        """For `a.b()`, `a`."""
        assert type(self.node) is nodes.Call and type(self.node.function) is nodes.Attribute
        return self.at(self.node.function.value)

    def argument(self, position: int | None, keyword: str) -> Site | None:
        assert type(self.node) is nodes.Call
        given = self.node.keyword(keyword) if keyword else None
        if position is not None and position < len(self.node.arguments) and not given:
            first = self.node.arguments[: position + 1]
            given = None if any(each.keyword for each in first) else first[-1]
        return self.at(given.value) if given else None

    def bindings(self) -> list[Node]:
        """For a variable, the statements and parameters whose value it may have here."""
        assert type(self.node) is nodes.Name
        found = self.file.references.bindings(self.node.name, self.path)
        if len(found) < 2 or self.at(found[0]).function is not self.function:
            return found
        return list(dict.fromkeys(self._reaching(found)))

    def _reaching(self, bindings: list[Node]) -> Iterator[Node]:
        held: defaultdict[Node, list[Node]] = defaultdict(list)
        for binding in bindings:
            for outer in self.at(binding).path:
                held[outer].append(binding)
        for owner, inner in reversed(list(pairwise(self.path))):
            blocks = (getattr(owner, field, None) for field in _BLOCKS)
            block = next((b for b in blocks if type(b) is list and inner in b), None)
            before: list[Node] = block[: block.index(inner)] if block else []
            for earlier in reversed(before):
                yield from held[earlier]
                if _surely_binds([earlier], bindings):
                    return
            if block and owner in bindings:
                yield owner
                return
            if block and isinstance(owner, nodes.For | nodes.While):
                yield from held[owner]
            if type(owner) is nodes.Try and inner not in owner.body:
                yield from (binding for earlier in owner.body for binding in held[earlier])
            if owner is self.function:
                yield from (binding for binding in bindings if type(binding) is nodes.Parameter)
                return


def _surely_binds(block: list[Node], bindings: list[Node]) -> bool:
    for statement in block:
        if type(statement) is nodes.If:
            if all(_surely_binds(arm, bindings) for arm in (statement.body, statement.otherwise)):
                return True
        elif statement in bindings or (
            type(statement) is nodes.With and _surely_binds(statement.body, bindings)
        ):
            return True
    return False


def text_of(site: Site | None) -> str | None:
    """The value of a string literal."""
    value = site.node.value if site and type(site.node) is nodes.Literal else None
    return value if type(value) is str else None
