"""The environment of a file, which depends on its place and never on what else is checked."""

import os

from torchlint.core.environment import Environment, Releases, Span, Version
from torchlint.project.requirements.folders import DeclaredVersions
from torchlint.project.store import Store
from torchlint.source.file import SourceFile


class Environments:
    """Remembers what it has read, so one instance serves one run."""

    def __init__(self, store: Store | None = None) -> None:
        self._versions = DeclaredVersions(store)

    @property
    def requirement_files(self) -> frozenset[str]:
        """The files that versions have been read from, and the absent ones that they include."""
        return frozenset(self._versions.files)

    def of(self, source: SourceFile, target_torch: Version | None = None) -> Environment:
        declared = self._versions.around(os.path.dirname(source.path))
        if target_torch:
            declared = declared | {"torch": Releases((Span(target_torch, None),), is_setting=True)}
        return Environment(declared)
