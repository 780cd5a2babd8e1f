"""The modules of a project, each read, parsed and lowered when it is first asked for."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.core.limits import Limits
from torchlint.project.imports import Resolver, find_module
from torchlint.source.decoding import read_source
from torchlint.source.file import SourceFile
from torchlint.source.parsing import collection_paused, parse

if TYPE_CHECKING:
    from torchlint.ir import nodes

# How many characters of source stay loaded between one checked file and the next.
RETAINED_TEXT = 8_000_000


@dataclass(frozen=True, eq=False)
class LoadedModule:
    source: SourceFile
    ir: "nodes.Module"


class Project:
    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        # The paths of the modules imported since `begin_file`.
        self.consulted: set[str] = set()
        self._resolver = Resolver()
        self._resolved: dict[tuple[str, str, int], str | None] = {}
        # Least recently used first. None marks a module that cannot be loaded.
        self._modules: dict[str, LoadedModule | None] = {}

    def load(self, source: SourceFile) -> LoadedModule:
        """Make `source` the module at its path. Raises SourceError if it cannot be parsed."""
        module = self._modules.pop(source.path, None)
        if module is None or module.source.text != source.text:
            from torchlint.ir.lowering import lower

            with collection_paused():
                module = LoadedModule(source, lower(parse(source, self.limits), source.text))
        self._modules[source.path] = module
        return module

    def import_module(
        self, importer: LoadedModule, name: str, level: int = 0
    ) -> LoadedModule | None:
        """The module that `from {"." * level}{name} import ...` reads, if it is the project's."""
        request = (importer.source.path, name, level)
        if request not in self._resolved:
            self._resolved[request] = self._resolver.resolve(*request)
        return self._at(self._resolved[request])

    def submodule(self, package: LoadedModule, name: str) -> LoadedModule | None:
        folder, file_name = os.path.split(package.source.path)
        if file_name != "__init__.py":
            return None
        return self._at(find_module(folder, name.split(".")))

    def begin_file(self) -> None:
        """Start on another file. Only here are modules dropped to bound memory."""
        self.consulted = set()
        self._resolved.clear()
        retained = 0
        for path, module in reversed(list(self._modules.items())):
            retained += len(module.source.text) if module else 0
            if retained > RETAINED_TEXT:
                del self._modules[path]

    def forget(self, path: str) -> None:
        """Read `path` from disk the next time that it is imported."""
        self._modules.pop(path, None)

    def _at(self, path: str | None) -> LoadedModule | None:
        if path is None:
            return None
        self.consulted.add(path)
        module = self._modules.pop(path) if path in self._modules else self._read(path)
        self._modules[path] = module
        return module

    def _read(self, path: str) -> LoadedModule | None:
        try:
            is_bare_folder = not os.path.exists(path)
            return self.load(
                SourceFile(path, "") if is_bare_folder else read_source(path, self.limits)
            )
        except Exception:
            # The fault is reported when that file is checked. To its importers it is unknown.
            return None
