"""Walking the autograd graph, and reading what its nodes have saved."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

from torch import Tensor

from torchlint.trace.ledger import FREED_BY, STAMP, Node, Stamp

RAW = "_raw_saved_"


class Visit(NamedTuple):
    node: Node
    stamp: Stamp | None
    # The nearest operation on the way from the loss, which used this node's result.
    user: Stamp | None


def walk(roots: Iterable[Node]) -> list[Visit]:
    """In the order in which backward runs them."""
    visits: dict[Node, Visit] = {}
    pending: list[tuple[Node, Stamp | None]] = [(root, None) for root in roots]
    while pending:
        node, user = pending.pop()
        if node is None or node in visits or not node.next_functions:
            continue
        stamp = node.metadata.get(STAMP)
        # One call of torch may make several nodes, and only its result's is stamped.
        if stamp is None and user and user.first_node <= _number(node):
            stamp = user
        visits[node] = Visit(node, stamp, user)
        pending += [(below, stamp or user) for below, _ in node.next_functions]
    return sorted(visits.values(), key=lambda visit: -_number(visit.node))


def survey(roots: Iterable[Node]) -> tuple[list[Node], list[Tensor]]:
    """The inner nodes and the leaves, in any order. Every backward pays for this."""
    nodes, leaves, seen = [], [], {None}
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if edges := node.next_functions:
                nodes.append(node)
                pending += [below for below, _ in edges]
            elif (leaf := getattr(node, "variable", None)) is not None:
                leaves.append(leaf)
    return nodes, leaves


def mark_freed(nodes: list[Node], backward: object) -> None:
    for node in nodes:
        node.metadata[FREED_BY] = backward


def unpacking_errors(node: Node) -> Iterator[tuple[str, str]]:
    """Each of the node's saved tensors that cannot be read, and torch's error for it."""
    for raw in dir(node):
        if raw.startswith(RAW):
            name = raw.removeprefix(RAW)
            try:
                # Reading a tensor that a hook has packed would run the hook.
                if not any(getattr(slot, "unpack_hook", None) for slot in _slots(node, name)):
                    getattr(node, "saved_tensors" if name == "tensors" else f"_saved_{name}")
            except RuntimeError as error:
                yield name, str(error)


def modified_tensors(node: Node, name: str, error: str) -> list[Tensor]:
    """What the node saved under this name, which torch refuses to unpack.

    A pack hook is the one way to get at it in every torch. The node goes on raising its error.
    """

    def refuse(_: object) -> NoReturn:
        raise RuntimeError(error)

    found: list[Tensor] = []
    for slot in _slots(node, name):
        try:
            slot.register_hooks(found.append, refuse)
        except RuntimeError:  # It is None.
            continue
    return found


def _slots(node: Node, name: str) -> tuple[Node, ...]:
    slots = getattr(node, RAW + name)
    return slots if isinstance(slots, tuple) else (slots,)


def _number(node: Node) -> int:
    # A custom Function's node has no number in torch 2.1.
    return int(node._sequence_nr()) if hasattr(node, "_sequence_nr") else 0
