"""Findings that are only counted, such as those about replicas in a project that makes none."""

from torchlint.core.diagnostics import Diagnostic, HeldBack


def shown(found: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(diagnostic for diagnostic in found if not isinstance(diagnostic, HeldBack))
