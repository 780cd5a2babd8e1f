"""What happens on which rank, in a job of two."""

import operator
from collections.abc import Iterator
from functools import cached_property

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.values import Unknown, Value
from torchlint.analysis.query import callees, queries
from torchlint.ir import nodes
from torchlint.knowledge import distributed

RANKS = (0, 1)


class Ranks:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._logic = journal, journal.logic

    def on(self, rank: int, guard: Guard) -> Guard:
        """The jobs in which a guard holds on this rank."""
        return self._logic.assuming(guard, self._answers[rank])

    def only_on(self, rank: int, guard: Guard) -> Guard:
        return self._logic.without(self.on(rank, guard), self.on(1 - rank, guard))

    def differs(self, guard: Guard) -> bool:
        return self.on(0, guard) != self.on(1, guard)

    @cached_property
    def _answers(self) -> list[Guard]:
        """For each rank, how it answers all that the program asks about its rank."""
        logic, answers = self._logic, [TRUE for _ in RANKS]
        given, devices = set(self._given_as_ranks()), set(self._given_as_devices())
        for subject, questions in self._journal.questions.items():
            if is_flag := _is_main_flag(subject):
                numbers = [int(rank == 0) for rank in RANKS]
            elif _is_rank(subject) or subject in given or subject in devices:
                numbers = list(RANKS)
            else:
                continue
            is_number = is_flag or _is_rank(subject) or subject in given
            for question, guard in questions.items():
                for rank, number in enumerate(numbers):
                    answer = _answer(question, number) if is_number or question != "true" else None
                    if answer is not None:
                        answers[rank] = logic.both(
                            answers[rank], guard if answer else logic.negate(guard)
                        )
        return answers

    def _given_as_ranks(self) -> Iterator[Value]:
        for event in callees.calls(self._journal, *distributed.TAKES_A_RANK):
            if given := event.call.get(*distributed.TAKES_A_RANK[callees.library_name(event)]):
                yield from queries.contents(given)

    def _given_as_devices(self) -> Iterator[Value]:
        """A device that is compared with a number is the index of the rank's own GPU."""
        for event in callees.calls(self._journal, ".to", ".cuda"):
            if not callees.function(event) and (given := event.call.get(0, "device")):
                yield from queries.alternatives(given)


def _is_rank(value: Unknown) -> bool:
    return (
        value.origin in distributed.RANK_FUNCTIONS or _member(value) in distributed.RANK_ATTRIBUTES
    )


def _is_main_flag(value: Unknown) -> bool:
    return _member(value) in distributed.MAIN_FLAGS


def _member(value: Unknown) -> str:
    """The attribute or the method of an unseen object that gave the value."""
    written = value.call.place.node if value.call else None
    if type(written) is nodes.Call and type(written.function) is nodes.Attribute:
        return written.function.name
    return value.name if value.parent else ""


def _answer(question: object, number: int) -> bool | None:
    match question:
        case "true":
            return bool(number)
        case "is None":
            return False
        case "eq" | "lt" | "gt" as relation, int(bound):
            return bool(getattr(operator, relation)(number, bound))
        case "eq", str(text):
            return text == str(number)
    return None
