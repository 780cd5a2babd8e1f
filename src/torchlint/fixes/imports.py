"""Edits to import statements. Each gives None unless the statement has its lines to itself."""

import ast
import re
from collections import Counter
from functools import lru_cache

from torchlint.core.diagnostics import Edit
from torchlint.ir.nodes import Import
from torchlint.source.file import SourceFile
from torchlint.source.lexical import COMMENT
from torchlint.source.python_ast import parse_ast

_STATEMENT = re.compile(
    r"(?P<indent>[ \t]*)(?P<code>(?:from +(?P<module>[\w.]+) +)?import\b *"
    rf"(?P<names>\((?:[\w\s,]|{COMMENT}[\r\n])*\)|[\w., ]*[\w]))[ \t]*(?P<comment>{COMMENT})?"
    r"(?:\r\n|\r|\n|\Z)"
)
_OPENING = re.compile(r"[ \t]*(?:from|import)\b")
_COMMA_AFTER = re.compile(r"\s*,\s*(?=\w)")


def _statement(source: SourceFile, node: Import) -> re.Match[str] | None:
    text = source.text
    starts = reversed(source.line_starts[: source.position(node.start)[0]])
    start = next((start for start in starts if _OPENING.match(text, start)), 0)
    match = _STATEMENT.match(text, start)
    is_continued = text[max(0, start - 3) : start].rstrip("\r\n").endswith("\\")
    return match if match and node.end <= match.end("names") and not is_continued else None


def _is_alone(statement: re.Match[str], node: Import) -> bool:
    names = re.sub(COMMENT, "", statement["names"])
    return names.strip("(), \t\r\n") == statement.string[node.start : node.end]


def add_import(source: SourceFile, before: Import, code: str) -> Edit | None:
    if not (statement := _statement(source, before)):
        return None
    return Edit(statement.start(), statement.start(), statement["indent"] + code + source.newline)


def remove_import(source: SourceFile, node: Import) -> Edit | None:
    """The caller must know that its block has another statement."""
    statement, text = _statement(source, node), source.text
    if not statement or "#" in statement["names"]:
        return None
    if not _is_alone(statement, node):
        if comma := _COMMA_AFTER.match(text, node.end):
            return Edit(node.start, comma.end(), "")
        return Edit(text.rindex(",", 0, node.start), node.end, "")
    if statement["comment"]:
        return Edit(statement.start("code"), statement.start("comment"), "")
    return Edit(statement.start(), statement.end(), "")


def move_import(source: SourceFile, node: Import, name: str) -> list[Edit | None]:
    """Bind the same variable to another dotted name."""
    module, _, member = name.rpartition(".")
    alias = member if member == node.name and not node.aliased else f"{member} as {node.name}"
    statement = _statement(source, node)
    if statement and statement["module"] and _is_alone(statement, node):
        return [Edit(*statement.span("module"), module), Edit(node.start, node.end, alias)]
    if statement and statement["module"] == module:
        return [Edit(node.start, node.end, alias)]
    return [add_import(source, node, f"from {module} import {alias}"), remove_import(source, node)]


def is_read_exactly(source: SourceFile, variable: str, times: int) -> bool:
    """Whether the file is sure to read a variable just so many times, so that its import can go."""
    return _reads(source)[variable] == times and variable not in source.unread_names


@lru_cache(maxsize=1)
def _reads(source: SourceFile) -> Counter[str]:
    """`__all__` and annotations name variables in strings, which the IR does not keep."""
    found: Counter[str] = Counter()
    for node in ast.walk(parse_ast(source.text) or ast.Module([], [])):
        quoting = [getattr(node, "annotation", None), getattr(node, "returns", None)]
        if isinstance(node, ast.Name):
            found[node.id] += 1
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr):
            if any(getattr(part, "id", None) == "__all__" for part in ast.walk(node)):
                quoting.append(node)
        for part in (part for outer in filter(None, quoting) for part in ast.walk(outer)):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                found.update(re.findall(r"(?<![\w.])\w+", part.value))
    return found
