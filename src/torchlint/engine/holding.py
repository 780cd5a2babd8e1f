"""Findings that are only counted, such as those about replicas in a project that makes none."""

from torchlint.core.diagnostics import Diagnostic, HeldBack
from torchlint.engine.selection import ABOUT_REPLICAS
from torchlint.project.index.surroundings import Surroundings
from torchlint.project.replicas import rules_out_replicas


def hold_back(
    found: list[Diagnostic], codes: tuple[str, ...], around: Surroundings
) -> list[Diagnostic]:
    codes = tuple(code for code in codes if code in ABOUT_REPLICAS)
    if not any(diagnostic.code in codes for diagnostic in found) or not rules_out_replicas(around):
        return found
    return [HeldBack(d.code, d.message, d.location) if d.code in codes else d for d in found]


def shown(found: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(diagnostic for diagnostic in found if not isinstance(diagnostic, HeldBack))
