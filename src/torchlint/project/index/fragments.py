"""Statements picked out of a text without parsing it. Comments and strings do not count."""

import re
from collections.abc import Iterator

from torchlint.source.lexical import STRING_OR_COMMENT

_IMPORT = r"(?:from[ \t]+[\w.]+[ \t]+)?import\b[ \t]*(?:\([^()]*\)|(?:\\\r?\n|[^\r\n;])+)"
_CHAIN = r"\w+(?:\.\w+)*"
IMPORT = re.compile(rf"\n[ \t]*({_IMPORT})")
FRAGMENT = re.compile(
    rf"\b(?:(?P<import>{_IMPORT})|(?P<class>class[ \t]+\w+[ \t]*(?:\([^()]*\))?)|def[ \t]+\w+"
    rf"|(?P<name>{_CHAIN})[ \t]*(?P<next>\(|=(?!=))?)"
)
ENDINGS = {"(": "()", "=": " = ...", None: ""}


def import_statements(text: str) -> list[str]:
    """Those that start a line."""
    return IMPORT.findall("\n" + STRING_OR_COMMENT.sub("", text))


def fragments(text: str) -> Iterator[tuple[str, int]]:
    """For a text that does not parse, a statement and a line for each thing that it may do."""
    code = STRING_OR_COMMENT.sub(lambda found: "\n" * found.group().count("\n") + " ", text)
    line, offset = 1, 0
    for found in FRAGMENT.finditer(code):
        line, offset = line + code.count("\n", offset, found.start()), found.start()
        if found["name"]:
            yield found["name"] + ENDINGS[found["next"]], line
        elif found["class"]:
            yield f"{found['class']}: ...", line
        elif found["import"]:
            yield found["import"], line
