"""Writes that spoil what an operation saved for backward, by the place that is to blame."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from torchlint.analysis.model.events import Backward
from torchlint.analysis.model.logic import Guard, Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Save
from torchlint.analysis.query.graph import Graph, Overwrite
from torchlint.ir import nodes
from torchlint.knowledge import names


@dataclass(frozen=True, slots=True)
class Spoiler:
    """A place of the checked file whose writes make a backward fail."""

    place: Place
    overwrites: list[Overwrite]


def spoilers(graph: Graph, concerns: Callable[[Save], bool]) -> list[Spoiler]:
    """Those that write to activations, and do not raise at once."""
    logic = graph.logic
    groups: dict[tuple[Place, Backward], list[Overwrite]] = defaultdict(list)
    for found in graph.overwrites:
        write = found.write
        is_forbidden = write.grad and (
            write.on_leaf or (write.tensor.restriction and write.is_tracked)
        )
        if concerns(found.save) and not is_forbidden and write.tensor.storage.role != "parameter":
            anchor = write.place.beside(found.saver)
            if anchor.is_checked:
                groups[anchor, found.backward].append(found)

    optional = {
        anchor.node
        for (anchor, _), group in groups.items()
        if _may_be_for_inference(logic, anchor, group[0])
    }
    sites: dict[nodes.Node, Spoiler] = {}
    for (anchor, backward), group in groups.items():
        if anchor.node in optional and not logic.must_happen(backward.guard, anchor.guard):
            continue
        if logic.can_happen(logic.both(anchor.guard, backward.guard), _failing(logic, group)):
            shown = _shown(anchor, group[0])
            sites.setdefault(shown.node, Spoiler(shown, [])).overwrites.extend(group)
    return list(sites.values())


def _failing(logic: Logic, group: list[Overwrite]) -> Guard:
    return logic.any_of(logic.both(found.write.guard, found.condition) for found in group)


def _may_be_for_inference(logic: Logic, anchor: Place, found: Overwrite) -> bool:
    """Whether only another setting selects the function, or hands it a cache to update."""
    storage, frame = found.save.storage, anchor.frame
    is_callers = (
        storage.time < frame.scope.time
        and not storage.role
        and found.write.operation not in names.ACCUMULATING
    )
    return not logic.is_usual(anchor.guard if is_callers else found.write.place.frame.guard)


def _shown(anchor: Place, found: Overwrite) -> Place:
    """The write itself if it spoils what an earlier call of its own function saved."""
    write = found.write.place
    is_same_function = any(place.function is write.function for place in found.saver.stack())
    return write if write.is_checked and is_same_function else anchor
