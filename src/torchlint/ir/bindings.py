"""Where code binds its variables, whether or not it ever runs."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.ir import nodes
from torchlint.ir.nodes import Node

_BINDERS = (
    *(nodes.AugAssign, nodes.Delete, nodes.For, nodes.Clause, nodes.With),
    *(nodes.Import, nodes.Function, nodes.Class),
)


class Binding(NamedTuple):
    name: str
    statement: Node
    value: Node | None  # if the variable is simply assigned an expression

    @property
    def is_update(self) -> bool:
        """Whether it is one like `x += 1`, after which a tensor is the same one."""
        return type(self.statement) is nodes.AugAssign

    @property
    def since(self) -> int:
        """The offset from which on the variable has its new value."""
        return self.statement.end if type(self.statement) is nodes.Assign else self.statement.start


def bound_by(statement: Node) -> frozenset[str]:
    """The variables that a statement itself binds or deletes, without the code inside it."""
    if isinstance(statement, nodes.Import | nodes.Function | nodes.Class | nodes.Parameter):
        return frozenset({statement.name})
    return nodes.bound_by(*getattr(statement, "targets", ()), getattr(statement, "target", None))


def bindings(*roots: Node) -> Iterator[Binding]:
    """All those in some code, in the order of the text. Scopes are not told apart."""
    for node in nodes.walk(*roots):
        if type(node) is nodes.Assign and node.value:
            whole = [target.name for target in node.targets if type(target) is nodes.Name]
            for name in sorted(bound_by(node)):
                yield Binding(name, node, node.value if name in whole else None)
        elif isinstance(node, _BINDERS):
            yield from (Binding(name, node, None) for name in sorted(bound_by(node)))


def bound_in(*roots: Node) -> frozenset[str]:
    return frozenset(binding.name for binding in bindings(*roots))
