"""A Jupyter notebook as one Python program, and the way back to its cells and its JSON."""

import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from torchlint.core.diagnostics import Edit, Location
from torchlint.source import json_spans, magics
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import LINE_END, SourceFile

# JSON can spell half of an emoji, which no parser takes.
SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Cell:
    number: int
    start: int  # in the program
    text: str  # as written, with its magics

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Notebook(SourceFile):
    """`text` is the program: the Python cells in order, with IPython's own syntax masked."""

    cells: tuple[Cell, ...]  # at least one
    document: SourceFile  # the JSON

    def cell_spans(self) -> list[tuple[int, int]]:
        return list(pairwise([0, *(cell.end + 1 for cell in self.cells)]))

    def locate(self, start: int, end: int) -> Location:
        cell = self._cell_at(start)
        start, end = (min(max(offset, cell.start), cell.end) for offset in (start, end))
        found, above = super().locate(start, end), self._lines_above(cell)
        return replace(
            found, line=found.line - above, end_line=found.end_line - above, cell=cell.number
        )

    def span(self, location: Location) -> tuple[int, int]:
        cell = self._numbered.get(location.cell)
        above = self._lines_above(cell) if cell else 0
        return super().span(
            replace(location, line=location.line + above, end_line=location.end_line + above)
        )

    def lines(self, cell: int | None = None) -> list[str]:
        return LINE_END.split(self._numbered[cell].text) if cell in self._numbered else []

    def describe_line(self, offset: int) -> str:
        location = self.locate(offset, offset)
        return f"cell {location.cell}, line {location.line}"

    def can_edit(self, edit: Edit) -> bool:
        """Whether an edit stays in one cell, clear of magics, and adds no line without a prompt."""
        cell = self._cell_at(edit.start)
        written = cell.text[edit.start - cell.start : edit.end - cell.start]
        if "\n" in edit.text and magics.has_prompts(cell.text):
            return False
        is_inside = cell.start <= edit.start and edit.end <= cell.end
        return is_inside and written == self.text[edit.start : edit.end]

    def fitted(self, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
        """A cell's last line has no line end to remove with it, so the one before goes instead."""
        ends = {edit.end for edit in edits}

        def fit(edit: Edit) -> Edit:
            cell = self._cell_at(edit.start)
            if edit.text or edit.end != cell.end + 1:
                return edit
            above = self.text[cell.start : edit.start]
            kept = above if edit.start in ends else above.removesuffix("\n").removesuffix("\r")
            return Edit(cell.start + len(kept), cell.end, "")

        return tuple(map(fit, edits))

    @property
    def stored(self) -> SourceFile:
        return self.document

    def stored_offset(self, offset: int) -> int:
        cell = self._cell_at(offset)
        *earlier, last = self._strings(cell)
        index = min(max(offset - cell.start, 0), len(cell.text))
        for value, start, _ in earlier:
            if index < len(value):
                return json_spans.character(self.document.text, start, index)
            index -= len(value)
        return json_spans.character(self.document.text, last[1], index)

    def stored_edit(self, edit: Edit) -> Edit:
        """The same change to the JSON, in the layout that it has."""
        is_ascii = self.document.text.isascii()
        lines = [json.dumps(line, ensure_ascii=is_ascii)[1:-1] for line in edit.text.split("\n")]
        text = self._line_break(self._cell_at(edit.start)).join(lines)
        return Edit(self.stored_offset(edit.start), self.stored_offset(edit.end), text)

    def _cell_at(self, offset: int) -> Cell:
        return self.cells[max(bisect_right(self.cells, offset, key=lambda c: c.start) - 1, 0)]

    def _lines_above(self, cell: Cell) -> int:
        return self.position(cell.start)[0] - 1

    @cached_property
    def _numbered(self) -> dict[int | None, Cell]:
        return {cell.number: cell for cell in self.cells}

    @cached_property
    def _source_starts(self) -> dict[int, int]:
        """Found once, since that takes reading through the outputs."""
        text = self.document.text
        cells = json_spans.member(text, json_spans.skip_punctuation(text, 0), "cells")
        return {
            number: json_spans.member(text, start, "source")
            for number, (_, start, _) in enumerate(json_spans.elements(text, cells), 1)
            if number in self._numbered
        }

    def _strings(self, cell: Cell) -> list[tuple[str, int, int]]:
        """A cell's source is one string, or a list of them, usually a line each."""
        text, source = self.document.text, self._source_starts[cell.number]
        if text[source] == '"':
            return [(cell.text, source, json_spans.DECODER.raw_decode(text, source)[1])]
        return [(str(value), start, end) for value, start, end in json_spans.elements(text, source)]

    def _line_break(self, cell: Cell) -> str:
        text, source = self.document.text, self._source_starts[cell.number]
        if text[source] == '"':
            return r"\n"
        (_, start, end), *others = self._strings(cell)
        separator = text[end : others[0][1]] if others else "," + text[source + 1 : start]
        return rf'\n"{separator}"'


def read_notebook(path: str, data: bytes) -> SourceFile:
    """Raises SourceError if `data` is not a notebook."""
    try:
        document = SourceFile(path, data.removeprefix(codecs.BOM_UTF8).decode())
        # Editors create a new notebook as an empty file.
        content = json.loads(document.text) if document.text.strip() else {"cells": []}
    except UnicodeDecodeError as error:
        raise _invalid("it is not UTF-8, which Jupyter requires") from error
    except json.JSONDecodeError as error:
        is_conflict = error.doc.startswith("<<<<<<< ", error.pos)
        reason = "unresolved merge conflict" if is_conflict else f"invalid JSON ({error.msg})"
        raise _invalid(reason, error.lineno, error.colno) from error
    except (ValueError, RecursionError) as error:
        raise _invalid("its JSON is too deep or holds too long a number") from error
    cells, pieces, unread, length = [], [], [], 0
    for number, text, is_python in _code_cells(content):
        if not is_python:
            unread.append(f"{text}\n")
            continue
        code = magics.without_prompts(text) if magics.has_prompts(text) else text
        code = SURROGATE.sub("\N{REPLACEMENT CHARACTER}", magics.masked(code))
        unread.append(magics.hidden(text, code))
        header = "if True:\n" if magics.is_indented(code) else ""
        cells.append(Cell(number, length + len(header), text))
        pieces.append(f"{header}{code}\n")
        length += len(pieces[-1])
    if not cells:
        return SourceFile(path, "", unread="".join(unread))
    return Notebook(path, "".join(pieces), tuple(cells), document, unread="".join(unread))


def _code_cells(content: object) -> Iterator[tuple[int, str, bool]]:
    """The number and text of each, and whether it is Python."""
    cells = _field(content, "cells")
    if not isinstance(cells, list):
        if _field(content, "worksheets") is not None:
            raise _invalid("it has format 3; open and save it in Jupyter to update it")
        raise _invalid("it has no list of `cells`")
    language = _field(content, "metadata", "kernelspec", "language") or _field(
        content, "metadata", "language_info", "name"
    )
    for number, cell in enumerate(cells, 1):
        kind, source = _field(cell, "cell_type"), _field(cell, "source")
        if kind not in ("code", "markdown", "raw"):
            raise _invalid(f"the `cell_type` of cell {number} is not code, markdown or raw")
        if kind != "code":
            continue
        strings = source if isinstance(source, list) else [source]
        if not all(isinstance(string, str) for string in strings):
            raise _invalid(f"the `source` of cell {number} is not text")
        text = "".join(map(str, strings))
        languages = (language, _field(cell, "metadata", "vscode", "languageId"))
        is_python = all("python" in str(name).lower() for name in languages if name)
        if strings:
            yield number, text, is_python and magics.is_python(text)


def _field(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _invalid(reason: str, line: int = 1, column: int = 1) -> SourceError:
    return SourceError(Cause.NOTEBOOK, f"cannot read the notebook: {reason}", line, column)
