"""Python attributes that code puts on a parameter or a buffer."""

from dataclasses import dataclass

from torchlint.analysis.model.events import Event, Store


@dataclass(slots=True, eq=False, repr=False)
class NoteRead(Event):
    store: Store
    is_caught: bool  # it is inside a `try` with handlers
