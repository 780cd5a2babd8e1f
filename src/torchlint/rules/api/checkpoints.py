"""The query about checkpoints that leave their mode to torch."""

from collections.abc import Iterator

from torchlint.analysis.model.events import FieldRead, Segment
from torchlint.analysis.query import queries
from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.segments import Segments
from torchlint.analysis.semantics.checkpointing import OWN_KEYWORDS
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding

_ACCEPTED = OWN_KEYWORDS - {"context_fn", "debug"} | {"functions", "segments", "input", "", "*"}
_SEQUENTIAL = "torch.utils.checkpoint.checkpoint_sequential"
_KEYWORD_SINCE = {"torch.utils.checkpoint.checkpoint": (1, 11), _SEQUENTIAL: (2, 0)}
_PROBLEM = "without `use_reentrant` this checkpoint is reentrant, and torch 2.1 and newer warn"


def refuses_keywords(call: nodes.Call) -> bool:
    return any(given.keyword not in _ACCEPTED for given in call.arguments)


def harmed_calls(segments: Segments) -> set[nodes.Node]:
    return {
        segment.place.node
        for segment in segments.of_project(reentrant=True)
        if any(_harms(segments, segment))
    }


def _harms(segments: Segments, segment: Segment) -> Iterator[object]:
    yield from segments.harmful_inputs(segment)
    yield from segments.lost_outputs(segment)
    yield from segments.partial_backwards(segment)
    yield segments.is_starved(segment)
    outputs = queries.alternatives(segment.place.result) if segment.place.result else []
    yield any(read.owner in outputs for read in segments.graph.journal.all(FieldRead))


def implicit_modes(context: Context) -> Iterator[Finding]:
    torch = context.environment.releases()
    names = [name for name, since in _KEYWORD_SINCE.items() if not torch.is_used_before(since)]
    calls = [
        (call, _KEYWORD_SINCE[reference.name])
        for reference in plain_references(context.references, context.project, names)
        if (call := reference.call) and not _may_name_mode(call, reference.name)
    ]
    # There, `True` would write a bug down.
    harmed = harmed_calls(context.segments) if calls else set()
    for call, since in calls:
        if call in harmed or refuses_keywords(call):
            advice = "that mode is a bug in this call, so pass use_reentrant=False"
            yield Finding(call, f"{_PROBLEM}; {advice}")
            continue
        edit = context.edit.expression(call, codemods.set_keyword("use_reentrant", "True"))
        yield Finding(
            call,
            f"{_PROBLEM}; pass use_reentrant=True to keep today's behaviour, or try False, which "
            "torch recommends",
            fix=make_fix(
                "pass `use_reentrant=True`", edit, safe=torch.surely_from(since), ends_warning=True
            ),
        )


def _may_name_mode(call: nodes.Call, name: str) -> bool:
    keywords = [given.keyword for given in call.arguments]
    is_by_position = name == _SEQUENTIAL and ("*" in keywords or keywords.count("") > 3)
    return is_by_position or "use_reentrant" in keywords or "**" in keywords
