"""Where the input of a loss comes from, and what kind of loss a backward starts from."""

from collections.abc import Callable

from torchlint.analysis.model.events import Backward, Operation
from torchlint.analysis.model.values import NONE, Const, Instance, Storage, options_of
from torchlint.analysis.query.queries import tensor_of
from torchlint.analysis.query.runs import Case, Runs
from torchlint.analysis.query.timeline import Timeline
from torchlint.analysis.semantics.losses import is_criterion


def made_by(runs: Runs, loss: Operation, matches: Callable[[str], object]) -> Storage | None:
    """The input's storage, if in every run it is as an operation of a matching name left it."""
    found = [
        (Case(guard), tensor.storage)
        for guard, option in options_of(loss.arguments.get("input", NONE))
        if (tensor := tensor_of(option)) and matches(tensor.storage.made_by)
        if tensor.storage.place and not tensor.storage.writes
    ]
    always = runs.must_happen(runs.any_of(case for case, _ in found), given=[loss])
    return found[0][1] if always else None


def starts_from_a_mean(timeline: Timeline, backward: Backward) -> bool:
    """Whether it starts right at a loss of torch's that does not grow with its batch."""
    roots = [root for _, root in backward.roots]
    if not roots or not all(is_criterion(root.operation) for root in roots):
        return False
    for call in (call for root in roots if root.place for call in timeline.calls_at(root.place)):
        given = call.callee.arguments if type(call.callee) is Instance else call.call.keywords
        if type(reduction := given.get("reduction")) is Const and reduction.value == "sum":
            return False
    return True
