"""Paths from a module to its parts, which a fix may write out."""

from dataclasses import dataclass

from torchlint.analysis.model.values import Instance
from torchlint.ir import nodes


@dataclass(frozen=True, slots=True)
class PathPart:
    """One step from a module to a child, or to a parameter."""

    parent: Instance
    name: str  # of an attribute, or a position
    child: Instance | None

    @property
    def is_attribute(self) -> bool:
        return self.name.isidentifier()


def is_fixed_call(node: nodes.Node | None, function: nodes.Function | None) -> bool:
    """Whether a node is a call of something that no variable of the function chooses."""
    if type(node) is not nodes.Call:
        return False
    callee = node.function
    while type(callee) is nodes.Attribute:
        callee = callee.value
    return type(callee) is nodes.Name and not (function and callee.name in function.bound)
