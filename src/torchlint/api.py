"""The Python API. Its public names are those that `torchlint` exports."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from torchlint.core.diagnostics import Diagnostic, Fix, Location, Related
from torchlint.core.settings import ConfigurationError
from torchlint.engine.checker import Checker
from torchlint.engine.configuration import Configurations
from torchlint.engine.discovery import absolute, discover
from torchlint.engine.options import parse_options
from torchlint.engine.reports import Report, Target
from torchlint.engine.run import check_files, fix_files
from torchlint.engine.texts import as_bytes, as_text

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "ConfigurationError",
    "Diagnostic",
    "Fix",
    "FixedPaths",
    "FixedSource",
    "Location",
    "Related",
    "check_paths",
    "check_source",
    "fix_paths",
    "fix_source",
]

StrPath = str | os.PathLike[str]
UNNAMED = "<string>"

# A check raises the process's recursion limit and then restores it, so two must not overlap.
_ONE_AT_A_TIME = threading.Lock()


class Overrides(TypedDict, total=False):
    """The command's options that bear on the result. None means not given."""

    config: StrPath | None
    select: Sequence[str] | None
    extend_select: Sequence[str] | None
    ignore: Sequence[str] | None
    exclude: Sequence[str] | None
    target_torch: str | None
    python: StrPath | None
    unsafe_fixes: bool | None


@dataclass(frozen=True, slots=True)
class FixedSource:
    source: str
    # What is left, placed in the fixed source.
    diagnostics: list[Diagnostic]


@dataclass(frozen=True, slots=True)
class FixedPaths:
    # The absolute paths of the files that were written.
    changed: list[str]
    diagnostics: list[Diagnostic]


def check_source(
    source: str, *, path: StrPath = UNNAMED, **options: Unpack[Overrides]
) -> list[Diagnostic]:
    """The findings in `source`, with the settings and imports of a file at `path`."""
    return list(_check_text(source, path, options, fix=False).diagnostics)


def fix_source(
    source: str, *, path: StrPath = UNNAMED, **options: Unpack[Overrides]
) -> FixedSource:
    """`source` with its fixes made, and the findings that are left. Nothing is written."""
    report = _check_text(source, path, options, fix=True)
    fixed = as_text(report.change.after, source) if report.change else source
    return FixedSource(fixed, list(report.diagnostics))


def check_paths(
    paths: StrPath | Iterable[StrPath], **options: Unpack[Overrides]
) -> list[Diagnostic]:
    """The findings in files and folders, sorted by path and position."""
    with _ONE_AT_A_TIME:
        return _diagnostics(check_files(_targets(paths, options)))


def fix_paths(paths: StrPath | Iterable[StrPath], **options: Unpack[Overrides]) -> FixedPaths:
    """Fix files and folders in place, as `torchlint --fix` does."""
    with _ONE_AT_A_TIME:
        reports = fix_files(_targets(paths, options))
    changed = [report.target.path for report in reports if report.change]
    return FixedPaths(changed, _diagnostics(reports))


def _check_text(source: str, name: StrPath, options: Overrides, fix: bool) -> Report:
    if not isinstance(source, str):
        raise TypeError(f"source must be str, not {type(source).__name__}")
    path = absolute(os.fspath(name))
    target = Target(path, _configurations(options).settings(path), as_bytes(source))
    with _ONE_AT_A_TIME:
        return Checker().check(target, fix)


def _targets(paths: StrPath | Iterable[StrPath], options: Overrides) -> list[Target]:
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    return discover([os.fspath(name) for name in names], _configurations(options))


def _configurations(options: Overrides) -> Configurations:
    if unknown := options.keys() - Overrides.__annotations__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    table: Mapping[str, object] = {
        name.replace("_", "-"): value
        for name, value in options.items()
        if value is not None and name != "config"
    }
    file = options.get("config")
    return Configurations(parse_options(table, ""), None if file is None else os.fspath(file))


def _diagnostics(reports: Iterable[Report]) -> list[Diagnostic]:
    return [diagnostic for report in reports for diagnostic in report.diagnostics]
