"""The report of a write to a tensor that backward needs."""

from collections.abc import Callable, Iterator
from functools import partial

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Bound, Save
from torchlint.core.diagnostics import Fact, Fix
from torchlint.fixes.proposals import Alternatives
from torchlint.rules import facts
from torchlint.rules.context import Context, Finding
from torchlint.rules.quotes import operation_name
from torchlint.rules.writes.fixes import copy_first, out_of_place, save_a_copy
from torchlint.rules.writes.overwrites import InvalidatingWrite, invalidating_writes

_CALLED_WITHOUT_GRAD = "called without grad"


def calls_without_grad(context: Context) -> list[Fact]:
    calls = (call for call in context.events(Invocation) if not call.grad)
    methods = {call.callee.function for call in calls if type(call.callee) is Bound}
    return sorted(facts.about(_CALLED_WITHOUT_GRAD, method) for method in methods)


def overwritten_saves(context: Context, concerns: Callable[[Save], bool]) -> Iterator[Finding]:
    for site in invalidating_writes(context.graph, concerns):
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
            unless=_signs_of_inference(site),
        )


def _outcome(context: Context, site: InvalidatingWrite) -> str:
    logic, saver = context.journal.logic, site.overwrites[0].saver
    if any(logic.must_happen(runs, failing) for runs, failing in site.outcomes):
        return "will raise"
    if any(logic.must_happen(logic.both(runs, saver.guard), f) for runs, f in site.outcomes):
        return "raises if both lines run"
    return "raises on some paths"


def _signs_of_inference(site: InvalidatingWrite) -> list[Fact]:
    """A method that nothing is seen to train is not taken to be, if it is called with grad off."""
    methods = [found.backward.presumed for found in site.overwrites]
    presumed = list(dict.fromkeys(filter(None, methods)))
    return [facts.about(_CALLED_WITHOUT_GRAD, m) for m in presumed] if all(methods) else []


def _fixes(context: Context, site: InvalidatingWrite) -> Iterator[Fix | None]:
    yield out_of_place(context, site.place)
    yield save_a_copy(context, site.overwrites)
    yield copy_first(context, site.place, [found.save for found in site.overwrites])
