"""Checking what the user wrote, in a configuration table or in a front end's own terms."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torchlint.core.environment import Version
from torchlint.core.limits import HIGHEST_MAX_DEPTH
from torchlint.core.settings import ConfigurationError, Options
from torchlint.engine.selection import valid_selectors
from torchlint.project.patterns import is_valid_pattern

VERSION = re.compile(r"(\d{1,3})(?:\.(\d{1,3})(?:\.\d+)?)?(?:\+\w+)?")


def parse_options(table: Mapping[str, object], origin: str = "--") -> Options:
    """Options from values under their setting's name. An error puts `origin` before the name."""
    values = {}
    for key, value in table.items():
        try:
            if key not in PARSERS:
                raise ValueError(f"unknown setting; did you mean `{nearest(key, PARSERS)}`?")
            values[key.replace("-", "_")] = PARSERS[key](value)
        except ValueError as error:
            raise ConfigurationError(f"{origin}{key}: {error}") from error
    return Options(**values)


def nearest(word: str, choices: Iterable[str]) -> str:
    from difflib import SequenceMatcher

    def likeness(choice: str) -> tuple[float, bool]:
        ratio = SequenceMatcher(None, word.lower(), choice.lower()).ratio()
        return ratio, word[:3].lower() == choice[:3].lower()

    return max(choices, key=likeness)


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"expected a list of strings, not {value!r}")
    return tuple(value)


def _selectors(value: object) -> tuple[str, ...]:
    valid = valid_selectors()
    for selector in _strings(value):
        if selector not in valid:
            # For a mistyped code, a code is a better guess than one of its prefixes.
            alike = [choice for choice in valid if len(choice) == len(selector)] or valid
            guess = nearest(selector, alike)
            raise ValueError(f"unknown rule code `{selector}`; did you mean `{guess}`?")
    return _strings(value)


def _patterns(value: object) -> tuple[str, ...]:
    for pattern in _strings(value):
        if not is_valid_pattern(pattern):
            raise ValueError(f"`{pattern}` is not a valid pattern")
    # In .gitignore syntax, "here" is a leading slash.
    return tuple(re.sub(r"^\./", "/", pattern) for pattern in _strings(value))


def _per_file_ignores(value: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a table of patterns and lists of codes, not {value!r}")
    return tuple(zip(_patterns(list(value)), map(_selectors, value.values()), strict=True))


def _version(value: object) -> Version:
    if not isinstance(value, str):
        # As numbers, 1.10 and 1.1 are the same.
        raise ValueError(f'expected a version in quotes, such as "1.10", not {value!r}')
    if not (match := VERSION.fullmatch(value)):
        raise ValueError(f"expected a version such as 1.8 or 2.4, not {value!r}")
    return int(match[1]), int(match[2] or 0)


def _path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError(f"expected a path, not {value!r}")
    return os.path.expanduser(value)


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {value!r}")
    return value


def _positive(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"expected a positive whole number, not {value!r}")
    return value


def _depth(value: object) -> int:
    if (depth := _positive(value)) > HIGHEST_MAX_DEPTH:
        raise ValueError(f"expected at most {HIGHEST_MAX_DEPTH}, not {depth}")
    return depth


PARSERS: dict[str, Callable[[object], Any]] = {
    "select": _selectors,
    "extend-select": _selectors,
    "ignore": _selectors,
    "exclude": _patterns,
    "per-file-ignores": _per_file_ignores,
    "target-torch": _version,
    "python": _path,
    "unsafe-fixes": _boolean,
    "show-held-back": _boolean,
    "max-file-size": _positive,
    "max-depth": _depth,
}
