"""The formats of `--format`. Their text holds colour codes, which click strips when it prints."""

from collections.abc import Callable, Sequence

from torchlint.engine.reports import Report
from torchlint.output import concise, full

FORMATS: dict[str, Callable[[Sequence[Report]], str]] = {
    "concise": concise.render,
    "full": full.render,
}
