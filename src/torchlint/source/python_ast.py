"""Python's own parser, which is quicker than LibCST's where no position has to be exact."""

import ast
import warnings


def parse_ast(text: str) -> ast.Module | None:
    """A text's tree, or None unless the running Python accepts it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
