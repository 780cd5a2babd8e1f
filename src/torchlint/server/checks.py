"""Checking one of the editor's texts, with the settings and the cache of its project."""

import gc
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import ConfigurationError, Options
from torchlint.engine.configuration import Configurations
from torchlint.engine.failures import as_diagnostic
from torchlint.engine.hosted import hosted_target, misconfigured
from torchlint.engine.texts import as_text
from torchlint.project.layout import find_root
from torchlint.project.store import CACHE_FOLDER, Store
from torchlint.server.overlay import OverlayChecker
from torchlint.source.file import SourceFile

# The entries that an edit of some lines touches, all of the file's own, those of its callers too,
# or these and then its fixes.
Extent = frozenset[int] | Literal["own", "whole", "fix"]
_FULL_COLLECTION_EVERY = 30


@dataclass(frozen=True)
class Setup:
    """What the command line says."""

    overrides: Options | None = None
    config: str | None = None
    cache_folder: str | None = None
    no_cache: bool = False


@dataclass(frozen=True)
class Outcome:
    diagnostics: tuple[Diagnostic, ...] = ()
    # Those that have been read so far, for this buffer or another.
    requirement_files: frozenset[str] = frozenset()
    # The text with its fixes made, if they were asked for and there are any.
    fixed: str | None = None


class Checks:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._checkers: dict[str | None, OverlayChecker] = {}  # by cache folder

    def check(
        self, path: str, text: str, buffers: Mapping[str, str], extent: Extent
    ) -> Outcome | None:
        """None for an edit that touches too much. `buffers` has every open text, by real path."""
        try:
            return self._check(path, text, buffers, extent)
        except ConfigurationError as error:
            return Outcome((misconfigured(path, error),))
        except Exception as error:  # the other buffers must still be checked
            return Outcome((as_diagnostic(error, SourceFile(path, text)),))

    def _check(
        self, path: str, text: str, buffers: Mapping[str, str], extent: Extent
    ) -> Outcome | None:
        configurations = Configurations(self._setup.overrides, self._setup.config)
        target = hosted_target(path, text, configurations)
        if target is None:
            return Outcome()
        folder = self._cache_folder(path)
        if folder not in self._checkers:
            self._checkers[folder] = OverlayChecker(Store(folder) if folder else None)
        checker = self._checkers[folder]
        checker.use_buffers(buffers)
        if isinstance(extent, frozenset):
            if not (touched := checker.touched(target, extent)):
                return None
            report = checker.check_alone(target, touched)
        elif extent == "own":
            report = checker.check_alone(target)
        else:
            _collect_garbage()
            report = checker.check(target, fix=extent == "fix")
        fixed = as_text(report.change.after, text) if report.change else None
        return Outcome(report.diagnostics, checker.requirement_files, fixed)

    def forget_environments(self) -> None:
        for checker in self._checkers.values():
            checker.forget_environments()

    def _cache_folder(self, path: str) -> str | None:
        """Opening a file outside any project leaves no folder behind."""
        if self._setup.no_cache:
            return None
        root = find_root(os.path.dirname(path))
        return self._setup.cache_folder or (root and os.path.join(root, CACHE_FOLDER))


def _collect_garbage() -> None:
    """Once a buffer's own findings are out, so that no edit has to wait for the pause."""
    young_collections = gc.get_count()[1]
    gc.collect(0 if young_collections < _FULL_COLLECTION_EVERY else 2)
