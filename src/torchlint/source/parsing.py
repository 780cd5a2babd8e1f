"""Parsing with LibCST, which is imported only when there is something to parse."""

import re
import warnings
from typing import TYPE_CHECKING

from torchlint.core.limits import PARSER_DEPTH, Limits
from torchlint.source.depth import estimate_depth, tree_depth
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile
from torchlint.source.invisible import INVISIBLE, describe
from torchlint.source.lexical import COMMENT, STRING
from torchlint.source.python_ast import parse_ast
from torchlint.source.tokens import tokens

if TYPE_CHECKING:
    import libcst

CONFLICT_MARKER = re.compile(r"^<{7} ", re.MULTILINE)
LONE_BACKSLASH = re.compile(r"^([ \t]*)\\(?=\r?$)", re.MULTILINE)
INVISIBLE_OR_TEXT = re.compile(f"{STRING}|{COMMENT}|{INVISIBLE.pattern}")
INDENT_OR_TEXT = re.compile(rf"{STRING}|{COMMENT}|(?<![^\r\n\f])[ \t]+")
PARSER_JARGON = re.compile(r"^(?:parser|tokenizer) error: | at byte range \d+\.\.\d+")


def parse(source: SourceFile, limits: Limits) -> "libcst.Module":
    """The tree of `source.text`, for lowering only. Raises SourceError if there is none.

    Deep nesting needs a deep stack: see `torchlint.engine.stack`.
    """
    estimate = estimate_depth(source.text)
    if estimate <= PARSER_DEPTH:
        tree = _parse_or_explain(source)
        if estimate <= limits.max_depth or tree_depth(tree) <= limits.max_depth:
            return tree
    raise SourceError(
        Cause.TOO_DEEP,
        f"not checked: its nesting is past the depth limit of {limits.max_depth:,}; "
        "raise `max-depth` or exclude the file",
    )


def compiles(source: SourceFile) -> bool:
    """Whether the running Python accepts the text. Nothing is executed."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source.text, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _parse_or_explain(source: SourceFile) -> "libcst.Module":
    import libcst

    try:
        return _parse_leniently(source.text)
    except libcst.ParserSyntaxError as error:
        reason = PARSER_JARGON.sub("", error.message)
        raise _explain(source, reason, error.raw_line, error.raw_column + 1) from error
    except (libcst.CSTValidationError, TypeError) as error:
        raise _explain(source, "an unsupported construct", 1, 1) from error


def _parse_leniently(text: str) -> "libcst.Module":
    """LibCST rejects some whitespace that Python takes. Spaces in its place keep every offset."""
    import libcst

    try:
        return libcst.parse_module(text)
    except libcst.ParserSyntaxError as error:
        plain = text
        if "line continuation" in error.message:
            plain = LONE_BACKSLASH.sub(r"\1 ", text)
        elif "outer block" in error.message or ("\t" in text and parse_ast(text)):
            plain = _indented_by_spaces(text)
        if plain == text:
            raise
        return _parse_leniently(plain)


def _indented_by_spaces(text: str) -> str:
    """Python takes tabs only where the blocks are the same if each counts as one space."""
    characters = list(text)
    for start, end in tokens(INDENT_OR_TEXT, text, 0, len(text)):
        if text[start] in " \t":
            characters[start:end] = " " * (end - start)
    return "".join(characters)


def _explain(source: SourceFile, reason: str, line: int, column: int) -> SourceError:
    if (offset := source.text.find("\0")) >= 0:
        return SourceError(Cause.SYNTAX, "syntax error: NUL byte", *source.position(offset))
    if marker := CONFLICT_MARKER.search(source.text):
        message = "syntax error: unresolved merge conflict"
        return SourceError(Cause.SYNTAX, message, *source.position(marker.start()))
    if stray := _invisible_in_code(source):
        message = f"syntax error: {describe(stray[0])}"
        return SourceError(Cause.SYNTAX, message, *source.position(stray.start()))
    if compiles(source):
        message = f"not checked: this is valid Python, but LibCST cannot parse it ({reason})"
    else:
        message = f"syntax error: {reason}"
    return SourceError(Cause.SYNTAX, message, min(max(line, 1), len(source.line_starts)), column)


def _invisible_in_code(source: SourceFile) -> re.Match[str] | None:
    spans = tokens(INVISIBLE_OR_TEXT, source.text, 0, len(source.text))
    return next(filter(None, (INVISIBLE.match(source.text, start) for start, _ in spans)), None)
