"""Findings and edits in the protocol's terms, where a column counts the editor's code units."""

import os
from collections.abc import Iterable

from lsprotocol import types
from pygls.uris import from_fs_path
from pygls.workspace import PositionCodec

from torchlint.core.diagnostics import Diagnostic, Edit, Location
from torchlint.core.limits import Limits
from torchlint.server.buffers import Buffer
from torchlint.source.decoding import read_source
from torchlint.source.errors import SourceError


class Translator:
    def __init__(self, codec: PositionCodec, buffer: Buffer, others: Iterable[Buffer]) -> None:
        self.buffer = buffer
        self._codec = codec
        self._by_path = {known.real_path: known for known in (*others, buffer)}

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        severity = types.DiagnosticSeverity
        related = [
            types.DiagnosticRelatedInformation(self._location(other.location), other.label)
            for other in found.related
        ]
        return types.Diagnostic(
            range=self.range(found.location),
            message=found.message,
            severity=severity.Error if found.level == "error" else severity.Warning,
            code=found.code,
            source="torchlint",
            related_information=related or None,
        )

    def edit(self, edit: Edit) -> types.TextEdit:
        return types.TextEdit(
            self.range(self.buffer.source.locate(edit.start, edit.end)), edit.text
        )

    def range(self, place: Location) -> types.Range:
        return self._location(place).range

    def _location(self, place: Location) -> types.Location:
        real_path = os.path.realpath(place.path)
        if real_path not in self._by_path:
            self._by_path[real_path] = _from_disk(place.path)
        buffer = self._by_path[real_path]
        start = self._position(buffer, place.line, place.column)
        end = self._position(buffer, place.end_line, place.end_column)
        return types.Location(buffer.uri, types.Range(start, end))

    def _position(self, buffer: Buffer, line: int, column: int) -> types.Position:
        # pygls's own lines will not do: it also ends one at a form feed or U+2028.
        source = buffer.source
        if line > len(source.line_starts):
            return types.Position(line - 1, column - 1)
        start = source.line_starts[line - 1]
        before = source.text[start : start + column - 1]
        if line == 1 and buffer.text.startswith("\ufeff"):
            before = "\ufeff" + before
        return types.Position(line - 1, self._codec.client_num_units(before))


def _from_disk(path: str) -> Buffer:
    try:
        text = read_source(path, Limits()).text
    except SourceError:
        text = ""
    return Buffer(from_fs_path(path) or path, None, path, text)
