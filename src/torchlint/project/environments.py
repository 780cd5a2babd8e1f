"""The environment of a file, which depends on its place and never on what else is checked."""

import os
from collections.abc import Iterable
from functools import cache

from torchlint.core.environment import Environment, Version
from torchlint.project.data_parallel import scope_uses_data_parallel, uses_data_parallel
from torchlint.project.importers import module_name, taken_names
from torchlint.project.layout import project_folders
from torchlint.project.search import search_scope
from torchlint.project.versions import declared_versions
from torchlint.source.file import SourceFile


class Environments:
    """Remembers what it has read, so one instance serves one run."""

    def __init__(self) -> None:
        self._project_folders = cache(project_folders)
        self._declared_versions = cache(declared_versions)
        self._scope_uses_data_parallel = cache(scope_uses_data_parallel)
        self._taken_names = cache(taken_names)

    def of(self, source: SourceFile, target_torch: Version | None = None) -> Environment:
        folder = os.path.dirname(source.path)
        versions: dict[str, Version] = {}
        # The declaration nearest to the file wins.
        for path in reversed(self._project_folders(folder)):
            versions.update(self._declared_versions(path))
        declared_torch = versions.pop("torch", None)

        def search() -> bool:
            # The text may not be on disk.
            in_file = uses_data_parallel(source.text)
            return in_file or self._scope_uses_data_parallel(*search_scope(folder))

        def search_for_exports() -> Iterable[str]:
            return self._taken_names(*search_scope(folder)).get(module_name(source.path), ())

        return Environment(target_torch or declared_torch, versions, search, search_for_exports)
