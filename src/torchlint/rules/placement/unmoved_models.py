"""Models that are built on the CPU, are never moved, and get a tensor that has been."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.analysis.model.events import Discarded, Invocation, Journal, node_of, place_of
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import NONE, Class, Instance, Unknown, Value
from torchlint.analysis.query import callees, moves, queries, unseen
from torchlint.analysis.query.wrapped import parts
from torchlint.knowledge import names


class UnmovedModel(NamedTuple):
    model: Instance
    use: Place  # the call of the model
    move: Place  # of its input


def unmoved_models(journal: Journal) -> Iterator[UnmovedModel]:
    seen, logic = moves.Moves(journal), journal.logic
    decided: set[Value] = set()
    for call in filter(_calls_layer, callees.calls_of_any(journal, Instance)):
        *_, model = holders = list(queries.with_parents(call.callee))
        if model in decided or not all(map(_is_as_built, holders)):
            continue
        given = queries.tensors(call.call.positional[0])
        move = seen.off_cpu(queries.placement_of(given[0]), call) if given else None
        if move and type(model) is Instance and queries.has_parameters(call.callee):
            decided.add(model)
            use = _call_in_sight(journal, model, call.place)
            runs = moves.runs_on_gpu(journal, call.place, call.place.guard)
            if use and not _may_be_moved(journal, model, call):
                if logic.can_happen(runs, logic.both(call.guard, move.guard)):
                    yield UnmovedModel(model, use, move)


def _calls_layer(call: Invocation) -> bool:
    layer = call.callee
    return type(layer) is Instance and bool(layer.arguments and call.call.positional)


def _is_as_built(module: Value) -> bool:
    if type(module) is not Instance or not module.network or module.network.moves:
        return False
    bases = module.cls.mro or () if module.cls else ()
    return (
        module.layer not in names.WRAPPERS
        and "device" not in module.arguments
        and "**" not in module.arguments
        and all(type(b) is Class or getattr(b, "name", "").startswith("torch.") for b in bases)
    )


def _call_in_sight(journal: Journal, model: Instance, inner: Place) -> Place | None:
    """The call of a model that its class has built, if no caller out of sight can move it."""
    made, stack = model.made, inner.stack()
    if (
        not made.in_project
        or made.in_forward
        or (made.receiver and queries.is_module(made.receiver))
    ):
        return None
    # A copy is wherever its original was.
    is_new = model in queries.alternatives(made.result or NONE) and any(
        type(call.callee) is Class or callees.library_name(call).startswith("torch.nn.")
        for call in journal.by(Invocation, place_of).get(made, ())
    )
    if not is_new or not (inner.in_script or any(map(made.shares_call_with, stack))):
        return None
    return next((c.place for c in callees.calls_of(journal, model) if c.place in stack), None)


def _may_be_moved(journal: Journal, model: Instance, use: Invocation) -> bool:
    """Whether a part of it is moved, or what may be one, or unseen code gets hold of it."""
    inside, discarded = set(parts(model)), journal.by(Discarded, node_of)
    for move, moved in moves.transfers(journal, "cuda", "to", "xpu", "type"):
        if model.made.time < move.time < use.time:
            for value in queries.alternatives(moved):
                tensor = queries.tensor_of(value)
                if tensor and queries.placement_of(tensor).owner in inside:
                    return True
                if not inside.isdisjoint(queries.with_parents(value)):
                    return True
                if type(value) is Unknown and (value.doubtful or move.place.node in discarded):
                    return True
    return any(
        "assign" in call.call.keywords
        or any(not inside.isdisjoint(queries.contents(given)) for given in unseen.arguments(call))
        for call in journal.during(Invocation, model.made.time + 1, use.time - 1)
        if not (call.place.is_followed or call.place.in_constructor or call.place.in_forward)
        if call.callee not in inside and not callees.library_name(call).startswith("builtins.")
    )
