"""The releases that requirements allow when they are installed together."""

from collections.abc import Iterable, Sequence

from torchlint.core.environment import ANY, Span
from torchlint.knowledge.api import first_torch
from torchlint.project.requirements.declarations import Requirement


def common(spans: Iterable[Span]) -> Span | None:
    """The releases that are in every span, or None if there are none."""
    spans = list(spans)
    floor = max((span.floor for span in spans if span.floor), default=None)
    limit = min((span.limit for span in spans if span.limit), default=None)
    return None if floor and limit and limit <= floor else Span(floor, limit)


def allowed(requirements: Sequence[Requirement]) -> dict[str, list[Span]]:
    """The spans of each package: one for each installation that the requirements tell apart."""
    found = {
        package: _alternatives([found for found in requirements if found.package == package])
        for package in sorted({found.package for found in requirements})
    }
    if "torchvision" in found:
        implied = [_torch_of(span) for span in found["torchvision"]]
        found["torch"] = _narrowed(found.get("torch", [ANY]), implied)
    return found


def _alternatives(requirements: Sequence[Requirement]) -> list[Span]:
    always = [found.span for found in requirements if not found.is_conditional]
    sometimes = [found.span for found in requirements if found.is_conditional]
    if not always:
        return sometimes
    # Lines that contradict each other were meant as a choice.
    base = [span] if (span := common(always)) else always
    return base + _narrowed(sometimes, base)


def _narrowed(spans: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    """What each span shares with the others, or all of it if that is nothing."""
    shared = ([both for other in others if (both := common([span, other]))] for span in spans)
    return [part for span, parts in zip(spans, shared, strict=True) for part in parts or [span]]


def _torch_of(torchvision: Span) -> Span:
    floor, limit = torchvision
    return Span(
        first_torch(floor) if floor and floor >= (0, 4) else None,
        first_torch(limit) if limit and (0, 4) < limit < (1, 0) else None,
    )
