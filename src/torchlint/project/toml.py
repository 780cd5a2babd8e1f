"""TOML on every supported Python."""

import re
import sys
from typing import Any

from torchlint.source.invisible import INVISIBLE, describe

# Only from Python 3.14 on has the error these as attributes.
POSITION = re.compile(r"\(at line (\d+), column (\d+)\)")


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
    except ValueError as error:
        if not (position := POSITION.search(str(error))):
            raise
        line = text.split("\n")[int(position[1]) - 1]
        if not (stray := INVISIBLE.match(line, int(position[2]) - 1)):
            raise
        raise ValueError(f"{describe(stray[0])} {position[0]}") from error


def lookup(table: object, *keys: str) -> object:
    """`table[key][key]...`, or None if anything on the way is missing or not a table."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
