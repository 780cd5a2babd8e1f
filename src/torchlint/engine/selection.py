"""Which rules a list of selectors means. A selector is a code, a prefix of codes, or ALL."""

from collections.abc import Iterable, Sequence

from torchlint.core.diagnostics import Hold
from torchlint.core.settings import Options
from torchlint.rules.codes import defaults

ALL = "ALL"
UNCHECKED_FILES = "TL00"
UNUSED_NOQA = "TL090"
CUT_OFF = "TL091"


def valid_selectors() -> list[str]:
    prefixes = {code[:length] for code in defaults() for length in range(2, len(code) + 1)}
    return [ALL, *sorted(prefixes)]


def matching(selectors: Iterable[str]) -> set[str]:
    return {code for selector in selectors for code in defaults() if _names(selector, code)}


def selected_codes(layers: Sequence[Options]) -> frozenset[str]:
    """A later layer overrules an earlier. In one, the longer selector wins, and then `ignore`."""
    enabled = {code for code, is_default in defaults().items() if is_default}
    for layer in layers:
        if layer.select is not None:
            # A file that was not checked must not pass for clean because of a narrow selection.
            enabled &= matching([UNCHECKED_FILES])
        choices = [(selector, True) for selector in (*(layer.select or ()), *layer.extend_select)]
        choices += [(selector, False) for selector in layer.ignore]
        for selector, wanted in sorted(choices, key=lambda choice: _specificity(choice[0])):
            for code in matching([selector]):
                if not wanted:
                    enabled.discard(code)
                elif defaults()[code] or selector in (ALL, code):
                    enabled.add(code)
    return frozenset(enabled)


def named_selectors(layers: Sequence[Options]) -> tuple[str, ...]:
    """The selectors by which the user has asked for rules."""
    named: set[str] = set()
    for layer in layers:
        named = {*(named if layer.select is None else layer.select), *layer.extend_select}
    return tuple(sorted(named))


def is_asked_for(code: str, hold: Hold, selectors: Sequence[str]) -> bool:
    """Whether a selection shows a finding that would be held back."""
    if hold.shown_by == "prefix":
        return any(_names(selector, code) for selector in selectors)
    return hold.shown_by == "code" and (ALL in selectors or code in selectors)


def _names(selector: str, code: str) -> bool:
    return selector == ALL or code.startswith(selector)


def _specificity(selector: str) -> int:
    return 0 if selector == ALL else len(selector)
