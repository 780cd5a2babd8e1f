"""What the user asks for, and what that comes to for one file."""

from dataclasses import dataclass, field

from torchlint.core.environment import Version
from torchlint.core.limits import Limits


class ConfigurationError(Exception):
    """An option or a setting is wrong, so nothing is checked."""


@dataclass(frozen=True, slots=True)
class Options:
    """One layer of choices: a configuration table, or a front end's. None means not given."""

    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # Pairs of a path pattern and the selectors to ignore there.
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    target_torch: Version | None = None
    unsafe_fixes: bool | None = None
    show_held_back: bool = False
    max_file_size: int | None = None
    max_depth: int | None = None
    python: str | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    """All that checking one file depends on, apart from the files themselves."""

    codes: frozenset[str]
    target_torch: Version | None = None
    unsafe_fixes: bool = False
    limits: Limits = field(default_factory=Limits)
    show_held_back: bool = False
    # A log can prove that the subject of a hold matters, and that a silenced finding is real.
    proven_subjects: tuple[str, ...] = ()
    ignore_noqa: bool = False
    selectors: tuple[str, ...] = ()  # by which the user has asked for rules
    # The interpreter or the environment whose libraries are read, if the user names one.
    python: str | None = None
