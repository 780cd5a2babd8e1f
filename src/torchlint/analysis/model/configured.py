"""That a program has read its configuration."""

from dataclasses import dataclass

from torchlint.analysis.model.events import Event
from torchlint.analysis.model.logic import Guard


@dataclass(slots=True, eq=False, repr=False)
class Configured(Event):
    files: list[tuple[Guard, str]]  # each path, with the runs that read it
