"""Whether the analysis has seen every call of a function."""

from collections.abc import Callable

from torchlint.analysis.model.events import Journal, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query import queries
from torchlint.ir import nodes


def are_all_seen(
    journal: Journal, place: Place, seen: list[Place], is_used_elsewhere: Callable[[str], bool]
) -> bool:
    """Whether only the calls in `seen` can lead to the function of a place in the checked file."""
    function, receiver = place.function, place.receiver
    if function is None:
        return False
    names = {function.node.name}
    if type(receiver) is Instance and receiver.cls and function.node.name == "forward":
        names = {receiver.cls.node.name, *([function.owner.node.name] if function.owner else [])}
    if any(map(is_used_elsewhere, names)):
        return False
    holders = list(queries.holders(receiver))[:2] if receiver else []
    attributes = {
        store.name
        for store in journal.all(Store)
        if any(value in holders for value in queries.contents(store.value))
    }
    running = {caller.function.node for caller in seen if caller.function}
    return not any(
        (names | attributes) & nodes.names_in(*node.body)
        for node in nodes.walk(place.module.ir)
        if type(node) is nodes.Function and node not in running and node.name != "__init__"
    )
