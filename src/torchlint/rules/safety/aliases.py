"""Which values share a tensor's memory, and where a copy would keep them apart."""

from torchlint.analysis.model.events import Write
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Save, Storage, Tensor, Value
from torchlint.analysis.query import queries
from torchlint.ir import nodes


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether a write to one may show in the other. The parts of one `chunk` are apart."""
    if a.storage is not b.storage:
        return False
    first, second = a.restriction, b.restriction
    return not (
        first
        and second
        and first is not second
        and first.cause == "siblings"
        and first.place is second.place
    )


def shares(value: Value | None, storage: Storage) -> bool:
    return value is not None and any(tensor.storage is storage for tensor in queries.tensors(value))


def is_tensor(value: Value | None) -> bool:
    return value is not None and all(map(queries.known_tensor, queries.alternatives(value)))


def spans_to_clone(save: Save, write: Write) -> dict[nodes.Node, Place]:
    """The expressions whose copies keep a write from the saved tensor, and from nothing else.

    Each comes with the operation that it is, or is a part of.
    """
    saver, storage = save.node.place, save.storage
    if saver is None or save.role.startswith("running_"):
        return {}  # normalisation updates its statistics without saying so
    stack = saver.stack()
    stack = stack[stack.index(saver.beside(write.place)) :]
    for place in stack:
        if not place.in_project:
            break
        written_inside = [other for other in storage.writes if place in other.place.stack()]
        if storage.time > place.time:
            is_alone = place is saver or not storage.is_exposed
            if is_alone and write not in written_inside and _is_tensor_on(place.result, storage):
                return {place.node: place}
        elif place is stack[0] or save.role != "other":
            given = [
                node for node, value in queries.inputs_of(place) if _is_tensor_on(value, storage)
            ]
            if (
                written_inside
                and place is saver
                and save.role not in ("input", "result")
                and not written_inside[0].by
            ):
                return dict.fromkeys(given[1:], place)  # the first is what is written to
            if (
                given
                and not written_inside
                and (place is saver or not storage.is_exposed)
                and not shares(place.result, storage)
            ):
                return dict.fromkeys(given, place)
    return {}


def _is_tensor_on(value: Value | None, storage: Storage) -> bool:
    return shares(value, storage) and is_tensor(value)
