"""The environment of a file, which depends on its place and never on what else is checked."""

import os
from collections.abc import Iterable
from functools import cache

from torchlint.core.environment import Environment, Releases, Span, Version
from torchlint.project.data_parallel import scope_uses_data_parallel, uses_data_parallel
from torchlint.project.importers import module_name, taken_names
from torchlint.project.requirements.folders import DeclaredVersions
from torchlint.project.search import search_scope
from torchlint.project.store import Store
from torchlint.source.file import SourceFile


class Environments:
    """Remembers what it has read, so one instance serves one run."""

    def __init__(self, store: Store | None = None) -> None:
        self._versions = DeclaredVersions(store)
        self._scope_uses_data_parallel = cache(scope_uses_data_parallel)
        self._taken_names = cache(taken_names)

    @property
    def requirement_files(self) -> frozenset[str]:
        """The files that versions have been read from, and the absent ones that they include."""
        return frozenset(self._versions.files)

    def of(self, source: SourceFile, target_torch: Version | None = None) -> Environment:
        folder = os.path.dirname(source.path)
        declared = self._versions.around(folder)
        if target_torch:
            declared = declared | {"torch": Releases((Span(target_torch, None),))}

        def search() -> bool:
            # The text may not be on disk.
            in_file = uses_data_parallel(source.text)
            return in_file or self._scope_uses_data_parallel(*search_scope(folder))

        def search_for_exports() -> Iterable[str]:
            return self._taken_names(*search_scope(folder)).get(module_name(source.path), ())

        return Environment(declared, search, search_for_exports)
