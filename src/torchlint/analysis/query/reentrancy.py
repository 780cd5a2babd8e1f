"""The calls of `checkpoint` for which the reentrant mode is a bug."""

from collections.abc import Iterator

from torchlint.analysis.model.events import FieldRead, Segment
from torchlint.analysis.query import queries
from torchlint.analysis.query.segments import Segments
from torchlint.analysis.semantics.checkpointing import OWN_KEYWORDS
from torchlint.ir import nodes

_ACCEPTED = OWN_KEYWORDS - {"context_fn", "debug"} | {"functions", "segments", "input", "", "*"}


def refuses_keywords(call: nodes.Call) -> bool:
    return any(given.keyword not in _ACCEPTED for given in call.arguments)


def harmed_calls(segments: Segments) -> set[nodes.Node]:
    return {
        segment.place.node
        for segment in segments.checked(reentrant=True)
        if any(_harms(segments, segment))
    }


def _harms(segments: Segments, segment: Segment) -> Iterator[object]:
    yield from segments.harmful_inputs(segment)
    yield from segments.lost_outputs(segment)
    yield from segments.partial_backwards(segment)
    yield segments.is_starved(segment)
    outputs = queries.alternatives(segment.place.result) if segment.place.result else []
    yield any(read.owner in outputs for read in segments.graph.journal.all(FieldRead))
