"""How deeply a file nests: a quick estimate from its text, and the exact figure from its tree.

A level is a block, an `elif`, a bracket, or a link in a chain of operators, attributes or calls.
"""

import re
from dataclasses import fields
from typing import TYPE_CHECKING

from torchlint.source.lexical import COMMENT, STRING

if TYPE_CHECKING:
    import libcst

MOST_INDENTS = 100  # Python's own limit
LINK = r"[-+*/%@&|^~<>.(\[{]|(?:and|await|elif|for|if|lambda|not|or|yield)\b"
LINKS = re.compile(LINK)
# Names, numbers and spaces add no level, so each match skips them on the way to its token.
TOKENS = re.compile(
    rf"(?:[ \t=:]+|(?!{LINK}|[rR]?[fFtT][rR]?['\"])\w+)*"
    rf"([rR]?[fFtT][rR]?(?:{STRING})|{STRING}|{COMMENT}|{LINK}|\\\r?\n?|[\r\n][ \t]*|.|$)"
)


def estimate_depth(text: str) -> int:
    """Usually too high, and never under a third of the tree's depth. The text may be invalid."""
    # `floor` is where a comma returns to, and `peak` the most reached inside the open bracket.
    depth = floor = peak = elifs = 0
    outer: list[tuple[int, int]] = []
    in_template = False
    for token in TOKENS.findall(text):
        first = token[:1]
        if first in "\r\n":
            in_template = False
            if not outer:
                depth = floor = min(len(token), MOST_INDENTS) + elifs
        elif first in ",;":
            depth = floor
        elif first in "([{":
            outer.append((floor, peak))
            depth = floor = peak = depth + 1
        elif first in ")]}":
            if outer:
                # Whatever is chained after the bracket goes on top of all that it held.
                depth = peak
                floor, peak = outer.pop()
        elif token in ("lambda", "for"):
            # The commas among their names do not end them.
            depth = floor = depth + 1
        elif token == "elif":
            elifs += 1
        elif first in "fFtTrR" or in_template:
            depth += 1 + len(LINKS.findall(token))
            # An f-string may reuse its own quotes, so the rest of the line may be its code too.
            in_template = in_template or token.count("{") > token.count("}")
        elif first not in "#\\":
            depth += 1
        if depth > peak:
            peak = depth
    return 2 + max([peak, *(outer_peak for _, outer_peak in outer)])  # a statement and a leaf


def tree_depth(tree: "libcst.Module") -> int:
    import libcst

    deepest = 0
    pending: list[tuple[object, int]] = [(tree, 0)]
    while pending:
        item, depth = pending.pop()
        if isinstance(item, list | tuple):
            pending.extend((child, depth) for child in item)
        elif isinstance(item, libcst.CSTNode):
            depth += isinstance(item, libcst.BaseExpression | libcst.BaseStatement | libcst.CompFor)
            # Parentheses are not nodes, but the parser recurses on each.
            depth += len(item.lpar) if isinstance(item, libcst.BaseExpression) else 0
            deepest = max(deepest, depth)
            pending.extend((getattr(item, field.name), depth) for field in fields(item))
    return deepest
