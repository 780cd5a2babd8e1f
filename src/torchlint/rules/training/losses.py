"""Where the input of a loss comes from."""

from collections.abc import Callable

from torchlint.analysis.model.events import Operation
from torchlint.analysis.model.values import NONE, Storage, options_of
from torchlint.analysis.query.queries import tensor_of
from torchlint.analysis.query.runs import Case, Runs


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
