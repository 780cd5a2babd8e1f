"""A checker that outlives edits, and that reads the editor's buffers in place of their files."""

import os
from collections.abc import Mapping
from functools import cache

from torchlint.core.limits import Limits
from torchlint.engine.checker import Checker
from torchlint.project.environments import Environments
from torchlint.project.imports import Resolver
from torchlint.project.modules import Project
from torchlint.source.file import SourceFile

# A buffer's text, a file's modification time and size, or None if there is neither.
Revision = str | tuple[int, int] | None


class OverlayChecker(Checker):
    def __init__(self) -> None:
        super().__init__()
        self._buffers: dict[str, str] = {}
        self._projects: list[Project] = []
        self.analyser.project = cache(self._new_project)

    @property
    def requirement_files(self) -> frozenset[str]:
        return self._environments.requirement_files

    def use_buffers(self, buffers: Mapping[str, str]) -> None:
        """Take these texts, by real path, for those files from now on."""
        self._buffers.clear()
        self._buffers.update(buffers)

    def forget_environments(self) -> None:
        """Search the project again for its versions and for what its files use."""
        self._environments = Environments()
        for project in self._projects:
            project.forget_index()

    def _new_project(self, limits: Limits) -> Project:
        self._projects.append(OverlayProject(self._buffers, limits))
        return self._projects[-1]


class OverlayProject(Project):
    def __init__(self, buffers: dict[str, str], limits: Limits) -> None:
        super().__init__(limits, buffers=buffers)
        self._revisions: dict[str, Revision] = {}

    def begin_file(self) -> None:
        # Not every editor reports changes on disk.
        for path, revision in list(self._revisions.items()):
            if revision != self._revision(path):
                del self._revisions[path]
                self.forget(path)
        self._resolver = Resolver(self._outlines)
        super().begin_file()

    def read_source(self, path: str) -> SourceFile | None:
        self._revisions[path] = self._revision(path)
        return super().read_source(path)

    def _revision(self, path: str) -> Revision:
        if (text := self._buffers.get(os.path.realpath(path))) is not None:
            return text
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size
