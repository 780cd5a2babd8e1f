"""Explaining "modified by an inplace operation": the write, and the operation that saved."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.trace.backwards import Backward, kept_from_init
from torchlint.trace.findings import Finding
from torchlint.trace.graph import Visit, modified_tensors, unpacking_errors, walk
from torchlint.trace.ledger import SEGMENT, Ledger, Record, Stamp, Write
from torchlint.trace.naming import parameter_name
from torchlint.trace.segments import Kind, Segment

MODIFIED = re.compile(
    r"modified by an inplace operation: \[\S+ \[(?P<shape>[\d, ]*)\]\].*?"
    r"is at version (?P<version>\d+); expected version (?P<expected>\d+)"
)
UNSEEN = (
    "a tensor that this saved for backward was changed by code that is not Python, such as a "
    "compiled or scripted function, or DistributedDataParallel's broadcast of buffers"
)


class ModifiedTensor(NamedTuple):
    record: Record | None
    saver: Stamp | None
    checkpoint: Segment | None = None
    # Otherwise the storage only has the version that the error names.
    is_certain: bool = True


def explain_modified(error: re.Match[str], backward: Backward, ledger: Ledger) -> Finding:
    version, expected = int(error["version"]), int(error["expected"])
    shape = tuple(map(int, re.findall(r"\d+", error["shape"])))
    visits = walk(backward.roots)
    modified = (
        next(_unreadable(visits, error, ledger), None)
        or next(_hidden(visits, shape, version, expected), None)
        or _latest_write(ledger, version)
    )
    write = modified.record and modified.record.write_after(expected)
    if write:
        return _finding(modified, write, backward, parameter_name(ledger, modified.record))
    if modified.saver:
        return Finding("TL101", UNSEEN, modified.saver.stack)
    message = "a tensor that this backward needs was saved and changed where the tracer cannot see"
    return Finding("TL101", message, backward.stack)


def _unreadable(
    visits: list[Visit], error: re.Match[str], ledger: Ledger
) -> Iterator[ModifiedTensor]:
    for node, stamp, _ in visits:
        segment = node.metadata.get(SEGMENT)
        if stamp and stamp.checkpoint and not segment:
            continue  # Reading what it saved would recompute the segment.
        for name, text in unpacking_errors(node):
            if error[0] in text:
                for tensor in modified_tensors(node, name, text):
                    if tensor._version == int(error["version"]):
                        is_checkpoint = segment and segment.kind is Kind.REENTRANT
                        yield ModifiedTensor(
                            ledger.record(tensor), stamp, segment if is_checkpoint else None
                        )


def _hidden(
    visits: list[Visit], shape: tuple[int, ...], version: int, expected: int
) -> Iterator[ModifiedTensor]:
    """Neither a write to a view nor a non-reentrant checkpoint shows what it has saved."""
    for _, stamp, _ in visits:
        if stamp:
            segment = stamp.checkpoint
            for held in segment.inputs if segment else stamp.held:
                if (held.shape, held.version, held.record.version) == (shape, expected, version):
                    yield ModifiedTensor(held.record, stamp, segment)


def _latest_write(ledger: Ledger, version: int) -> ModifiedTensor:
    records = list(ledger.records.values())
    alike = [r for r in records if r.version == version and not r.storage.expired()]
    latest = max(alike, key=lambda record: record.writes[-1].order, default=None)
    return ModifiedTensor(latest, None, is_certain=False)


def _finding(
    modified: ModifiedTensor, write: Write, backward: Backward, weights: str | None
) -> Finding:
    saver = modified.saver and modified.saver.stack
    layer = (write.layer, "`inplace=True` is set here")
    if modified.checkpoint:
        message = (
            f"`{write.operation}` changes an argument of a checkpoint in place, and backward "
            "needs it to recompute; write to a copy instead"
        )
        checkpoint = (modified.checkpoint.stack, "the checkpoint")
        return Finding("TL208", message, write.stack, (layer, checkpoint))
    changes = "changes" if modified.is_certain else "probably changes"
    if weights:
        writer = "this optimizer step" if write.stack.is_in_optimizer else f"`{write.operation}`"
        if saver and (kept := kept_from_init(saver, backward)):
            return kept.with_places((write.stack, f"{writer} then changes `{weights}`"))
        message = (
            f"{writer} {changes} `{weights}` between a forward and the backward that needs it; "
            "run that backward first, or the forward again"
        )
        others = (saver, "the stale forward"), (backward.stack, "the backward")
        return Finding("TL103", message, write.stack, others)
    by = f"`{modified.saver.operation}`" if modified.saver else "an earlier operation"
    message = (
        f"`{write.operation}` {changes} a tensor in place that {by} saved for backward; "
        "use the out-of-place form, or write to a `clone()`"
    )
    return Finding("TL101", message, write.stack, (layer, (saver, "saved here")))
