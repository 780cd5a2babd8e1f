"""The strings that a setup.py may pass as requirements. It is read, never run."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from torchlint.ir.newer_syntax import parse_newer_syntax
from torchlint.source.file import SourceFile
from torchlint.source.python_ast import parse_ast

KEYWORD = "install_requires"


def setup_strings(text: str) -> tuple[list[str], list[str]]:
    """The strings that flow into `install_requires`, and all others."""
    tree = parse_ast(text) or parse_newer_syntax(SourceFile("setup.py", text))
    if tree is None:
        return [], []
    sources = defaultdict(list)
    for node in ast.walk(tree):
        for name, value in _flows(node):
            sources[name].append(value)
    reached: set[ast.AST] = set()
    pending = sources.pop(KEYWORD, [])
    for value in pending:
        for part in ast.walk(value):
            reached.add(part)
            if isinstance(part, ast.Name):
                pending += sources.pop(part.id, ())
    required: list[str] = []
    others: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            (required if node in reached else others).append(node.value)
    return required, others


def _flows(node: ast.AST) -> Iterator[tuple[object, ast.AST]]:
    """A variable, keyword or key that this node gives something to, and what it gives."""
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((_name(target), value) for target in targets)
        case ast.AugAssign() | ast.AnnAssign() if node.value:
            yield _name(node.target), node.value
        case ast.Call(func=ast.Attribute(value=owner, attr="append" | "extend" | "insert")):
            yield from ((_name(owner), argument) for argument in node.args)
        case ast.keyword(arg=name, value=value) if name == KEYWORD:
            yield name, value
        case ast.Dict(keys=keys, values=values):
            pairs = zip(map(_name, keys), values, strict=True)
            yield from ((key, value) for key, value in pairs if key == KEYWORD)
        case ast.FunctionDef(name=name):
            yield name, node


def _name(node: ast.AST | None) -> object:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Constant(value=key) | ast.Subscript(slice=ast.Constant(value=key)):
            return key
    return None
