"""Stepping over the layers of a model that cannot matter.

Each kind of layer is summarised once. If it only computes a result, its calls just give a result
of that form. Should the caller then write to a tensor that such a layer may have saved, it runs
again, and follows the layers that are called before such a write.

A forward's first run takes none of the steps that entries share in other files, since the code
there has entries of its own. What it skips for that reason counts as stepped over.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import TypeVar

from torchlint.analysis.interpret import instances
from torchlint.analysis.model.events import (
    Backward,
    Operation,
    Segment,
    StaleView,
    Store,
    Write,
)
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Class,
    Const,
    GraphNode,
    History,
    Instance,
    Mapping,
    Sequence,
    Storage,
    Tensor,
    Value,
    options_of,
)
from torchlint.analysis.plan import recipes
from torchlint.analysis.plan.layer_summaries import LayerSummaries, Script
from torchlint.analysis.plan.recipes import Indescribable, Maker, Recipe
from torchlint.analysis.semantics import autograd, losses, networks, placements

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a layer does that changes nothing outside itself, and has no fault inside."""

    result: Recipe
    is_result_free: bool  # nothing has saved it or shares it, so it may be written to
    takes_tensors: tuple[bool, ...]  # for each argument, whether it is used as only a tensor can be


class Screen:
    """Steps over layers for one run, and keeps what they may have saved."""

    def __init__(self, m: Machine, layer_summaries: LayerSummaries) -> None:
        self._m, self._layer_summaries = m, layer_summaries
        self.touched: dict[object, int] = {}  # by `_source`, and since when
        self._results: set[Storage] = set()
        self._calls: list[tuple[Instance | None, int, Guard]] = []  # those that were stepped over
        self._allowed: set[Instance | None] | None = None  # those that a second run steps over

    def run(self, work: Callable[[], T], reset: Callable[[], None], is_forward: bool = False) -> T:
        """`reset` prepares for a second run, if what the first stepped over may have mattered."""
        m, start = self._m, self._m.tick()
        m.budget.is_first_forward = is_forward
        result = self._screened(work)
        m.budget.is_first_forward = False
        if is_forward and m.budget.skipped_elsewhere:
            self._note_skipped(start)
        stepped_over = {layer for layer, _, _ in self._calls}
        if not stepped_over or not (wanted := self._may_have_mattered(start)):
            return result
        m.journal.forget_since(start)
        m.budget.skipped_elsewhere.clear()
        m.budget.summaries.clear()  # or a long forward would count as a repeat of itself
        self.touched.clear()
        self._allowed = stepped_over - wanted
        reset()
        return self._screened(work)

    def _screened(self, work: Callable[[], T]) -> T:
        self._m.step_over = self._step_over
        try:
            return work()
        finally:
            self._m.step_over = None

    def _step_over(self, layer: Instance, call: Call) -> Value | None:
        m, given = self._m, call.values()
        if self._allowed is not None and layer not in self._allowed:
            return None
        if m.segment and m.segment.place.module is m.module:
            return None  # a checkpoint runs everything in it twice
        made = layer.pending or layer.built_by
        if not (layer.cls and made and layer.network) or m.possible(layer.network.exposed):
            return None
        # A layer may change a list, a dict or an object that it is given.
        if any(_is_mutable(value) or _stands_apart(m, value) for value in given):
            return None
        # Following it would take no branch of another file that only a changed default leads to.
        describe = partial(recipes.of_argument, m, layer.cls.scope.module is not m.module)
        try:
            kind = recipes.of(layer.cls), *(recipes.of_call(c, describe) for c in (made, call))
        except Indescribable:
            return None
        behaviour = self._layer_summaries.outcome(layer.cls.scope.module, kind, _behaviour)
        if behaviour is None:
            return None
        self._calls.append((layer, m.clock, m.path))
        inputs = []
        for value, is_tensor in zip(_in_order(call), behaviour.takes_tensors, strict=True):
            for guard, tensor in autograd.tensors_in(m, value):
                tensor.storage.is_tensor |= is_tensor
                self.touched.setdefault(_source(tensor), m.clock)
                inputs.append((guard, tensor))
        name, weights = layer.cls.node.name, networks.stand_in_weights(m, layer)
        history = autograd.record(m, name, call.place, [*inputs, (TRUE, weights)], False)
        maker = Maker(m, call.place, name, history)
        result = maker.value(behaviour.result)
        self._results.update(tensor.storage for tensor in maker.tensors)
        for tensor in maker.tensors:
            tensor.placement = placements.beside(weights)
        if not behaviour.is_result_free:
            self.touched.update((_source(tensor), m.clock) for tensor in maker.tensors)
        return result

    def _note_skipped(self, start: int) -> None:
        """Take the calls that the budget left out for one more layer that was stepped over."""
        self._calls.append((None, start, TRUE))
        for value in self._m.budget.skipped_elsewhere:
            for _, tensor in autograd.tensors_in(self._m, value):
                self.touched[_source(tensor)] = start
                self._results.add(tensor.storage)

    def _may_have_mattered(self, start: int) -> set[Instance | None]:
        """The layers whose own code may bear on what came after them."""
        m = self._m
        if any(event.kind != "assumed" for event in m.journal.since(start, Backward)) or any(
            tensor.storage in self._results
            for event in m.journal.since(start, Operation)
            if losses.is_criterion(event.name)
            for _, tensor in autograd.tensors_in(m, event.arguments.get("input", NONE))
        ):
            return {layer for layer, _, _ in self._calls}
        writes = [
            write
            for write in m.journal.since(start, Write)
            if self.touched.get(_source(write.tensor), inf) < write.time
            or _may_invalidate(m, write, start)
        ]
        return {
            layer
            for layer, time, guard in self._calls
            if any(time < write.time and m.logic.overlap(guard, write.guard) for write in writes)
        }


def _source(tensor: Tensor) -> object:
    """A list's item at an unknown index is a copy of a sample, with which it shares only this."""
    return tensor.storage.place or tensor.storage


def _in_order(call: Call) -> list[Value]:
    keywords = (call.keywords[name] for name in sorted(call.keywords))
    return [*call.positional, *(call.unplaced or ()), *keywords]


def _is_mutable(value: Value) -> bool:
    return any(
        isinstance(option, Mapping | Instance)
        or (type(option) is Sequence and option.kind != "tuple")
        for _, option in options_of(value)
    )


def _stands_apart(m: Machine, value: Value) -> bool:
    """Whether a tensor in it may meet the model's on another device, or in another dtype."""
    return any(placements.stands_apart(tensor) for _, tensor in autograd.tensors_in(m, value))


def _may_invalidate(m: Machine, write: Write, start: int) -> bool:
    """Whether a write is to something saved or restricted, or to what is not the run's own."""
    storage = write.tensor.storage
    if write.place.in_constructor or _is_bookkeeping(write):
        return False
    return (
        storage.time < start
        or storage.place is None
        or bool(write.on_leaf or write.tensor.restriction or storage.role)
        or any(
            save.time < write.time and m.logic.overlap(save.guard, write.guard)
            for save in storage.saves
        )
    )


def _is_bookkeeping(write: Write) -> bool:
    """Whether a layer updates a buffer of its own, such as a counter, that no graph involves."""
    storage = write.tensor.storage
    is_own = storage.role == "buffer" and storage.owner is write.place.receiver
    return is_own and not (storage.saves or write.is_tracked)


def _behaviour(m: Machine, layer_summaries: LayerSummaries, kind: Script) -> Behaviour | None:
    place = m.here(m.module.ir)
    activation = History(GraphNode("input", place, 0, TRUE, []), TRUE, is_uncertain=True)
    maker = Maker(m, place, "input", activation)
    cls = maker.value(kind[0])
    layer = instances.instantiate(m, cls, maker.call(kind[1])) if type(cls) is Class else None
    if type(layer) is not Instance:
        return None
    m.build(layer)
    call, screen = maker.call(kind[2]), Screen(m, layer_summaries)
    start, first = m.tick(), m.logic.atom()

    def reset() -> None:
        m.path = m.logic.negate(first)

    m.path = first
    result = screen.run(lambda: m.call(layer, call), reset)
    if m.budget.close() or _is_eventful(m, start) or _stands_apart(m, result):
        return None
    is_result_free = all(
        tensor.storage.time > start
        and tensor.storage.place
        and _source(tensor) not in screen.touched
        and not (tensor.restriction or tensor.storage.role)
        and not any(m.possible(save.guard) for save in tensor.storage.saves)
        for _, tensor in autograd.tensors_in(m, result)
    )
    takes_tensors = tuple(map(_is_used_as_tensor, _in_order(call)))
    try:
        return Behaviour(recipes.of(result), is_result_free, takes_tensors)
    except Indescribable:
        return None


def _is_used_as_tensor(argument: Value) -> bool:
    """Whether it is, in the runs in which it is no constant such as None."""
    options = [option for _, option in options_of(argument) if type(option) is not Const]
    return bool(options) and all(map(autograd.known_tensor, options))


def _is_eventful(m: Machine, start: int) -> bool:
    journal = m.journal
    return (
        any(_may_invalidate(m, write, start) for write in journal.since(start, Write))
        or any(not store.place.in_constructor for store in journal.since(start, Store))
        or any(segment.place.module is m.module for segment in journal.since(start, Segment))
        or any(journal.since(start, StaleView))
        or any(journal.since(start, Backward))
    )
