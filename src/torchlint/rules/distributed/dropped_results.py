"""Whether the form of the code shows that no gradient can come back through a call's result."""

from collections.abc import Collection

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.statements import parents_in
from torchlint.ir import nodes

# What gives something without a history.
_DEAD_ENDS = frozenset({"item", "detach", "data", "tolist", "argmax", "size", "shape", "dim"})


class DroppedResults:
    def __init__(self, pure_calls: Collection[nodes.Node]) -> None:
        """`pure_calls` do nothing with their arguments but compute a result."""
        self._pure_calls = pure_calls

    def is_dropped(self, place: Place) -> bool:
        return self._is_dropped(place, place.node, None, frozenset())

    def _is_dropped(
        self, place: Place, node: nodes.Node, index: int | None, seen: frozenset[nodes.Node]
    ) -> bool:
        """Whether a node's result is dropped or, with an index, that item of it."""
        if node in seen:
            return False
        seen |= {node}
        parents = parents_in(place.code)
        match parent := parents.get(node):
            case nodes.Discard():
                return True
            case nodes.Return():
                caller = place.frame.called_at
                return caller is not None and self._is_dropped(caller, caller.node, index, seen)
            case nodes.Assign(targets=[target]):
                if type(target) is nodes.Display and index is not None and _is_plain(target, index):
                    target, index = target.items[index], None
                return type(target) is nodes.Name and all(
                    self._is_dropped(place, read, index, seen)
                    for read in parents
                    if type(read) is nodes.Name and read.name == target.name
                    if not _is_target(read, parents)
                )
            case nodes.Subscript(index=nodes.Literal(value=int(at))) if index is not None:
                return 0 <= at != index or self._is_dropped(place, parent, None, seen)
            case _ if index is not None:
                return False
            case nodes.Display(kind="tuple", items=items) if _is_plain(parent, 0):
                return self._is_dropped(place, parent, items.index(node), seen)
            case nodes.Attribute(name=name) if name in _DEAD_ENDS:
                return True
            case nodes.Attribute(name=name) if name != "backward" and not name.endswith("_"):
                return self._is_dropped(place, parent, None, seen)
            case nodes.Binary() | nodes.Unary() | nodes.Subscript() | nodes.Call():
                return self._is_dropped(place, parent, None, seen)
            case nodes.Argument() if parents[parent] in self._pure_calls:
                return self._is_dropped(place, parents[parent], None, seen)
        return False


def _is_plain(display: nodes.Display, index: int) -> bool:
    return index < len(display.items) and nodes.Starred not in map(type, display.items)


def _is_target(node: nodes.Node, parents: dict[nodes.Node, nodes.Node]) -> bool:
    parent = parents[node]
    if type(parent) is nodes.Display:
        return _is_target(parent, parents)
    return node in getattr(parent, "targets", ()) or (
        isinstance(parent, nodes.For | nodes.Clause) and node is parent.target
    )
