"""A checker that outlives edits, and that reads the editor's buffers in place of their files."""

import os
from collections.abc import Mapping
from functools import cache

from torchlint.core.limits import Limits
from torchlint.engine.checker import Checker
from torchlint.project.environments import Environments
from torchlint.project.imports import Resolver
from torchlint.project.modules import LoadedModule, Project
from torchlint.source.decoding import check_size
from torchlint.source.file import SourceFile

# A buffer's text, a file's modification time and size, or None if there is neither.
Revision = str | tuple[int, int] | None


class OverlayChecker(Checker):
    def __init__(self) -> None:
        super().__init__()
        self._buffers: dict[str, str] = {}
        self._projects: list[OverlayProject] = []
        self._project = cache(self._new_project)

    def use_buffers(self, buffers: Mapping[str, str]) -> None:
        """Take these texts, by real path, for those files from now on."""
        self._buffers.clear()
        self._buffers.update(buffers)

    def forget_layout(self) -> None:
        """Look again at what takes a search of the project: its roots, versions and wrappers."""
        self._environments = Environments()
        for project in self._projects:
            project.forget_layout()

    def _new_project(self, limits: Limits) -> Project:
        self._projects.append(OverlayProject(limits, self._buffers))
        return self._projects[-1]


class OverlayProject(Project):
    def __init__(self, limits: Limits, buffers: Mapping[str, str]) -> None:
        super().__init__(limits)
        self._buffers = buffers
        self._revisions: dict[str, Revision] = {}

    def begin_file(self) -> None:
        # Not every editor reports changes on disk.
        for path, revision in list(self._revisions.items()):
            if revision != self._revision(path):
                del self._revisions[path]
                self.forget(path)
        super().begin_file()

    def forget_layout(self) -> None:
        self._resolver = Resolver()

    def _read(self, path: str) -> LoadedModule | None:
        revision = self._revisions[path] = self._revision(path)
        if not isinstance(revision, str):
            return super()._read(path)
        try:
            check_size(len(revision), self.limits)
            return self.load(SourceFile(path, revision))
        except Exception:
            # To its importers a half-typed buffer is unknown, as a broken file is.
            return None

    def _revision(self, path: str) -> Revision:
        if (text := self._buffers.get(os.path.realpath(path))) is not None:
            return text
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size
