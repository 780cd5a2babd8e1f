"""The nodes of the IR. `start` and `end` are offsets in the text, without outer parentheses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from torchlint.core.reads import recorded


@dataclass(slots=True, eq=False)
class Node:
    start: int
    end: int

    def holds(self, other: Node) -> bool:
        """Whether another node of the same file starts inside this one."""
        return self.start <= other.start < self.end


N = TypeVar("N", bound=Node)


# Expressions


@dataclass(slots=True, eq=False)
class Name(Node):
    name: str


@dataclass(slots=True, eq=False)
class Literal(Node):
    value: bool | int | float | str | None


@dataclass(slots=True, eq=False)
class Opaque(Node):
    """An expression whose value does not matter, though its parts are evaluated."""

    kind: str  # "text", "field" (an f-string's value and its format), "ellipsis" or "other"
    parts: list[Node]


@dataclass(slots=True, eq=False)
class Attribute(Node):
    value: Node
    name: str


@dataclass(slots=True, eq=False)
class Subscript(Node):
    value: Node
    index: Node


@dataclass(slots=True, eq=False)
class Slice(Node):
    bounds: list[Node | None]  # lower, upper and step


@dataclass(slots=True, eq=False)
class Argument(Node):
    value: Node
    keyword: str  # a name, "" if positional, or "*" or "**"


@dataclass(slots=True, eq=False)
class Call(Node):
    function: Node
    arguments: list[Argument]

    def keyword(self, name: str) -> Argument | None:
        return next((argument for argument in self.arguments if argument.keyword == name), None)


@dataclass(slots=True, eq=False)
class Binary(Node):
    operator: str  # the stem of its special method: "add", "truediv"
    left: Node
    right: Node


@dataclass(slots=True, eq=False)
class Unary(Node):
    operator: str  # "neg", "pos", "invert" or "not"
    operand: Node


@dataclass(slots=True, eq=False)
class Boolean(Node):
    operator: str  # "and" or "or"
    left: Node
    right: Node


@dataclass(slots=True, eq=False)
class Compare(Node):
    operator: str  # "eq", "ne", "lt", "le", "gt", "ge", "is", "is not", "in" or "not in"
    left: Node
    right: Node


@dataclass(slots=True, eq=False)
class Conditional(Node):
    test: Node
    then: Node
    otherwise: Node


@dataclass(slots=True, eq=False)
class Starred(Node):
    value: Node


@dataclass(slots=True, eq=False)
class Display(Node):
    kind: str  # "list", "tuple" or "set"
    items: list[Node]


@dataclass(slots=True, eq=False)
class DictDisplay(Node):
    keys: list[Node | None]  # None for `**value`
    values: list[Node]


@dataclass(slots=True, eq=False)
class Clause(Node):
    target: Node
    iterable: Node
    tests: list[Node]


@dataclass(slots=True, eq=False)
class Comprehension(Node):
    kind: str  # "list", "set", "dict" or "generator"
    key: Node | None
    element: Node
    clauses: list[Clause]


@dataclass(slots=True, eq=False)
class Yield(Node):
    value: Node  # Starred for `yield from`


# Definitions


@dataclass(slots=True, eq=False)
class Parameter(Node):
    name: str
    kind: str  # "", "keyword" if keyword-only, "*" or "**"
    annotation: Node | None
    default: Node | None


@recorded("body", "bound", "outer", "is_generator")
@dataclass(slots=True, eq=False)
class Function(Node):
    """A `def`, which spans its name, or a lambda, whose name is "<lambda>"."""

    name: str
    decorators: list[Node]
    parameters: list[Parameter]
    body: list[Node]
    bound: list[str]  # the names that it binds
    outer: list[str]  # the names that it declares global or nonlocal
    is_generator: bool
    returns: str = ""  # its return annotation, if that is a dotted name


@dataclass(slots=True, eq=False)
class Class(Node):
    """Spans its name."""

    name: str
    decorators: list[Node]
    bases: list[Node]
    body: list[Node]


# Statements


@dataclass(slots=True, eq=False)
class Assign(Node):
    """An assignment, a `:=`, or an annotation without a value."""

    targets: list[Node]
    annotation: Node | None
    value: Node | None


@dataclass(slots=True, eq=False)
class AugAssign(Node):
    operator: str
    target: Node
    value: Node


@dataclass(slots=True, eq=False)
class Discard(Node):
    """An expression used as a statement."""

    value: Node


@dataclass(slots=True, eq=False)
class Return(Node):
    value: Node | None


@dataclass(slots=True, eq=False)
class Jump(Node):
    kind: str  # "break", "continue" or "raise"
    parts: list[Node]


@dataclass(slots=True, eq=False)
class Assert(Node):
    test: Node
    message: Node | None


@dataclass(slots=True, eq=False)
class Delete(Node):
    target: Node


@dataclass(slots=True, eq=False)
class Import(Node):
    """One name of an import statement. It spans that name with its alias."""

    name: str  # what it binds, or "*"
    module: str
    level: int
    member: str  # "" for `import module`
    aliased: bool


@dataclass(slots=True, eq=False)
class If(Node):
    test: Node
    body: list[Node]
    otherwise: list[Node]


@dataclass(slots=True, eq=False)
class For(Node):
    target: Node
    iterable: Node
    body: list[Node]
    otherwise: list[Node]


@dataclass(slots=True, eq=False)
class While(Node):
    test: Node
    body: list[Node]
    otherwise: list[Node]


@dataclass(slots=True, eq=False)
class With(Node):
    manager: Node
    target: Node | None
    body: list[Node]


@dataclass(slots=True, eq=False)
class Handler(Node):
    caught: Node | None
    body: list[Node]


@dataclass(slots=True, eq=False)
class Try(Node):
    body: list[Node]
    handlers: list[Handler]
    otherwise: list[Node]
    final: list[Node]


@recorded("chains", "chain_starts")
@dataclass(slots=True, eq=False)
class Module(Node):
    body: list[Node]
    # Each dotted name whose variable some import binds, and for each the starts of its uses.
    chains: list[str]
    chain_starts: list[list[int]]


_PLAIN_TYPE = re.compile(r"(?:bool|int|float|str|None|list|\W)+")
# The fields that hold a node, or a list of them.
_FIELDS: dict[type, tuple[str, ...]] = {
    kind: tuple(part.name for part in fields(kind) if not _PLAIN_TYPE.fullmatch(str(part.type)))
    for kind in Node.__subclasses__()
}
_FIELDS_REVERSED = {kind: names[::-1] for kind, names in _FIELDS.items()}


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in _FIELDS[type(node)]:
        field: Any = getattr(node, name)
        if type(field) is list:
            found += filter(None, field)
        elif field:
            found.append(field)
    return found


def walk(*roots: Node) -> Iterator[Node]:
    """The nodes and everything under them, parents first and in the order of their fields."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        for name in _FIELDS_REVERSED[type(node)]:
            field: Any = getattr(node, name)
            if type(field) is list:
                pending += filter(None, reversed(field))
            elif field:
                pending.append(field)


def find(kind: type[N], *roots: Node) -> Iterator[N]:
    """The nodes of one kind, in the order of `walk`."""
    return (node for node in walk(*roots) if type(node) is kind)


def attributes_in(*roots: Node) -> set[str]:
    return {node.name for node in find(Attribute, *roots)}


def variables_in(*roots: Node) -> set[str]:
    return {node.name for node in find(Name, *roots)}


def last_name(node: Node | None) -> str:
    """The name of a variable or an attribute, and otherwise ""."""
    return node.name if isinstance(node, Name | Attribute) else ""


def bound_by(*targets: Node | None) -> frozenset[str]:
    """The variables that an assignment to these targets binds."""
    found = set()
    for target in targets:
        if type(target) is Name:
            found.add(target.name)
        elif isinstance(target, Display | Starred):
            found |= bound_by(*children(target))
    return frozenset(found)


def parents(root: Node) -> dict[Node, Node]:
    return {child: node for node in walk(root) for child in children(node)}


def names_in(*roots: Node) -> set[str]:
    """The variables and attributes that code mentions."""
    found, pending = set(), list(roots)
    for node in pending:
        if type(node) is Name:
            found.add(node.name)
        elif type(node) is Attribute:
            found.add(node.name)
            pending.append(node.value)
        elif type(node) is not Literal:
            pending += children(node)
    return found
