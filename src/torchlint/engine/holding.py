"""Findings that are only counted, because their rule takes them for moot in this project."""

from dataclasses import replace

from torchlint.core.diagnostics import Diagnostic, HeldBack
from torchlint.core.settings import Settings
from torchlint.engine.selection import is_asked_for


def settled(found: Diagnostic, settings: Settings) -> Diagnostic:
    """A finding that is held back is shown if the user asks for it, and otherwise has no fix."""
    if type(found) is not HeldBack or found.hold is None:
        return found
    is_wanted = settings.show_held_back or found.hold.subject in settings.proven_subjects
    if is_wanted or is_asked_for(found.code, found.hold, settings.selectors):
        return Diagnostic(found.code, found.message, found.location, found.related, found.fix)
    return replace(found, fix=None)


def shown(found: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(diagnostic for diagnostic in found if not isinstance(diagnostic, HeldBack))
