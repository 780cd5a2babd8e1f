"""Finding tokens by regular expression, with each f-string whole though it reuses its quotes."""

import re
from collections.abc import Iterator

from torchlint.source.lexical import COMMENT

TEMPLATE_PREFIX = re.compile(r"(?<!\w)(?:r?[ft]|[ft]r)\Z", re.IGNORECASE)
QUOTE = re.compile("\"\"\"|'''|\"|'")
IN_TEXT = re.compile(r"\\(?:\r\n|[^{}])|[{}\"'\r\n]")
IN_FIELD = re.compile(rf"{COMMENT}|[()\[\]{{}}:\"']")


def tokens(pattern: re.Pattern[str], text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The spans of `pattern`'s matches. It must match strings and comments, so as to skip them."""
    while token := pattern.search(text, start, end):
        start = token.end()
        if token[0][0] in "\"'" and "{" in token[0] and _is_template(text, token.start()):
            start = _template_end(text, token.start(), end)
        yield token.start(), start


def _is_template(text: str, quote: int) -> bool:
    return TEMPLATE_PREFIX.search(text, max(quote - 2, 0), quote) is not None


def _template_end(text: str, offset: int, end: int) -> int:
    # What is open: a bracket, ":" for a format, or a string's quote, with an "f" if it has fields.
    stack = ["{"]
    while found := (IN_FIELD if stack[-1] in "([{" else IN_TEXT).search(text, offset, end):
        mark, start, offset, inner = found[0], found.start(), found.end(), stack[-1]
        if inner in "([{":
            if quote := QUOTE.match(text, start, end):
                stack.append(quote[0] + "f" * _is_template(text, start))
                offset = quote.end()
            elif mark in "([{":
                stack.append(mark)
            elif mark in ")]}":
                stack.pop()
            elif mark == ":" and stack[-2] not in "([{" and inner == "{":
                stack[-1] = mark
        elif inner == ":":
            if mark == "{":
                stack.append(mark)
            elif mark == "}":
                stack.pop()
        elif text.startswith(closing := inner.removesuffix("f"), start):
            stack.pop()
            offset = start + len(closing)
        elif mark in "\r\n" and len(closing) == 1:
            return start
        elif mark == "{" and inner.endswith("f"):
            if text.startswith("{", offset):
                offset += 1
            else:
                stack.append(mark)
        if len(stack) == 1:
            return offset
    return end
