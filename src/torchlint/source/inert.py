"""Telling, without LibCST, that no rule can find anything in a file.

Lacking the word "torch" is not enough. Any class may extend an imported model, any function may
be handed a tensor, and any import from outside the standard library may re-export a part of torch.
"""

import ast
import re
import sys

from torchlint.core.limits import Limits
from torchlint.source.depth import estimate_depth
from torchlint.source.file import SourceFile
from torchlint.source.python_ast import parse_ast

# Spares most files Python's parser. A match inside a string only costs the file its skip.
DEFINITION = re.compile(r"\n[ \t]*(?:def|class) ")
CONSTANT_PARTS = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.UnaryOp, ast.BinOp),
    *(ast.Load, ast.unaryop, ast.operator),
)


def is_inert(source: SourceFile, limits: Limits) -> bool:
    """Whether the file is valid and holds only constants and imports of the standard library."""
    # The estimate is never under a third of the depth, so a file that is too deep is not skipped.
    if DEFINITION.search(source.text) or 3 * estimate_depth(source.text) > limits.max_depth:
        return False
    tree = parse_ast(source.text)
    return tree is not None and all(map(_is_inert_statement, tree.body))


def _is_inert_statement(node: ast.stmt) -> bool:
    match node:
        case ast.Import(names=names):
            return all(_is_standard(alias.name) for alias in names)
        case ast.ImportFrom(module=str(module), level=0):
            return _is_standard(module)
        case ast.Assign(targets=[ast.Name()], value=value) | ast.Expr(value=value):
            return all(isinstance(part, CONSTANT_PARTS) for part in ast.walk(value))
    return False


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
