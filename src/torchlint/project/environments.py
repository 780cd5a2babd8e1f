"""The environment of a file, which depends on its place and never on what else is checked."""

import os
from functools import cache

from torchlint.core.environment import Environment, Releases, Span, Version
from torchlint.project.installed import best_site_folders, likely_prefixes, prefix_of
from torchlint.project.requirements.folders import DeclaredVersions
from torchlint.project.store import Store
from torchlint.source.file import SourceFile


class Environments:
    """Remembers what it has read, so one instance serves one run."""

    def __init__(self, store: Store | None = None) -> None:
        self._versions = DeclaredVersions(store)
        self._likely_prefixes = cache(likely_prefixes)
        self._site_folders = cache(best_site_folders)

    @property
    def requirement_files(self) -> frozenset[str]:
        """The files that versions have been read from, and the absent ones that they include."""
        return frozenset(self._versions.files)

    def of(
        self, source: SourceFile, target_torch: Version | None = None, python: str | None = None
    ) -> Environment:
        folder = os.path.dirname(source.path)
        declared = self._versions.of(source)
        if target_torch:
            declared = declared | {"torch": Releases((Span(target_torch, None),), is_setting=True)}
        prefixes = (prefix_of(python),) if python else self._likely_prefixes(folder)
        # A project that is installed for editing is no library to its own files.
        sites = (s for s in self._site_folders(prefixes) if not source.path.startswith(s + os.sep))
        return Environment(declared, tuple(sites))
