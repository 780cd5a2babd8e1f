"""The rules' codes, read from the text of their files.

Every run must know them, and importing the rules takes longer than all of a warm run. A test
holds this to the registry.
"""

import os
import re
from functools import cache

from torchlint.source.errors import Cause

DECLARATION = re.compile(r'ule\(\s*"(TL\d{3})"((?:[^\n]*[(,]\n)*[^\n]*)')


@cache
def defaults() -> dict[str, bool]:
    """Every code, and whether its rule is on by default."""
    found = {cause.value: True for cause in Cause}
    for folder, _, names in os.walk(os.path.dirname(__file__)):
        for name in names:
            if name.endswith(".py"):
                with open(os.path.join(folder, name), encoding="utf-8") as file:
                    for code, arguments in DECLARATION.findall(file.read()):
                        found[code] = "default=False" not in arguments
    return found
