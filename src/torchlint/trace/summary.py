"""The closing lines of a trace: the steps, the findings, and what could be checked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchlint.core.diagnostics import Diagnostic
from torchlint.output.text import counted, place


class Topic(NamedTuple):
    name: str
    # Codes, or prefixes of codes.
    codes: tuple[str, ...]
    # What a run must contain for the check to look at, if the name does not say.
    needs: str = ""

    def is_among(self, codes: Collection[str]) -> bool:
        return any(code.startswith(self.codes) for code in codes)


TOPICS = (
    AUTOGRAD := Topic("autograd errors", ("TL1",)),
    CHECKPOINTS := Topic("checkpoints", ("TL2",)),
    UNSTEPPED := Topic("unstepped parameters", ("TL801", "TL303"), "2 steps"),
    NEVER_ZEROED := Topic("missing zeroing", ("TL402",), "3 steps"),
    ZEROED_EARLY := Topic("early zeroing", ("TL403",), "2 steps"),
    BROADCASTS := Topic("broadcasts", ("TL802",)),
    NON_FINITE := Topic("NaN and infinity", ("TL803",)),
    TRAINING_MODE := Topic("training mode", ("TL409",), "dropout or batch norm"),
    EVALUATION_MODE := Topic(
        "validation mode", ("TL804",), "a validation with dropout or batch norm"
    ),
    LOGITS := Topic("losses on logits", ("TL407",)),
    LOADS := Topic("load_state_dict", ("TL805", "TL712")),
    REPLICAS := Topic("DataParallel", ("TL301",)),
    UNUSED := Topic("unused parameters", ("TL601",)),
)


@dataclass(frozen=True, slots=True)
class Tally:
    """What one process has watched."""

    steps: int
    # The names of the topics that had something to look at.
    topics: tuple[str, ...]
    is_stopped: bool


def summarize(
    tallies: Sequence[Tally], findings: Sequence[Diagnostic], codes: Collection[str]
) -> list[str]:
    if not tallies:
        return ["torchlint: nothing was traced, so nothing was checked."]
    steps = counted(max(tally.steps for tally in tallies), "step")
    training = sum(tally.steps > 0 for tally in tallies)
    watched = f"watched {steps}" + (f" in {training} processes" if training > 1 else "")
    if any(tally.is_stopped for tally in tallies):
        watched += " and stopped the program"
    places = ", ".join(f"{found.code} at {place(found.location)}" for found in findings)
    outcome = f"found {counted(len(findings), 'problem')}: {places}" if findings else "no problems"
    seen = {name for tally in tallies for name in tally.topics}
    selected = [topic for topic in TOPICS if topic.is_among(codes)]
    checked = [topic.name for topic in selected if topic.name in seen]
    idle = [
        f"{topic.name} (needs {topic.needs})" if topic.needs else topic.name
        for topic in selected
        if topic.name not in seen
    ]
    lists = {"Checked": checked, "Nothing to look at": idle}
    return [
        f"torchlint: {watched}; {outcome}.",
        *(f"  {heading}: {', '.join(items)}." for heading, items in lists.items() if items),
    ]
