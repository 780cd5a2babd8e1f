"""TOML on every supported Python."""

import sys
from typing import Any


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError if the text is malformed."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def lookup(table: object, *keys: str) -> object:
    """`table[key][key]...`, or None if anything on the way is missing or not a table."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
