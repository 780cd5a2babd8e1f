"""What goes into checking one file, and what comes out: plain data that can cross processes."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b

from torchlint.core.diagnostics import Diagnostic, Hold
from torchlint.core.settings import Settings
from torchlint.source.file import SourceFile

# Texts that stand in for other files than the checked one, by real path.
Unsaved = Mapping[str, str]
# Files that were not named, each with its findings before settings and comments apply.
Elsewhere = tuple[tuple[SourceFile, list[Diagnostic]], ...]


@dataclass(frozen=True, slots=True)
class Target:
    path: str  # absolute
    settings: Settings
    # What to check in place of the file on disk, which need not exist.
    content: bytes | None = None


@dataclass(frozen=True, slots=True)
class Change:
    before: bytes
    after: bytes
    # How many findings it cures.
    fix_count: int
    # What to report if `after` cannot be written.
    diagnostics_before: tuple[Diagnostic, ...]


@dataclass(frozen=True, slots=True)
class Report:
    target: Target
    # Sorted. If there is a change, these are what it leaves, placed in the changed text.
    diagnostics: tuple[Diagnostic, ...]
    change: Change | None = None
    # The paths of the project's modules that the findings may depend on.
    consulted: frozenset[str] = frozenset()
    # The `fingerprint` of the bytes that were checked, if they have findings.
    checked: bytes = b""
    held_back: tuple[tuple[str, Hold], ...] = ()  # the code and the hold of each such finding
    cut_offs: int = 0  # in how many places the analysis lost precision
    cured_elsewhere: int = 0  # how many findings went with the fixes of other files
    silenced: int = 0  # how many findings only a `noqa` for the whole file hides
    elsewhere: Elsewhere = ()  # where the file's entries have proved a fault


def fingerprint(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def is_applicable(diagnostic: Diagnostic, settings: Settings) -> bool:
    return diagnostic.fix is not None and (diagnostic.fix.safe or settings.unsafe_fixes)


def reading_order(diagnostic: Diagnostic) -> tuple[int, int, int, str, str]:
    location = diagnostic.location
    return location.cell or 0, location.line, location.column, diagnostic.code, diagnostic.message
