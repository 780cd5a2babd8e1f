"""The writes that could be behind "modified by an inplace operation", when no rule proves one."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.core.diagnostics import Location
from torchlint.engine.reports import Report
from torchlint.rules.context import Context
from torchlint.tracebacks.inspection import ask_nearest
from torchlint.tracebacks.log import Log
from torchlint.tracebacks.nearness import ELSEWHERE, Route
from torchlint.tracebacks.open_writes import OpenWrite, open_writes

MOST_SUSPECTS = 5
TENSOR = (
    r"\[(?:torch\.)?(?:\w+\.)?(?P<dtype>\w+) \[(?P<shape>[\d, ]{0,200})\]\]"
    r"(?:, which is output \d+ of (?P<node>[\w:]+),)? is at version"
)
WHOLE_NUMBERS = re.compile("Long|Int|Short|Byte|Char|Bool")
# A Linear saves its transposed weight, so these nodes are most often a parameter's.
VIEWS_OF_WEIGHTS = {"asstrided", "t"}
# What a write to a part of a tensor leaves as the node of the whole, and of its views.
PARTS = {"copyslices", "asstrided"}


class ModifiedTensor(NamedTuple):
    """What the error says of the tensor."""

    is_whole_numbers: bool | None = None
    shape: tuple[int, ...] = ()
    # For a saved result, the operation that made it. For a saved input, its latest write.
    # It is empty for a leaf or a tensor without a graph, and None if the log does not say.
    node: str | None = None

    @property
    def may_be_weights(self) -> bool:
        is_transposed = self.node in VIEWS_OF_WEIGHTS and len(self.shape) == 2
        return (is_transposed or not self.node) and not self.is_whole_numbers


class Suspect(NamedTuple):
    location: Location
    fit: int  # with what the error says of the tensor
    is_saved: bool
    reasons: tuple[str, ...]


def find_suspects(log: Log, reports: Sequence[Report], route: Route) -> list[Suspect]:
    modified = _modified_tensor(log)

    def in_file(context: Context) -> Iterator[Suspect]:
        for write in open_writes(context.timeline):
            location = write.place.module.source.locate(
                write.place.node.start, write.place.node.end
            )
            evidence = list(_evidence(write, modified))
            reasons = tuple(reason for _, reason in evidence if reason)
            yield Suspect(location, sum(weight for weight, _ in evidence), write.is_saved, reasons)

    def rank(suspect: Suspect) -> tuple[object, ...]:
        nearness = route.nearness(suspect.location)
        return -suspect.fit, nearness.kind == ELSEWHERE, not suspect.is_saved, nearness

    best: dict[tuple[str, int | None, int], Suspect] = {}
    for suspect in sorted(ask_nearest(reports, route, in_file), key=rank):
        place = suspect.location
        best.setdefault((place.path, place.cell, place.line), suspect)
    return list(best.values())[:MOST_SUSPECTS]


def _modified_tensor(log: Log) -> ModifiedTensor:
    if (found := log.search(TENSOR)) is None:
        return ModifiedTensor()
    match = found[0]
    shape = tuple(map(int, re.findall(r"\d+", match["shape"])))
    node = re.sub(r"Backward\d*$", "", (match["node"] or "").rpartition(":")[2])
    return ModifiedTensor(bool(WHOLE_NUMBERS.search(match["dtype"])), shape, _plain(node))


def _evidence(write: OpenWrite, modified: ModifiedTensor) -> Iterator[tuple[int, str]]:
    """What speaks for the write or against it, with a weight and the words to show."""
    if write.is_saved:
        yield 0, "an earlier operation may have saved its tensor"
    if modified.node is None:
        return
    if write.is_to_weights:
        yield (3, "the tensor looks like a weight") if modified.may_be_weights else (-4, "")
        return
    if modified.node and modified.node == _plain(write.made_by):
        yield 4 if write.is_saved else 1, f"its tensor comes from `{write.made_by}`"
    elif modified.node == _plain(write.operation) or (
        modified.node in PARTS and write.is_to_a_part
    ):
        yield 3, "the error names this kind of write"
    if write.has_graph is not None:
        yield 1 if write.has_graph == bool(modified.node) else -2, ""
    if write.is_whole_numbers and modified.is_whole_numbers:
        yield 3, "its dtype fits"
    elif write.is_whole_numbers not in (None, modified.is_whole_numbers):
        yield -4, ""
    if write.width is not None and modified.shape:
        yield (2, "its last dimension fits") if write.width == modified.shape[-1] else (-2, "")


def _plain(name: str) -> str:
    """`MaskedFill`, `masked_fill_` and `nn.ReLU`, or `Add` and `__iadd__`, are spelled alike."""
    return name.rpartition(".")[2].removeprefix("__i").replace("_", "").lower().removeprefix("true")
