"""The index that serves each file."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial

from torchlint.core.limits import Limits
from torchlint.project.index.names import Index
from torchlint.project.index.outline import Outlines
from torchlint.project.index.texts import SavedTexts, Scope, Texts, scope_of
from torchlint.source.file import SourceFile


class Indexes:
    """Remembers what is on disk. `buffers` are an editor's texts by real path, and may change."""

    def __init__(self, limits: Limits, outlines: Outlines, buffers: Mapping[str, str]) -> None:
        self._outlines, self._buffers = outlines, buffers
        self._scope = cache(scope_of)
        self._saved = cache(partial(SavedTexts, limits=limits, store=outlines.store))
        # For each scope, the index of its saved files, and the latest one with unsaved texts.
        self._indexes: dict[tuple[Scope, bool], Index] = {}

    def of(self, source: SourceFile) -> Index:
        scope = self._scope(os.path.dirname(source.path))
        saved = self._saved(scope)
        texts = self._buffers_in(scope) | {source.path: source}
        unsaved = {path: text for path, text in texts.items() if not saved.holds(text)}
        key = scope, bool(unsaved)
        if key not in self._indexes or self._indexes[key].texts.unsaved != unsaved:
            self._indexes[key] = Index(Texts(saved, unsaved), self._outlines)
        return self._indexes[key]

    def covering(self, sources: list[SourceFile]) -> Iterator[tuple[Index, set[str]]]:
        """The index of each project that these files are in, with the paths that it serves."""
        by_scope = defaultdict(list)
        for source in sources:
            by_scope[self._scope(os.path.dirname(source.path))].append(source)
        for group in by_scope.values():
            yield self.of(group[0]), {source.path for source in group}

    def forget(self) -> None:
        self._scope.cache_clear()
        self._saved.cache_clear()
        self._indexes.clear()

    def _buffers_in(self, scope: Scope) -> dict[str, SourceFile]:
        found = {}
        for real_path, text in self._buffers.items():
            for folder in filter(None, scope):
                relative = real_path.removeprefix(os.path.join(os.path.realpath(folder), ""))
                if relative != real_path and (folder == scope.tree or os.sep not in relative):
                    path = os.path.join(folder, relative)
                    found[path] = SourceFile(path, text)
        return found
