"""The statements that Python's parser can make out in a text that is not a program."""

import ast
from collections.abc import Iterator

from torchlint.source.file import LINE_END
from torchlint.source.magics import statement_end
from torchlint.source.python_ast import parse_ast

# What stands before the Python in `elif x:`, `print x` and `%timeit -n 3 -r 1 x`.
MOST_LEADING_WORDS = 5


def recover_statements(text: str) -> Iterator[ast.Module | str]:
    """A tree for each statement, with its lines as in the text, or a line that is not Python."""
    start = lines_above = 0
    while start < len(text):
        end, _ = statement_end(text, start)
        statement = text[start:end]
        if tree := _parse_alone(statement):
            yield ast.increment_lineno(tree, lines_above)
        else:
            # A bracket that is never closed has taken in all the lines after it.
            for above, line in enumerate(LINE_END.split(statement), lines_above):
                tree = _parse_alone(line)
                yield ast.increment_lineno(tree, above) if tree else line
        start, lines_above = end, lines_above + len(LINE_END.findall(statement))


def _parse_alone(statement: str) -> ast.Module | None:
    code = statement.strip().removeprefix("@")
    # The first line of a block needs a body, which may follow a comment.
    if tree := parse_ast(code) or parse_ast(f"{code}\n pass"):
        return tree
    for _ in range(MOST_LEADING_WORDS):
        code = code.partition(" ")[2].lstrip()
        if code and (tree := parse_ast(code) or parse_ast(f"if {code}\n pass")):
            return tree if tree.body else None
    return None
