"""The report of a write to a tensor that backward needs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import starmap

from torchlint.analysis.model.events import Backward, Invocation, Write, place_of
from torchlint.analysis.model.logic import FALSE, Guard, Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Bound,
    Class,
    Const,
    Function,
    Instance,
    Save,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees
from torchlint.analysis.query.graph import Overwrite, failing_runs
from torchlint.analysis.query.wrapped import parts
from torchlint.analysis.semantics import losses
from torchlint.core.diagnostics import Fact, Fix, Hold
from torchlint.fixes.proposals import Alternatives
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.placement import EXPORTERS
from torchlint.rules import facts
from torchlint.rules.context import Context, Finding
from torchlint.rules.quotes import operation_name
from torchlint.rules.writes.fixes import copy_first, out_of_place, save_a_copy

_CALLED_WITHOUT_GRAD = "called without grad"
_EXPORTED = "exported"
_TRAINED_WITH = "trained with a flag"
_ITERATES = Hold("sampling loops", "no program is seen to train through them", "code")


@dataclass(frozen=True, slots=True)
class InvalidatingWrite:
    """A place of the project whose writes make a backward fail."""

    place: Place
    overwrites: list[Overwrite]
    # For each backward: the runs that get to it and to the place, and those that then fail.
    outcomes: list[tuple[Guard, Guard]]


def uses_for_inference(context: Context) -> list[Fact]:
    calls = (call for call in context.events(Invocation) if not call.grad)
    methods = {call.callee.function for call in calls if type(call.callee) is Bound}
    found = [facts.about(_CALLED_WITHOUT_GRAD, method) for method in methods]
    if callees.calls(context.journal, *EXPORTERS):
        # What an exporter is given is often a copy, so any model that it puts in eval mode counts.
        models = map(callees.receiver, callees.calls(context.journal, ".eval"))
        inside = {part for model in models for part in parts(model) if type(part) is Instance}
        found += {facts.about(_EXPORTED, part.cls) for part in inside if part.cls}
    return sorted([*found, *set(_flags_in_training(context))])


def _flags_in_training(context: Context) -> Iterator[Fact]:
    """The flags that a script gives a `forward` on its way to a backward."""
    backwards = (e for e in context.events(Backward) if e.kind != "assumed" and e.place.in_script)
    end = max((backward.time for backward in backwards), default=0)
    for call in callees.calls(context.journal, ".forward") if end else ():
        if call.time < end and call.grad and (forward := callees.function(call)):
            for name, given in _arguments(call, forward):
                if type(given) is Const and type(given.value) is bool:
                    yield facts.about(_TRAINED_WITH, forward, f"{name}={given.value}")


def _arguments(call: Invocation, method: Function) -> list[tuple[str, Value]]:
    parameters = (each.name for each in method.node.parameters[1:] if not each.kind)
    return [*zip(parameters, call.call.positional, strict=False), *call.call.keywords.items()]


def _other_flags(context: Context, site: InvalidatingWrite) -> Iterator[Fact]:
    """The flags with which a `forward` that is only taken to be trained may skip the writes."""
    journal, logic = context.journal, context.journal.logic
    writes = logic.any_of(found.write.guard for found in site.overwrites)
    for call in journal.by(Invocation, place_of).get(site.overwrites[0].backward.place, ()):
        if method := callees.function(call):
            for name, flag in _arguments(call, method):
                if type(flag) is Unknown and flag.default and flag.default_is_given:
                    is_set = journal.questions[flag].get("true", FALSE)
                    other = logic.negate(is_set) if flag.default.value else is_set
                    # Another file's code is run with the default alone.
                    is_foreign = method.scope.module is not context.module
                    if is_foreign or (is_set and not logic.overlap(writes, other)):
                        yield facts.about(_TRAINED_WITH, method, f"{name}={not flag.default.value}")


def overwritten_saves(context: Context, concerns: Callable[[Save], bool]) -> Iterator[Finding]:
    for site in _invalidating_writes(context, concerns):
        first = site.overwrites[0]
        operation, what = operation_name(first.save.node.operation), "it"
        if first.save.role == "result":
            what = "its result"
        when = " on a GPU" * all(found.save.needs_gpu for found in site.overwrites)
        when += " unless the rate is 0" * ("dropout" in first.write.operation.lower())
        yield Finding(
            site.place.node,
            f"{context.quote(site.place)} changes a tensor in place after {operation} "
            f"({context.line(first.saver)}) saved {what} for backward, so backward() "
            f"{_outcome(context, site)}{when}",
            [
                (first.saver, f"{operation} saves the tensor"),
                (first.write.place, "changed in place"),
            ],
            Alternatives(
                partial(_fixes, context, site),
                "write to a clone, or use the out-of-place form",
                tuple(dict.fromkeys(found.backward.place for found in site.overwrites)),
            ),
            _ITERATES if _iterates_untrained(context, site) else None,
            unless=_signs_of_inference(context, site),
            runs=context.journal.logic.any_of(starmap(context.journal.logic.both, site.outcomes)),
        )


def _outcome(context: Context, site: InvalidatingWrite) -> str:
    logic, saver = context.journal.logic, site.overwrites[0].saver
    if any(logic.must_happen(runs, failing) for runs, failing in site.outcomes):
        return "will raise"
    if any(logic.must_happen(logic.both(runs, saver.guard), f) for runs, f in site.outcomes):
        return "raises if both lines run"
    return "raises on some paths"


def _signs_of_inference(context: Context, site: InvalidatingWrite) -> list[Fact]:
    """What nothing is seen to train is not taken to be, if it is used in these ways."""
    methods = [found.backward.presumed for found in site.overwrites]
    presumed = list(dict.fromkeys(filter(None, methods)))
    signs = [facts.about(_CALLED_WITHOUT_GRAD, m) for m in presumed] if all(methods) else []
    owner = site.place.function and site.place.function.owner
    is_assumed = all(found.backward.kind == "assumed" for found in site.overwrites)
    if owner and is_assumed and _extends_a_model(owner):
        signs.append(facts.about(_EXPORTED, owner))
    return [*signs, *(_other_flags(context, site) if is_assumed else ())]


def _extends_a_model(cls: Class) -> bool:
    """Projects train one class, and export a subclass that is rewritten for tracing."""
    return any(method.name == "forward" for base in cls.project_mro[1:2] for method in base.methods)


def _iterates_untrained(context: Context, site: InvalidatingWrite) -> bool:
    """Whether a method that is only presumed to be trained updates a tensor step by step."""
    if site.place.in_forward or not all(found.backward.presumed for found in site.overwrites):
        return False
    roots = (root for found in site.overwrites for _, root in found.backward.roots)
    is_in_loop = all(context.timeline.iteration(found.write) for found in site.overwrites)
    return is_in_loop and not any(map(losses.is_reduced, roots))


def _fixes(context: Context, site: InvalidatingWrite) -> Iterator[Fix | None]:
    yield out_of_place(context, site.place)
    yield save_a_copy(context, site.overwrites)
    yield copy_first(context, site.place, [found.save for found in site.overwrites])


def _is_to_activation(write: Write) -> bool:
    """Whether a write is to no parameter, and does not raise at once."""
    is_forbidden = write.grad and (write.on_leaf or (write.tensor.restriction and write.is_tracked))
    return not is_forbidden and write.tensor.storage.role != "parameter"


def _invalidating_writes(
    context: Context, concerns: Callable[[Save], bool]
) -> list[InvalidatingWrite]:
    logic = context.journal.logic
    groups: dict[tuple[Place, Backward], list[Overwrite]] = defaultdict(list)
    for found in context.overwrites(
        lambda write, save: concerns(save) and _is_to_activation(write)
    ):
        anchor = found.write.place.beside(found.saver)
        if anchor.in_project:
            groups[anchor, found.backward].append(found)

    optional = {
        anchor.node
        for (anchor, _), group in groups.items()
        if _may_be_for_inference(logic, anchor, group[0])
    }
    sites: dict[nodes.Node, InvalidatingWrite] = {}
    for (anchor, backward), group in groups.items():
        if anchor.node in optional and not logic.must_happen(backward.guard, anchor.guard):
            continue
        outcome = logic.both(anchor.guard, backward.guard), failing_runs(logic, group)
        if logic.can_happen(*outcome):
            shown = _shown(anchor, group[0])
            site = sites.setdefault(shown.node, InvalidatingWrite(shown, [], []))
            site.overwrites.extend(group)
            site.outcomes.append(outcome)
    return list(sites.values())


def _may_be_for_inference(logic: Logic, anchor: Place, found: Overwrite) -> bool:
    """Whether only another setting selects the function, or hands it a cache to update.

    A layer is there to be trained, whichever setting selects it.
    """
    storage, frame = found.save.storage, anchor.frame
    is_callers = (
        storage.time < frame.scope.time
        and not storage.role
        and found.write.operation not in names.ACCUMULATING
    )
    if is_callers:
        return not logic.is_usual(anchor.guard)
    place = found.write.place
    is_layer = place.frame.forward is place.frame
    return not (is_layer or logic.is_usual(place.frame.guard))


def _shown(anchor: Place, found: Overwrite) -> Place:
    """The write itself if it spoils what an earlier call of its own function saved."""
    write = found.write.place
    is_same_function = any(place.function is write.function for place in found.saver.stack())
    return write if write.in_project and is_same_function else anchor
