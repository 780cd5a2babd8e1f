"""What a rule is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torchlint.core.diagnostics import Fact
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
    # The code works as it is. Otherwise it is a fault, which is an error if a program meets it.
    is_advice: bool = False
    # Regular expressions for the errors that the bug shows up as.
    errors: tuple[str, ...] = ()
    # The codes whose reports it takes the place of, where both would be at the same spot.
    replaces: tuple[str, ...] = ()
    # The facts that its findings in other entries go by. Several rules may share the function.
    records: "Callable[[Context], Iterable[Fact]] | None" = None

    @property
    def summary(self) -> str:
        return self.page.strip().partition("\n")[0]


def rule(
    code: str,
    name: str,
    page: str | None,
    *,
    fix: Literal["safe", "unsafe", "none"] = "none",
    default: bool = True,
    is_advice: bool = False,
    errors: tuple[str, ...] = (),
    replaces: tuple[str, ...] = (),
    records: "Callable[[Context], Iterable[Fact]] | None" = None,
) -> "Callable[[Callable[[Context], Iterable[Finding]]], Rule]":
    """Turn a query into a rule. `page` is the docstring of its file."""
    return lambda check: Rule(
        code, name, page or "", check, fix, default, is_advice, errors, replaces, records
    )
