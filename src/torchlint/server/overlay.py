"""A checker that outlives edits, and that reads the editor's buffers in place of their files."""

import os
from collections.abc import Mapping
from functools import cache

from torchlint.core.limits import Limits
from torchlint.engine.checker import Checker
from torchlint.project.environments import Environments
from torchlint.project.imports import Resolver
from torchlint.project.modules import LoadedModule, Project
from torchlint.project.store import MemoryStore, Store
from torchlint.source.decoding import read_source
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile

# A buffer's text, a file's modification time and size, or None if there is neither.
Revision = str | tuple[int, int] | None


class OverlayChecker(Checker):
    def __init__(self, disk: Store | None = None) -> None:
        self._store = MemoryStore(disk)
        super().__init__(self._store)
        self._buffers: dict[str, str] = {}
        self._projects: list[OverlayProject] = []
        self.analyser.project = cache(self._new_project)

    @property
    def requirement_files(self) -> frozenset[str]:
        return self._environments.requirement_files

    def use_buffers(self, buffers: Mapping[str, str]) -> None:
        """Take these texts, by real path, for those files, and the others as they are now."""
        self._buffers.clear()
        self._buffers.update(buffers)
        # Entries quote the source, and what was never saved must not end up on disk.
        self._store.writes_to_disk = all(_is_saved(*buffer) for buffer in buffers.items())
        for project in self._projects:
            project.forget_changed()

    def forget_environments(self) -> None:
        """Search the project again for its versions and for what its files use."""
        self._environments = Environments(self._store)
        for project in self._projects:
            project.forget_index()

    def _new_project(self, limits: Limits) -> Project:
        self._projects.append(OverlayProject(limits, self._store, self._buffers))
        return self._projects[-1]


class OverlayProject(Project):
    def __init__(self, limits: Limits, store: Store, buffers: dict[str, str]) -> None:
        super().__init__(limits, store, buffers)
        self._revisions: dict[str, Revision] = {}

    def forget_changed(self) -> None:
        """Not every editor reports changes on disk, so look."""
        for path, revision in list(self._revisions.items()):
            if revision != self._revision(path):
                del self._revisions[path]
                self.forget(path)
        self._resolver = Resolver(self._outlines)

    def load(self, source: SourceFile) -> LoadedModule:
        self._revisions.setdefault(source.path, self._revision(source.path))
        return super().load(source)

    def read_source(self, path: str) -> SourceFile | None:
        self._revisions.setdefault(path, self._revision(path))
        return super().read_source(path)

    def _revision(self, path: str) -> Revision:
        if (text := self._buffers.get(os.path.realpath(path))) is not None:
            return text
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size


def _is_saved(path: str, text: str) -> bool:
    try:
        return read_source(path, Limits()).stored.text == text
    except SourceError:
        return False
