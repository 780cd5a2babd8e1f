"""What a rule is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torchlint.rules.context import Context, Finding


@dataclass(frozen=True, slots=True)
class Rule:
    code: str
    name: str
    # The rule's manual page in Markdown, whose first line is a summary.
    page: str
    # None for the TL0xx rules, which the engine reports itself.
    check: "Callable[[Context], Iterable[Finding]] | None" = None
    # The best fix that it can offer.
    fix: Literal["safe", "unsafe", "none"] = "none"
    default: bool = True

    @property
    def summary(self) -> str:
        return self.page.strip().partition("\n")[0]
