"""No argument of a reentrant `checkpoint` requires grad, although the function has parameters.

Its output then requires no grad either, and those parameters never train. Typically the checkpoint
is the first layer, or follows a frozen embedding. torch only warns, unless nothing trainable
follows.

The same happens inside a model of transformers whose embeddings are frozen while its blocks train,
as with LoRA, once `gradient_checkpointing_enable()` or a Trainer switches checkpointing on. Its
checkpoints are reentrant by default before transformers 5. Call `enable_input_require_grads()`, or
pass `gradient_checkpointing_kwargs={"use_reentrant": False}`. A project that requires transformers
5 is reported only if it asks for reentrant checkpoints on a model of images or sound.

## Error

```text
element 0 of tensors does not require grad
```

## Example

```python
layer = nn.Linear(4, 4)
checkpoint(layer, torch.randn(2, 4), use_reentrant=True).sum().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
checkpoint(layer, torch.randn(2, 4), use_reentrant=False).sum().backward()
```

## Fix safety

`use_reentrant=False` is unsafe, since the call may work with other inputs. `requires_grad_()` on
the input is no general cure: it raises for token ids.

## Known misses

- Arguments of `forward`, unless a caller in the project shows that they need no grad.
- A library's model that is made in one program and trained in another, or whose parameters are
  picked by anything but `in` on their names.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

from torchlint.analysis.model.events import Backward, Event, Invocation, Journal
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Builtin,
    Class,
    Condition,
    External,
    Function,
    Instance,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.switches import Switch, switches
from torchlint.analysis.semantics.transformers import base_model, known_embeddings
from torchlint.core.environment import Releases
from torchlint.knowledge import fine_tuning
from torchlint.knowledge.fine_tuning import READS_NO_TEXT, SAFE_DEFAULTS_SINCE
from torchlint.rules.checkpointing import hugging_face
from torchlint.rules.checkpointing.modes import leave_reentrant_mode, or_other_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

# The library's code is out of sight. What is frozen is read from the parameters that stand for its
# weights, and a test such as `"attn" in name` is answered from the names that its models use.

# Given a model, these leave its embeddings as they are.
_HARMLESS = ("torch.", "builtins.", "copy.", "transformers.", "accelerate.")
_WALKS = frozenset({"modules", "named_modules", "children", "named_children"})
_ERRORS = (r"element 0 of tensors does not require grad", r"None of the inputs have requires_grad")


@dataclass(frozen=True, slots=True)
class FrozenEmbeddings:
    switch: Switch
    model: Unknown
    adapted: Place | None  # where it gets its adapters


def frozen_embeddings(journal: Journal) -> Iterator[FrozenEmbeddings]:
    for switch in switches(journal):
        if switch.place.in_project and switch.is_reentrant:
            for guard, model, adapted in _models(journal, switch.model, switch.guard, None):
                if found := _Model(journal, model, guard).fault(switch, adapted):
                    yield found


def _models(
    journal: Journal, value: Value, within: Guard, adapted: Place | None
) -> Iterator[tuple[Guard, Unknown, Place | None]]:
    for guard, option in options_of(value):
        if type(option) is Unknown and (guard := journal.logic.both(within, guard)):
            if (base := base_model(option)) and option.call:
                yield from _models(journal, base, guard, option.call.place)
            elif hugging_face.library_of(option) == "transformers":
                yield guard, option, adapted


class _Model:
    def __init__(self, journal: Journal, model: Unknown, guard: Guard) -> None:
        self._journal, self._logic, self._model, self._guard = journal, journal.logic, model, guard
        self._calls = [c for c in journal.all(Invocation) if self._logic.overlap(c.guard, guard)]

    def fault(self, switch: Switch, adapted: Place | None) -> FrozenEmbeddings | None:
        start = self._start_of_training(switch)
        if start is None:
            return None
        if any(self._may_unfreeze_the_input(call) for call in self._calls if call.time < start):
            return None
        logic, tests = self._logic, self._name_tests()
        adapted = adapted or self._injection()
        is_elsewhere = logic.any_of(
            test for text, test in tests if not fine_tuning.may_name_the_front(text)
        )
        is_frozen = logic.either(is_elsewhere, logic.negate(self._front_trains()))
        ways = [adapted.guard] if adapted else self._ways_to_train_a_block(tests)
        if any(logic.can_happen(self._guard, logic.both(is_frozen, way)) for way in ways):
            return FrozenEmbeddings(switch, self._model, adapted)
        return None

    def _start_of_training(self, switch: Switch) -> float | None:
        """The time when training starts. None if that is elsewhere, in code that may unfreeze."""
        if switch.is_trainer:
            starts: list[Event] = [call for call in self._calls if callees.method(call) == "train"]
        else:
            starts = [event for event in self._journal.all(Backward) if event.kind != "assumed"]
        times = (
            start.time
            for start in starts
            if start.time > switch.place.time and self._logic.overlap(start.guard, self._guard)
        )
        return min(times, default=inf if switch.is_trainer else None)

    def _may_unfreeze_the_input(self, call: Invocation) -> bool:
        callee = call.callee
        if (
            callees.method(call) in fine_tuning.HOOKING_CALLS
            or "inputs_embeds" in call.call.keywords
        ):
            return True
        if callees.library_name(call).endswith(".get_peft_model"):
            # peft sees to the embeddings of a model whose checkpointing is already on.
            return any(
                switch.place.time < call.time and self._logic.overlap(switch.guard, call.guard)
                for switch in switches(self._journal)
            )
        if self._is_model(callee):
            given = [tensor for value in call.call.values() for tensor in queries.tensors(value)]
            return any(self._logic.can_happen(call.guard, t.history.needs_grad) for t in given)
        is_unseen = (type(callee) is External and not callee.name.startswith(_HARMLESS)) or (
            type(callee) is Function and not call.place.is_followed
        )
        return is_unseen and any(map(self._is_model, call.call.values()))

    def _is_model(self, value: Value) -> bool:
        return any(
            option.members is self._model.members
            or ((base := base_model(option)) is not None and self._is_model(base))
            for option in queries.alternatives(value)
            if type(option) is Unknown
        )

    def _injection(self) -> Place | None:
        """A call of the project's that gets the model, and makes layers as it goes through it."""
        for outer in self._calls:
            if type(outer.callee) is Function and any(map(self._is_model, outer.call.values())):
                inner = [c.callee for c in self._calls if outer.place in c.place.stack()[:-1]]
                called = {c.name for c in inner if isinstance(c, External | Builtin)}
                makes_layers = "torch.nn.Linear" in called or any(
                    type(callee) is Class and callee.is_module for callee in inner
                )
                if makes_layers and called & _WALKS and "torch.nn.Embedding" not in called:
                    return outer.place
        return None

    def _name_tests(self) -> list[tuple[str, Guard]]:
        """Each text that is looked for in parameters' names, with the guard for finding it."""
        return [
            (question[1], answer.guard)
            for call in self._calls
            if callees.method(call) == "named_parameters"
            for name in queries.contents(call.place.result or Unknown())
            if type(name) is Unknown
            for question, answer in name.members.items()
            if type(answer) is Condition and type(question) is tuple and question[0] == "holds"
        ]

    def _front_trains(self) -> Guard:
        if stand_in := known_embeddings(self._model):
            return _trains(stand_in)
        frozen = self._parts_named(_is_front_attribute)
        # One table of several is not the whole front.
        if not any(part.name == "embeddings" for part in frozen):
            frozen.append(self._model)
        return self._logic.any_of(map(_trains, frozen))

    def _ways_to_train_a_block(self, tests: list[tuple[str, Guard]]) -> list[Guard]:
        logic = self._logic
        # A part that is frozen on its own may hold all the blocks.
        frozen = self._parts_named(_is_front_attribute)
        rest = [part for part in self._parts_named(bool) if part not in frozen]
        unnamed = logic.all_of(*map(_trains, [self._model, *rest]))
        by_name = [
            logic.either(logic.negate(self._only(tests, test)), unnamed)
            for text, test in tests
            if fine_tuning.names_a_block(text)
        ]
        return [unnamed, *by_name, *map(_trains, self._parts_named(fine_tuning.names_a_block))]

    def _parts_named(self, test: Callable[[str], bool]) -> list[Unknown]:
        """The parts with weights that such an attribute leads to."""
        return [
            part
            for path, part in _parts(self._model, ())
            if any(map(test, path)) and part.network and part.network.weights
        ]

    def _only(self, tests: list[tuple[str, Guard]], found: Guard) -> Guard:
        """The names in which this text is found, and none of the others."""
        others = (self._logic.negate(test) for _, test in tests if test != found)
        return self._logic.all_of(found, *others)


def _parts(whole: Unknown, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Unknown]]:
    """The parts of a model that the code has named, each with the attributes that lead to it."""
    for part in whole.members.values():
        if (
            type(part) is Unknown
            and part.parent is not None
            and part not in queries.with_parents(whole)
        ):
            yield (*path, part.name), part
            yield from _parts(part, (*path, part.name))


def _is_front_attribute(name: str) -> bool:
    return "emb" in name or name in ("wte", "wpe", "shared")


def _trains(module: Instance | Unknown) -> Guard:
    weights = module.network and module.network.weights
    return weights.history.needs_grad if weights else TRUE


@rule("TL207", "no-checkpoint-input-needs-grad", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project(reentrant=True):
        if context.segments.is_starved(segment):
            advice = "pass use_reentrant=False"
            if segment.is_hand_written:
                advice = or_other_mode(segment, "pass them as arguments")
            yield Finding(
                segment.place.node,
                "no argument of this reentrant checkpoint requires grad, so the parameters "
                f"inside it will get no gradient; {advice}",
                fix=partial(leave_reentrant_mode, context, segment),
            )
    for frozen in frozen_embeddings(context.journal):
        if _is_a_fault_on(context.environment.releases("transformers"), frozen):
            when = " before transformers 5" if frozen.switch.is_default else ""
            yield Finding(
                frozen.switch.place.node,
                f"this model's embeddings are frozen and its checkpoints are reentrant{when}, so "
                f"{'the adapters' if frozen.adapted else 'the weights that train'} inside its "
                "blocks will get no gradient; call enable_input_require_grads() on it, or pass "
                'gradient_checkpointing_kwargs={"use_reentrant": False}',
                [(frozen.adapted, "adapters are added here")],
            )


def _is_a_fault_on(releases: Releases, frozen: FrozenEmbeddings) -> bool:
    if not releases.surely_from(SAFE_DEFAULTS_SINCE):
        return True
    return not frozen.switch.is_default and bool(READS_NO_TEXT.search(frozen.model.origin))
