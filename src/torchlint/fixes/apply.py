"""Splicing fixes into a file's bytes, so that nothing else in it changes."""

import codecs
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from contextlib import suppress

from torchlint.core.diagnostics import Edit, Fix
from torchlint.source.decoding import NOTEBOOK_SUFFIX, decode, encoding_of
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile
from torchlint.source.parsing import compiles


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
        if all(map(source.can_edit, edits)):
            stored_edits = [source.stored_edit(edit) for edit in edits]
            fixed = _splice(data, source.stored.text, stored_edits, encoding)
            if decode(source.path, fixed).text == _edited(source.text, edits):
                return fixed
    medium = "its cell" if source.path.endswith(NOTEBOOK_SUFFIX) else encoding
    raise SourceError(Cause.NOT_FIXED, f"not fixed: the fix cannot be written in {medium}")


def breaks_syntax(before: SourceFile, after: SourceFile) -> bool:
    """Whether Python took the file, or one of its cells, and no longer does."""
    old, new = before.cells_alone(), after.cells_alone()
    if len(old) != len(new):
        return True
    return any(a != b and not compiles(b) and compiles(a) for a, b in zip(old, new, strict=True))


def _touches(edit: Edit, taken: Sequence[Edit]) -> bool:
    index = bisect_left(taken, edit)
    neighbours = taken[max(index - 1, 0) : index + 1]
    return any(other.start <= edit.end and edit.start <= other.end for other in neighbours)


def _splice(data: bytes, text: str, edits: Sequence[Edit], encoding: str) -> bytes:
    # Kept text is encoded only to measure it: some encodings do not give the same bytes back.
    byte = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    chunks, offset = [data[:byte]], 0
    for edit in edits:
        end = byte + len(text[offset : edit.start].encode(encoding))
        chunks += [data[byte:end], edit.text.encode(encoding)]
        byte, offset = end + len(text[edit.start : edit.end].encode(encoding)), edit.end
    return b"".join([*chunks, data[byte:]])


def _edited(text: str, edits: Sequence[Edit]) -> str:
    pieces, offset = [], 0
    for edit in edits:
        pieces += [text[offset : edit.start], edit.text]
        offset = edit.end
    return "".join([*pieces, text[offset:]])
