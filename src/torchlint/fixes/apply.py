"""Splicing fixes into a file's bytes, so that nothing else in it changes."""

import codecs
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from contextlib import suppress

from torchlint.core.diagnostics import Edit, Fix
from torchlint.source.decoding import decode, encoding_of
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile


def compatible(fixes: Iterable[Fix]) -> list[Fix]:
    """The fixes that touch no earlier one. The others wait for the next round."""
    chosen: list[Fix] = []
    taken: list[Edit] = []
    for fix in fixes:
        if fix.edits and not any(_touches(edit, taken) for edit in fix.edits):
            chosen.append(fix)
            for edit in fix.edits:
                insort(taken, edit)
    return chosen


def apply_fixes(data: bytes, source: SourceFile, fixes: Iterable[Fix]) -> bytes:
    """`data`, which decodes to `source`, with compatible fixes made. Raises SourceError."""
    # The sort is stable, so a fix's insertions at one place stay in its order.
    edits = sorted((edit for fix in fixes for edit in fix.edits), key=lambda e: (e.start, e.end))
    bounds = [0, *(bound for edit in edits for bound in (edit.start, edit.end)), len(source.text)]
    if bounds != sorted(bounds):
        raise SourceError(Cause.NOT_FIXED, "not fixed: a fix's edits overlap (a bug in torchlint)")
    encoding = encoding_of(data)
    with suppress(UnicodeError, SourceError):
        fixed, expected = _splice(data, source.text, edits, encoding)
        if decode(source.path, fixed).text == expected:
            return fixed
    raise SourceError(Cause.NOT_FIXED, f"not fixed: the fix cannot be written in {encoding}")


def _touches(edit: Edit, taken: Sequence[Edit]) -> bool:
    index = bisect_left(taken, edit)
    neighbours = taken[max(index - 1, 0) : index + 1]
    return any(other.start <= edit.end and edit.start <= other.end for other in neighbours)


def _splice(data: bytes, text: str, edits: Sequence[Edit], encoding: str) -> tuple[bytes, str]:
    """The new bytes, and the text that they must decode to."""
    # Kept text is encoded only to measure it: some encodings do not give the same bytes back.
    byte = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    chunks, pieces, offset = [data[:byte]], [], 0
    for edit in edits:
        kept = text[offset : edit.start]
        end = byte + len(kept.encode(encoding))
        chunks += [data[byte:end], edit.text.encode(encoding)]
        pieces += [kept, edit.text]
        byte, offset = end + len(text[edit.start : edit.end].encode(encoding)), edit.end
    return b"".join([*chunks, data[byte:]]), "".join([*pieces, text[offset:]])
