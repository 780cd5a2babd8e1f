"""The budgets of the analysis, and what it has learned about where to spend them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.analysis.model.logic import Exhausted
from torchlint.analysis.model.values import Class, Function, Storage, Unknown, Value
from torchlint.ir import nodes

SMALL_FILE = 8_000  # characters
# Statements. Until a small file has used the first, nothing is skipped.
FREE_STEPS = 400
LAYER_STEPS = 150  # for one call of a layer, before the layers inside it turn opaque
HELPER_STEPS = 40  # for one call into another file, before the calls inside it turn opaque
LONG_PROCEDURE = 20
DEEPEST_CALL = 24
# Conjunctions of guards: for one call, for a file's thorough entries, and for one rule's queries.
CALL_LOGIC = 1_500
FILE_LOGIC = 400_000
QUERY_LOGIC = 300_000


class Budget(NamedTuple):
    """For one entry."""

    steps: int
    logic: int


THOROUGH = Budget(30_000, 60_000)  # in a file that runs a backward
ORDINARY = Budget(1_500, 6_000)


@dataclass(slots=True)
class Effort:
    steps: int = 0
    free_steps: int = 0
    budget: Budget = ORDINARY
    entry_limit: int = 0
    helper_limit: int = 0
    layer_limit: int = 0
    follows_imports: bool = True  # false in an entry that shows no sign of training
    is_calm: bool = False  # true while a class that shows no write is constructed
    # Layers that ran without writing to what they were given, and helpers that gave plain numbers.
    quiet: set[Class] = field(default_factory=set)
    arithmetic: dict[Function, str] = field(default_factory=dict)
    costly: set[Function] = field(default_factory=set)  # procedures that ran past their budget
    idle: set[Function] = field(default_factory=set)  # those that a constructor ran to no effect
    changes: int = 0  # to attributes, containers and what requires grad
    disturbances: int = 0  # the events so far that make a layer worth running again
    # The skipped calls that each storage went into or came out of.
    skipped: dict[Storage, list[nodes.Node]] = field(default_factory=dict)
    demanded: set[nodes.Node] = field(default_factory=set)

    def begin_entry(self, follows_imports: bool) -> None:
        self.follows_imports, self.is_calm = follows_imports, False
        self.entry_limit = self.steps + self.budget.steps

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.entry_limit:
            raise Exhausted

    def demand(self, value: Value) -> None:
        """Something may write to a value, which a skipped call would have shown to be a tensor."""
        if type(value) is Unknown and not value.kind and not value.default:
            self.disturbances += 1
            if value.tensor:
                self.demanded.update(self.skipped.get(value.tensor.storage, ()))

    def note_write(self, storage: Storage, by: Value | None, frame_time: int) -> None:
        """Whether the write is a bug may depend on skipped calls, so the entry must run again."""
        self.demanded.update(self.skipped.get(storage, ()))
        if by is None or storage.time < frame_time or storage.saves:
            self.disturbances += 1
