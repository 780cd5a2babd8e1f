"""Whether the analysis has seen every call of a function."""

from collections.abc import Callable

from torchlint.analysis.model.events import Journal, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query import queries
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name


def are_all_seen(
    journal: Journal, place: Place, seen: list[Place], is_used_elsewhere: Callable[[str], bool]
) -> bool:
    """Whether only the calls in `seen` can lead to the function of a place in the project."""
    function, receiver = place.function, place.receiver
    if function is None:
        return False
    names = {function.node.name}
    if type(receiver) is Instance and receiver.cls and function.node.name == "forward":
        names = {receiver.cls.node.name, *([function.owner.node.name] if function.owner else [])}
    if any(map(is_used_elsewhere, names)) or names & _handed_out(place.module.ir):
        return False
    parents = list(queries.with_parents(receiver))[:2] if receiver else []
    attributes = {
        store.name
        for store in journal.all(Store)
        if any(value in parents for value in queries.contents(store.value))
    }
    running = {caller.function.node for caller in seen if caller.function}
    return not any(
        (names | attributes) & nodes.names_in(*node.body)
        for node in nodes.find(nodes.Function, place.module.ir)
        if node not in running and node.name != "__init__"
    )


@memoized(8)
def _handed_out(module: nodes.Module) -> set[str]:
    """The names that a table, an argument or a decorator gets, so that any code may."""
    decorated: set[str] = set()
    plain: set[nodes.Node] = set()
    for node in nodes.walk(module):
        if type(node) is nodes.Class:
            decorated.update([node.name] if node.decorators else ())
            plain.update(node.bases)
        elif type(node) is nodes.Call:
            plain.add(node.function)
            if last_name(node.function) in ("super", "isinstance"):
                plain.update(given.value for given in node.arguments)
    return decorated | {node.name for node in nodes.find(nodes.Name, module) if node not in plain}
