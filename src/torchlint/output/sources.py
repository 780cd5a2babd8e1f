"""The source that reports refer to, read again for the formats that need it."""

from collections.abc import Sequence
from functools import lru_cache

from torchlint.core.diagnostics import Location
from torchlint.core.limits import Limits
from torchlint.engine.reports import Report
from torchlint.source.decoding import decode, read_source
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile


class Sources:
    def __init__(self, reports: Sequence[Report]) -> None:
        self._reports = {report.target.path: report for report in reports}
        self.at = lru_cache(maxsize=16)(self._read)

    def in_file(self, location: Location) -> Location:
        """The place in a notebook's JSON for a place in one of its cells."""
        if location.cell is None:
            return location
        source = self.at(location.path)
        return source.stored.locate(*map(source.stored_offset, source.span(location)))

    def _read(self, path: str) -> SourceFile:
        """A file's text, which is empty if it cannot be read."""
        content, limits = None, Limits()
        if report := self._reports.get(path):
            content = report.change.after if report.change else report.target.content
            limits = report.target.settings.limits
        try:
            return read_source(path, limits) if content is None else decode(path, content)
        except SourceError:
            return SourceFile(path, "")
