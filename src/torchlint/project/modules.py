"""The modules of a project, each read, parsed and lowered when it is first asked for."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from torchlint.core import reads
from torchlint.core.limits import Limits
from torchlint.project.imports import LISTING, UNSEEN, UNSEEN_WITH_TENSORS, Lookup, Resolver
from torchlint.project.index.callers import Callers, callers_of
from torchlint.project.index.indexes import Indexes
from torchlint.project.index.outline import Outline, Outlines
from torchlint.project.index.surroundings import Surroundings
from torchlint.project.index.words import definitions_in
from torchlint.project.installed import is_in_site_folder
from torchlint.project.store import Store, digest
from torchlint.source.cell_script import read_script
from torchlint.source.decoding import NOTEBOOK_SUFFIX, read_source
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile
from torchlint.source.garbage import collection_paused
from torchlint.source.parsing import parse

if TYPE_CHECKING:
    from torchlint.ir.nodes import Module, Node
    from torchlint.project.excerpts import Bodies
    from torchlint.project.libraries import Definition, Libraries

# How many characters of source stay loaded between one checked file and the next.
RETAINED_TEXT = 8_000_000
# These stand in for the digest of a module's text. No later run finds FAILED, so it tries again.
UNREADABLE, FAILED = "unreadable", "failed"


@dataclass(frozen=True, eq=False)
class LoadedModule:
    source: SourceFile
    ir: "Module"

    def holds(self, node: "Node") -> bool:
        return node in self._nodes

    @cached_property
    def _nodes(self) -> "frozenset[Node]":
        from torchlint.ir.nodes import walk

        with reads.recording():  # whoever asks about a node has read it already
            return frozenset(walk(self.ir))

    @cached_property
    def bodies(self) -> "Bodies":
        from torchlint.project.excerpts import Bodies

        return Bodies(self.ir, self.source.text)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """What an analysis has read of a module: all but the bodies of its other functions."""

    path: str
    version: str  # a digest of the whole text
    functions: tuple[int, ...]
    digest: str


class Project:
    """Remembers what it has read, so one instance serves one run."""

    def __init__(
        self,
        limits: Limits | None = None,
        store: Store | None = None,
        buffers: dict[str, str] | None = None,
    ) -> None:
        self.limits = limits or Limits()
        # What has been imported since `begin_file`, and the path that each import led to.
        self.lookups: dict[Lookup, str | None] = {}
        # The installed libraries, while they are being read.
        self.libraries: Libraries | None = None
        self._libraries: dict[tuple[str, ...], Libraries] = {}
        self._store = store
        self._outlines = Outlines(store)
        self._resolver = Resolver(self._outlines)
        self._buffers = {} if buffers is None else buffers
        self._indexes = Indexes(self.limits, self._outlines, self._buffers)
        self._surroundings: dict[SourceFile, Surroundings] = {}
        # Least recently used first. None marks a module that cannot be loaded.
        self._modules: dict[str, LoadedModule | None] = {}
        self._digests: dict[str, str] = {}
        self._top_levels: dict[str, Outline] = {}
        self._defined: dict[str, set[str]] = {}  # by the digest of a text
        self._unstored: set[str] = set()  # lowered here, and not imported yet
        self._added_text = 0  # since modules were last dropped

    @property
    def consulted(self) -> set[str]:
        """The paths of the modules imported since `begin_file`."""
        return {path for path in self.lookups.values() if path}

    def root_of(self, path: str) -> str | None:
        return self._resolver.root(os.path.dirname(path))

    def around(self, source: SourceFile) -> Surroundings:
        """What the check of `source` may ask about other files, and has since `begin_file`."""
        if source not in self._surroundings:
            self._surroundings[source] = Surroundings(source.path, lambda: self._indexes.of(source))
        return self._surroundings[source]

    @property
    def asked(self) -> list[Surroundings]:
        """The surroundings that have answered a question since `begin_file`."""
        return [around for around in self._surroundings.values() if around.answers]

    def callers(self, sources: list[SourceFile]) -> Callers:
        """The other files whose entries may run code of these."""
        found = Callers([], [])
        for index, paths in self._indexes.covering(sources):
            for known, more in zip(found, callers_of(index, paths), strict=True):
                known += more
        return found

    @contextmanager
    def replacing(self, source: SourceFile) -> Iterator[None]:
        """Meanwhile, `source` stands in for its file."""
        real_path = os.path.realpath(source.path)
        before, self._buffers[real_path] = self._buffers.get(real_path), source.stored.text
        is_changed = before != source.stored.text
        if is_changed:
            self.forget(source.path)
        try:
            yield
        finally:
            del self._buffers[real_path]
            if before is not None:
                self._buffers[real_path] = before
            if is_changed:
                self.forget(source.path)

    def load(self, source: SourceFile) -> LoadedModule:
        """Make `source` the module at its path. Raises SourceError if it cannot be parsed."""
        module = self._modules.pop(source.path, None)
        if module is None or module.source.text != source.text:
            if self._digests.get(source.path) != (version := digest(source.text)):
                self._top_levels.pop(source.path, None)
            self._digests[source.path] = version
            self._added_text += len(source.text)
            with collection_paused(), reads.recording():
                module = LoadedModule(source, self._lowered(source))
        elif module.source != source:
            module = LoadedModule(source, module.ir)
        self._modules[source.path] = module
        return module

    def import_module(
        self, importer: LoadedModule, name: str, level: int = 0
    ) -> LoadedModule | None:
        """The module that `from {"." * level}{name} import ...` reads, if it is the project's."""
        return self._loaded(self.find_module(importer.source.path, name, level))

    def find_module(self, importer: str, name: str, level: int) -> str | None:
        """The file of such a module, which from now on counts as imported."""
        if not level:
            wanted = name.partition(".")[0]
            package = self.libraries.package_of(importer) if self.libraries else ""
            # torch is never the project's. To a library, every other is outside too.
            if wanted == "torch" or (package not in ("", wanted) and is_in_site_folder(importer)):
                return None
        return self._look_up((importer, name, level))

    def seems_to_define(self, path: str) -> set[str]:
        """By a search of the text: the classes and functions at a file's top level."""
        if (version := self.digest_of(path)) not in self._defined:
            source = self._source_at(path)
            self._defined[version] = definitions_in(source.text) if source else set()
        return self._defined[version]

    def top_level(self, path: str) -> Outline:
        """What a file offers to its importers. This costs far less than loading it."""
        if path not in self._top_levels:
            source = self._source_at(path)
            self._digests.setdefault(path, digest(source.text) if source else UNREADABLE)
            outline = self._outlines.of(source) if source else Outline()
            self._top_levels[path] = outline.for_importers()
        return self._top_levels[path]

    @contextmanager
    def reading_libraries(self, sites: tuple[str, ...]) -> Iterator[None]:
        """Meanwhile, `installed` finds what the packages in these folders define."""
        from torchlint.project.libraries import Libraries

        if sites and sites not in self._libraries:
            self._libraries[sites] = Libraries(sites, self._resolver.resolve, self._outlines)
        self.libraries = self._libraries.get(sites)
        try:
            yield
        finally:
            self.libraries = None

    def installed(self, name: str, is_given_tensors: bool) -> "Definition | None":
        """Where a library defines a layer, or a function that may matter to a gradient."""
        if self.libraries is None:
            self.lookups["", name, UNSEEN_WITH_TENSORS if is_given_tensors else UNSEEN] = None
            return None
        target, lookups = self.libraries.find(name, is_given_tensors)
        self.lookups.update((lookup, self._resolver.resolve(lookup)) for lookup in lookups)
        reads.note(filter(None, map(self.lookups.get, lookups)))
        return target

    def library_of(self, module: LoadedModule) -> str:
        """The installed package that holds a module, while libraries are being read."""
        return self.libraries.package_of(module.source.path) if self.libraries else ""

    def met_a_library(self) -> bool:
        """Whether the libraries that are being read explain a name that was met without them."""
        unseen = [(name, level) for _, name, level in self.lookups if LISTING < level < 0]
        return self.libraries is not None and any(
            self.installed(name, level == UNSEEN_WITH_TENSORS) for name, level in unseen
        )

    def module_at(self, path: str) -> LoadedModule | None:
        """A file that the index names, which from now on counts as imported."""
        return self._loaded(self._look_up((path, "", 0)))

    def matching(self, pattern: str) -> list[str]:
        """The files that match a glob. From now on the findings depend on which do."""
        self.lookups[pattern, "", LISTING] = None
        return self._resolver.matching(pattern)

    def text_at(self, path: str) -> str:
        """A configuration file, which from now on counts as imported. Empty if it is unreadable."""
        self.lookups[path, "", 0] = path
        reads.note([path])
        source = self.read_source(path)
        self._digests[path] = digest(source.text) if source else UNREADABLE
        return source.text if source else ""

    def _source_at(self, path: str) -> SourceFile | None:
        module = self._modules.get(path)
        return module.source if module else self.read_source(path)

    def _look_up(self, lookup: Lookup) -> str | None:
        path = self.lookups[lookup] = self._resolver.resolve(lookup)
        return path

    def _loaded(self, path: str | None) -> LoadedModule | None:
        if path is None:
            return None
        module = self._modules.pop(path) if path in self._modules else self._read(path)
        self._modules[path] = module
        if module and path in self._unstored:
            self._share(module)
        return module

    def submodule(self, package: LoadedModule, name: str) -> LoadedModule | None:
        if os.path.basename(package.source.path) != "__init__.py":
            return None
        return self.import_module(package, name, 1)

    def outcome(self, lookups: Iterable[Lookup], versions: Mapping[str, str] = {}) -> str:
        """A digest of where the imports lead and of the text there. They count as looked up.

        `versions` has digests that stand in for those of some files.
        """
        found = {lookup: self._resolver.resolve(lookup) for lookup in lookups}
        self.lookups.update(found)
        texts = [p + (versions.get(p) or self.digest_of(p)) if p else "" for p in found.values()]
        listings = [self._resolver.matching(glob) for glob, _, level in found if level == LISTING]
        return digest("\0".join(texts) + repr(listings))

    def excerpts(self, parts: reads.Reads) -> Iterator[Excerpt]:
        """One for each module imported since `begin_file` that was not read as a whole."""
        for path in sorted(self.consulted - parts):
            module = self._modules.get(path)
            if module and module.ir.end not in parts and not is_in_site_folder(path):
                functions = module.bodies.among(parts)
                yield Excerpt(
                    path, self._digests[path], functions, module.bodies.digest_with(functions)
                )

    def still_has(self, excerpt: Excerpt) -> bool:
        module = self.module_at(excerpt.path)
        return module is not None and module.bodies.digest_with(excerpt.functions) == excerpt.digest

    def begin_file(self) -> None:
        """Start on another file. Only here are modules dropped to bound memory."""
        self.lookups, self._surroundings = {}, {}
        if self._added_text < RETAINED_TEXT // 8:
            return
        retained = self._added_text = 0
        for path, module in reversed(list(self._modules.items())):
            retained += len(module.source.text) if module else 0
            if retained > RETAINED_TEXT:
                del self._modules[path]
        if retained > RETAINED_TEXT:
            reads.clear_memos()

    def forget(self, path: str) -> None:
        """Read `path` from disk the next time that it is imported."""
        self._modules.pop(path, None)
        self._digests.pop(path, None)
        self._top_levels.pop(path, None)

    def forget_index(self) -> None:
        """Look at the files on disk again when the next question is asked."""
        self._indexes.forget()
        self._libraries.clear()

    def release(self, path: str) -> None:
        """Drop a module unless it has been imported. A small heap is a quick one."""
        if path in self._unstored:
            self._modules.pop(path, None)

    def _lowered(self, source: SourceFile) -> "Module":
        if self._store is None:
            return self._lower(source)
        from torchlint.ir import serialization

        if stored := self._store.read(*self._entry(source.path), serialization.load):
            self._unstored.discard(source.path)
            return stored
        self._unstored.add(source.path)
        return self._lower(source)

    def _share(self, module: LoadedModule) -> None:
        """Store a module for other workers and later runs. Only its importers will ask for it."""
        from torchlint.ir import serialization

        self._unstored.remove(module.source.path)
        if self._store:
            with reads.recording():
                dump = partial(serialization.dump, module.ir)
                self._store.write(*self._entry(module.source.path), dump)

    def _entry(self, path: str) -> tuple[str, str]:
        return f"module {path}", f"{self._digests[path]} {self.limits}"

    def _lower(self, source: SourceFile) -> "Module":
        from torchlint.ir.lowering import lower

        return lower(parse(source, self.limits), source.text)

    def digest_of(self, path: str) -> str:
        if path not in self._digests:
            source = self.read_source(path)
            self._digests[path] = digest(source.text) if source else UNREADABLE
        return self._digests[path]

    def read_source(self, path: str) -> SourceFile | None:
        """The file's unsaved text if there is one, and None if it cannot be read."""
        text = self._buffers.get(os.path.realpath(path)) if self._buffers else None
        if text is not None and not path.endswith(NOTEBOOK_SUFFIX):
            return read_script(path, text) if len(text) <= self.limits.max_file_size else None
        if not os.path.exists(path):
            return SourceFile(path, "")  # a bare folder
        try:
            return read_source(path, self.limits)
        except SourceError:
            return None

    def _read(self, path: str) -> LoadedModule | None:
        """A fault is reported when that file is checked. To its importers it is unknown."""
        try:
            if source := self.read_source(path):
                return self.load(source)
            self._digests[path] = UNREADABLE
        except SourceError:
            pass
        except Exception:
            self._digests[path] = FAILED
        return None
