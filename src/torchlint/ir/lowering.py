"""Lower LibCST's statements to the IR, in one descent that never visits whitespace."""

from collections.abc import Sequence
from typing import Any

import libcst as cst

from torchlint.ir import nodes
from torchlint.ir.expressions import AUGMENTED, Bindings, ExpressionLowering, methods_of
from torchlint.ir.nodes import Node

# The fields that hold a pattern's parts, in source order.
_PATTERN_PARTS = ("cls", "patterns", "kwds", "elements", "key", "value", "pattern")


def lower(tree: cst.Module, text: str) -> nodes.Module:
    lowering = _Lowering(text)
    tree.visit(lowering)
    chains: dict[str, list[int]] = {}
    for chain, start in lowering.chains.values():
        if chain.partition(".")[0] in lowering.imported_variables:
            chains.setdefault(chain, []).append(start)
    return nodes.Module(0, len(text), lowering.body, list(chains), list(chains.values()))


class _Lowering(ExpressionLowering, cst.CSTVisitor):
    """A `visit_X` method adds what the statement becomes to `body`."""

    def __init__(self, text: str) -> None:
        ExpressionLowering.__init__(self, text)
        cst.CSTVisitor.__init__(self)
        self.body: list[Node] = []
        self.imported_variables: set[str] = set()

    def on_visit(self, node: cst.CSTNode) -> bool:
        """Each method does its own descent. LibCST's costs more than the parse."""
        if type(node) not in _VISITS:
            raise self.unknown(node)
        _VISITS[type(node)](self, node)
        return False

    def block(self, suite: cst.BaseSuite) -> list[Node]:
        enclosing, self.body = self.body, []
        for statement in suite.body:
            self.on_visit(statement)
        lowered, self.body = self.body, enclosing
        return lowered

    def clause(self, keyword: str, node: cst.Else | cst.Finally | None) -> list[Node]:
        if node is None:
            return []
        self.take(keyword)
        return self.block(node.body)

    def opening(self, keyword: str, asynchronous: cst.Asynchronous | None) -> int:
        if asynchronous:
            self.take("async")
        return self.take(keyword)

    def visit_SimpleStatementLine(self, node: cst.SimpleStatementLine | cst.Module) -> None:
        for statement in node.body:
            self.on_visit(statement)

    visit_Module = visit_SimpleStatementLine

    def visit_Expr(self, node: cst.Expr) -> None:
        value = self.expression(node.value)
        if type(node.value) is not cst.SimpleString and type(value) is not nodes.Literal:
            self.body.append(nodes.Discard(self.opened, self.offset, value))

    def visit_Assign(self, node: cst.Assign) -> None:
        targets = [self.target(node.targets[0].target)]
        start = self.opened
        targets += [self.target(further.target) for further in node.targets[1:]]
        value = self.expression(node.value)
        self.body.append(nodes.Assign(start, self.offset, targets, None, value))

    def visit_AnnAssign(self, node: cst.AnnAssign) -> None:
        target = self.target(node.target)
        start = self.opened
        annotation = self.expression(node.annotation.annotation)
        value = self.optional(node.value)
        self.body.append(nodes.Assign(start, self.offset, [target], annotation, value))

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        target = self.target(node.target)
        start = self.opened
        value = self.expression(node.value)
        operator = AUGMENTED[type(node.operator)]
        self.body.append(nodes.AugAssign(start, self.offset, operator, target, value))

    def visit_Return(self, node: cst.Return) -> None:
        start = self.take("return")
        value = self.optional(node.value)
        self.body.append(nodes.Return(start, self.offset, value))

    def visit_Raise(self, node: cst.Raise) -> None:
        start = self.take("raise")
        parts = [self.expression(node.exc)] if node.exc else []
        if node.cause:
            self.take("from")
            parts.append(self.expression(node.cause.item))
        self.body.append(nodes.Jump(start, self.offset, "raise", parts))

    def visit_Break(self, node: cst.Break) -> None:
        self.body.append(nodes.Jump(self.take("break"), self.offset, "break", []))

    def visit_Continue(self, node: cst.Continue) -> None:
        self.body.append(nodes.Jump(self.take("continue"), self.offset, "continue", []))

    def visit_Pass(self, node: cst.Pass) -> None:
        self.take("pass")

    def visit_Assert(self, node: cst.Assert) -> None:
        start = self.take("assert")
        test, message = self.expression(node.test), self.optional(node.msg)
        self.body.append(nodes.Assert(start, self.offset, test, message))

    def visit_Del(self, node: cst.Del) -> None:
        start = self.take("del")
        target = self.expression(node.target)
        self.body.append(nodes.Delete(start, self.offset, target))

    def visit_Global(self, node: cst.Global | cst.Nonlocal) -> None:
        self.take("global" if isinstance(node, cst.Global) else "nonlocal")
        self.bindings.outer += [self.dotted(item.name) for item in node.names]

    visit_Nonlocal = visit_Global

    def dotted(self, node: Any) -> str:
        if type(node) is cst.Attribute:
            return f"{self.dotted(node.value)}.{self.dotted(node.attr)}"
        name: str = node.value
        self.take(name)
        return name

    def imported(self, alias: cst.ImportAlias, module: str | None, level: int) -> Node:
        first: Any = alias.name
        while type(first) is cst.Attribute:
            first = first.value
        start = self.offset = self.take(first.value)
        dotted, name = self.dotted(alias.name), first.value
        if alias.asname:
            self.take("as")
            name = self.dotted(alias.asname.name)
        self.bindings.bound.add(name)
        self.imported_variables.add(name)
        module, member = (dotted, "") if module is None else (module, dotted)
        return nodes.Import(start, self.offset, name, module, level, member, bool(alias.asname))

    def visit_Import(self, node: cst.Import | cst.LazyImport) -> None:
        self.take("import")
        self.body += [self.imported(alias, None, 0) for alias in node.names]

    def visit_ImportFrom(self, node: cst.ImportFrom | cst.LazyImportFrom) -> None:
        self.take("from")
        module, level = self.dotted(node.module) if node.module else "", len(node.relative)
        self.take("import")
        if isinstance(node.names, cst.ImportStar):
            star = nodes.Import(self.take("*"), self.offset, "*", module, level, "*", False)
            self.body.append(star)
        else:
            self.body += [self.imported(alias, module, level) for alias in node.names]

    def visit_LazyImport(self, node: cst.LazyImport) -> None:
        self.take("lazy")
        self.visit_Import(node)

    def visit_LazyImportFrom(self, node: cst.LazyImportFrom) -> None:
        self.take("lazy")
        self.visit_ImportFrom(node)

    def branch(self, keyword: str, node: cst.If) -> Node:
        start = self.take(keyword)
        test, body = self.expression(node.test), self.block(node.body)
        if isinstance(node.orelse, cst.If):
            otherwise = [self.branch("elif", node.orelse)]
        else:
            otherwise = self.clause("else", node.orelse)
        return nodes.If(start, self.offset, test, body, otherwise)

    def visit_If(self, node: cst.If) -> None:
        self.body.append(self.branch("if", node))

    def visit_For(self, node: cst.For) -> None:
        start = self.opening("for", node.asynchronous)
        target = self.target(node.target)
        self.take("in")
        iterable, body = self.expression(node.iter), self.block(node.body)
        otherwise = self.clause("else", node.orelse)
        self.body.append(nodes.For(start, self.offset, target, iterable, body, otherwise))

    def visit_While(self, node: cst.While) -> None:
        start = self.take("while")
        test, body = self.expression(node.test), self.block(node.body)
        otherwise = self.clause("else", node.orelse)
        self.body.append(nodes.While(start, self.offset, test, body, otherwise))

    def alias(self, node: cst.AsName | None) -> Node | None:
        if node is None:
            return None
        self.take("as")
        return self.target(node.name)

    def visit_With(self, node: cst.With) -> None:
        start = self.opening("with", node.asynchronous)
        items = [(self.expression(item.item), self.alias(item.asname)) for item in node.items]
        body = self.block(node.body)
        for manager, target in reversed(items):
            body = [nodes.With(start, self.offset, manager, target, body)]
        self.body += body

    def handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> nodes.Handler:
        start = self.take("except")
        caught = self.optional(node.type)
        self.alias(node.name)
        body = self.block(node.body)
        return nodes.Handler(start, self.offset, caught, body)

    def visit_Try(self, node: cst.Try | cst.TryStar) -> None:
        start = self.take("try")
        body, handlers = self.block(node.body), [self.handler(item) for item in node.handlers]
        otherwise, final = self.clause("else", node.orelse), self.clause("finally", node.finalbody)
        self.body.append(nodes.Try(start, self.offset, body, handlers, otherwise, final))

    visit_TryStar = visit_Try

    def visit_Match(self, node: cst.Match) -> None:
        start = self.take("match")
        subject = nodes.Name(start, start, "<subject>")
        value = self.expression(node.subject)
        self.body.append(nodes.Assign(start, start, [subject], None, value))
        rest = self.body
        for case in node.cases:
            start = self.take("case")
            test = self.pattern(case.pattern, subject)
            if case.guard:
                self.take("if")
                test = nodes.Boolean(start, start, "and", test, self.expression(case.guard))
            branch = nodes.If(start, self.offset, test, self.block(case.body), [])
            rest.append(branch)
            rest = branch.otherwise

    def pattern(self, node: Any, subject: Node) -> Node:
        """The test that a pattern stands for. What it captures is unknown."""
        start = self.offset
        if isinstance(node, cst.BaseExpression):
            return self.expression(node)
        if isinstance(node, cst.MatchValue | cst.MatchSingleton):
            return nodes.Compare(start, start, "eq", subject, self.expression(node.value))
        if isinstance(node, cst.MatchAs) and node.pattern is None and node.name is None:
            return nodes.Literal(start, start, True)
        parts: list[Node] = []
        for field in _PATTERN_PARTS:
            found = getattr(node, field, None) or ()
            for part in found if isinstance(found, Sequence) else [found]:
                parts.append(self.pattern(part, subject))
        unknown = nodes.Opaque(start, start, "other", parts)
        name = getattr(node, "name", None) or getattr(node, "rest", None)
        if name is None:
            return unknown
        if isinstance(node, cst.MatchAs) and parts:
            self.take("as")
        return nodes.Assign(start, start, [self.target(name)], None, unknown)

    def type_parameters(self, node: cst.TypeParameters | None) -> None:
        for parameter in node.params if node else ():
            self.take(parameter.param.name.value)
            self.optional(getattr(parameter.param, "bound", None))
            self.optional(parameter.default)

    def visit_TypeAlias(self, node: cst.TypeAlias) -> None:
        self.take("type")
        self.target(node.name)
        self.type_parameters(node.type_parameters)
        self.expression(node.value)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        decorators = [self.expression(item.decorator) for item in node.decorators]
        self.opening("def", node.asynchronous)
        name = self.target(node.name)
        self.type_parameters(node.type_parameters)
        enclosing, self.bindings = self.bindings, Bindings()
        parameters = self.parameters(node.params)
        returns = self.optional(node.returns.annotation if node.returns else None)
        function = self.function(name, node.name.value, parameters, self.block(node.body))
        function.decorators, self.bindings = decorators, enclosing
        function.returns = self.chains[returns][0] if returns in self.chains else ""
        self.body.append(function)

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        decorators = [self.expression(item.decorator) for item in node.decorators]
        self.take("class")
        name = self.target(node.name)
        self.type_parameters(node.type_parameters)
        arguments = [self.argument(item) for item in (*node.bases, *node.keywords)]
        bases = [argument.value for argument in arguments if not argument.keyword]
        enclosing, self.bindings = self.bindings, Bindings()
        body = self.block(node.body)
        self.bindings = enclosing
        self.body.append(
            nodes.Class(name.start, name.end, node.name.value, decorators, bases, body)
        )


_VISITS = methods_of(_Lowering, "visit_")
