"""Where the analysis has seen a model moved to a device, or cast to a dtype."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.analysis.model.events import Event, Invocation, Journal
from torchlint.analysis.model.placement import Placement
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, External, Instance, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.analysis.semantics import casts
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge import placement as facts


class Cast(NamedTuple):
    place: Place
    dtype: str  # "" if it is not known


def moved_off_cpu(journal: Journal, placement: Placement, use: Event) -> Place | None:
    """The call that has put a tensor, or the model that it follows, on what may be a GPU."""
    if placement.device != "model":
        return placement.device_from if placement.device in ("accelerator", "chosen") else None
    for method, call in _moves(journal, placement.owner, use):
        target = call.call.get(0, "device")
        if method in facts.DEVICE_METHODS:
            return None if method == "cpu" else call.place
        if method == "to" and target and not casts.is_dtype(target):
            return None if casts.device_named(target) == "cpu" else call.place
    return None


def model_cast(journal: Journal, placement: Placement, use: Event) -> Cast | None:
    """The latest call that may have changed the dtype of the model that a tensor follows."""
    for method, call in _moves(journal, placement.owner, use):
        if dtype := facts.DTYPES.get(f"torch.{method}"):
            return Cast(call.place, dtype)
        for given in filter(casts.is_dtype, call.call.values()):
            return Cast(call.place, facts.DTYPES[given.name] if type(given) is External else "")
        if method == "type" or "dtype" in call.call.keywords or len(call.call.positional) > 1:
            return Cast(call.place, "")
    return None


def _moves(journal: Journal, model: Value | None, use: Event) -> Iterator[tuple[str, Invocation]]:
    """Newest first."""
    holders = queries.holders(model) if model else ()
    networks = {held.network for held in holders if isinstance(held, Instance | Unknown)} - {None}
    for call in reversed(journal.all(Invocation)) if networks else ():
        method = call.callee
        if call.time < use.time and type(method) is Builtin and method.name in names.MOVES:
            if getattr(method.receiver, "network", None) in networks:
                if journal.logic.overlap(call.guard, use.guard):
                    yield method.name, call


def asks_about(place: Place, attribute: str, *others: str) -> bool:
    """Whether a branch on the way to a place tests `attribute`, or mentions one of `others`.

    Such code allows for several devices or dtypes, in a way that the guards do not relate.
    """
    for caller in place.stack():
        body = caller.function.node.body if caller.function else []
        around = [n for n in caller.module.ir.body if n.start <= caller.node.start < n.end]
        for node in nodes.walk(*body or around):
            if isinstance(node, nodes.If | nodes.Conditional):
                tested = {n.name for n in nodes.walk(node.test) if type(n) is nodes.Attribute}
                is_near = caller is place or node.start <= caller.node.start < node.end
                if is_near and not tested.isdisjoint((attribute, *others)):
                    return True
    return False
