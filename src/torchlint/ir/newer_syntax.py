"""Python's own kind of tree for a file whose syntax only LibCST knows, made from the IR.

The tree is for searching. Definitions, imports, calls, stores and names keep their form, and any
other node becomes a tuple of its parts.
"""

import ast
from collections.abc import Iterable
from typing import Any

from torchlint.core.limits import Limits
from torchlint.ir import nodes
from torchlint.ir.nodes import Node
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile
from torchlint.source.parsing import parse

LOAD, STORE = ast.Load(), ast.Store()


def parse_newer_syntax(source: SourceFile) -> ast.Module | None:
    """A file's tree, or None if no Python accepts the text."""
    from torchlint.ir.lowering import lower

    try:
        module = lower(parse(source, Limits()), source.text)
    except SourceError:
        return None
    return ast.Module(_Converter(source).each(module.body), [])


class _Converter:
    def __init__(self, source: SourceFile) -> None:
        self._source = source

    def each(self, parts: Iterable[Node | None], context: ast.expr_context = LOAD) -> list[Any]:
        return [self.one(part, context) for part in parts]

    def one(self, node: Node | None, context: ast.expr_context = LOAD) -> Any:
        if node is None:
            return None
        converted = self._converted(node, context)
        converted.lineno = self._source.position(node.start)[0]
        return converted

    def _converted(self, node: Node, context: ast.expr_context) -> Any:
        one, each = self.one, self.each
        match node:
            case nodes.Name():
                return ast.Name(node.name, context)
            case nodes.Literal():
                return ast.Constant(node.value)
            case nodes.Attribute():
                return ast.Attribute(one(node.value), node.name, context)
            case nodes.Subscript():
                return ast.Subscript(one(node.value), one(node.index), context)
            case nodes.Call():
                positional = [given.value for given in node.arguments if not given.keyword]
                named = [given for given in node.arguments if given.keyword]
                return ast.Call(one(node.function), each(positional), each(named))
            case nodes.Argument():
                name = None if node.keyword.startswith("*") else node.keyword
                return ast.keyword(name, one(node.value))
            case nodes.Compare():
                return ast.Compare(one(node.left), [], [one(node.right)])
            case nodes.Conditional():
                return ast.IfExp(one(node.test), one(node.then), one(node.otherwise))
            case nodes.DictDisplay():
                return ast.Dict(each(node.keys), each(node.values))
            case nodes.Assign(annotation=None):
                return ast.Assign(each(node.targets, STORE), one(node.value))
            case nodes.Assign(targets=[target]):
                return ast.AnnAssign(one(target, STORE), one(node.annotation), one(node.value), 1)
            case nodes.AugAssign():
                return ast.AugAssign(one(node.target, STORE), ast.Add(), one(node.value))
            case nodes.Import(member=""):
                return ast.Import([ast.alias(node.module, node.name if node.aliased else None)])
            case nodes.Import():
                alias = ast.alias(node.member, node.name if node.aliased else None)
                return ast.ImportFrom(node.module, [alias], node.level)
            case nodes.Class():
                body, decorators = each(node.body), each(node.decorators)
                return ast.ClassDef(node.name, each(node.bases), [], body, decorators)
            case nodes.Function(name="<lambda>"):
                return ast.Lambda(self._parameters(node), one(node.body[0]))
            case nodes.Function():
                body, decorators = each(node.body), each(node.decorators)
                return ast.FunctionDef(node.name, self._parameters(node), body, decorators, None)
        stored = getattr(node, "target", None)
        parts = [one(part, STORE if part is stored else context) for part in nodes.children(node)]
        return ast.Tuple(parts, context)

    def _parameters(self, function: nodes.Function) -> ast.arguments:
        names = [ast.arg(each.name, self.one(each.annotation)) for each in function.parameters]
        defaults = self.each(each.default for each in function.parameters if each.default)
        return ast.arguments([], names, None, [], [], None, defaults)
