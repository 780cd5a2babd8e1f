"""Lower LibCST's statements to the IR, in one descent that never visits whitespace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from torchlint.ir import nodes
from torchlint.ir.expressions import OPERATORS, Bindings, ExpressionLowering, kind_of
from torchlint.ir.nodes import Node

if TYPE_CHECKING:
    import libcst as cst

# The fields that hold a pattern's parts, in source order.
_PATTERN_PARTS = ("cls", "patterns", "kwds", "elements", "key", "value", "pattern")


def lower(tree: cst.Module, text: str) -> nodes.Module:
    return nodes.Module(0, len(text), _Lowering(text).statements(tree.body))


class _Lowering(ExpressionLowering):
    """A `lower_` method for a statement returns a list of IR statements."""

    def statements(self, body: Sequence[cst.CSTNode]) -> list[Node]:
        lowered: list[Node] = []
        for statement in body:
            lowered += self.methods[type(statement).__name__](self, statement)
        return lowered

    def block(self, suite: cst.BaseSuite) -> list[Node]:
        return self.statements(suite.body)

    def clause(self, keyword: str, node: cst.Else | cst.Finally | None) -> list[Node]:
        if node is None:
            return []
        self.take(keyword)
        return self.block(node.body)

    def opening(self, keyword: str, asynchronous: cst.Asynchronous | None) -> int:
        if asynchronous:
            self.take("async")
        return self.take(keyword)

    def lower_SimpleStatementLine(self, node: cst.SimpleStatementLine) -> list[Node]:
        return self.statements(node.body)

    def lower_Expr(self, node: cst.Expr) -> list[Node]:
        value = self.expression(node.value)
        if kind_of(node.value) == "SimpleString" or type(value) is nodes.Literal:
            return []
        return [nodes.Discard(self.opened, self.offset, value)]

    def lower_Assign(self, node: cst.Assign) -> list[Node]:
        targets = [self.target(node.targets[0].target)]
        start = self.opened
        targets += [self.target(further.target) for further in node.targets[1:]]
        value = self.expression(node.value)
        return [nodes.Assign(start, self.offset, targets, None, value)]

    def lower_AnnAssign(self, node: cst.AnnAssign) -> list[Node]:
        target = self.target(node.target)
        start = self.opened
        annotation = self.expression(node.annotation.annotation)
        value = self.optional(node.value)
        return [nodes.Assign(start, self.offset, [target], annotation, value)]

    def lower_AugAssign(self, node: cst.AugAssign) -> list[Node]:
        target = self.target(node.target)
        start = self.opened
        value = self.expression(node.value)
        operator = OPERATORS[kind_of(node.operator)]
        return [nodes.AugAssign(start, self.offset, operator, target, value)]

    def lower_Return(self, node: cst.Return) -> list[Node]:
        start = self.take("return")
        value = self.optional(node.value)
        return [nodes.Return(start, self.offset, value)]

    def lower_Raise(self, node: cst.Raise) -> list[Node]:
        start = self.take("raise")
        parts = [self.expression(node.exc)] if node.exc else []
        if node.cause:
            self.take("from")
            parts.append(self.expression(node.cause.item))
        return [nodes.Jump(start, self.offset, "raise", parts)]

    def lower_Break(self, node: cst.Break) -> list[Node]:
        return [nodes.Jump(self.take("break"), self.offset, "break", [])]

    def lower_Continue(self, node: cst.Continue) -> list[Node]:
        return [nodes.Jump(self.take("continue"), self.offset, "continue", [])]

    def lower_Pass(self, node: cst.Pass) -> list[Node]:
        self.take("pass")
        return []

    def lower_Assert(self, node: cst.Assert) -> list[Node]:
        start = self.take("assert")
        test, message = self.expression(node.test), self.optional(node.msg)
        return [nodes.Assert(start, self.offset, test, message)]

    def lower_Del(self, node: cst.Del) -> list[Node]:
        start = self.take("del")
        target = self.expression(node.target)
        return [nodes.Delete(start, self.offset, target)]

    def lower_Global(self, node: cst.Global | cst.Nonlocal) -> list[Node]:
        self.take(kind_of(node).lower())
        self.bindings.outer += [self.dotted(item.name) for item in node.names]
        return []

    lower_Nonlocal = lower_Global

    def dotted(self, node: Any) -> str:
        if kind_of(node) == "Attribute":
            return f"{self.dotted(node.value)}.{self.dotted(node.attr)}"
        name: str = node.value
        self.take(name)
        return name

    def imported(self, alias: cst.ImportAlias, module: str | None, level: int) -> Node:
        first: Any = alias.name
        while kind_of(first) == "Attribute":
            first = first.value
        start = self.offset = self.take(first.value)
        dotted, name = self.dotted(alias.name), first.value
        if alias.asname:
            self.take("as")
            name = self.dotted(alias.asname.name)
        self.bindings.bound.add(name)
        module, member = (dotted, "") if module is None else (module, dotted)
        return nodes.Import(start, self.offset, name, module, level, member, bool(alias.asname))

    def lower_Import(self, node: cst.Import) -> list[Node]:
        self.take("import")
        return [self.imported(alias, None, 0) for alias in node.names]

    def lower_ImportFrom(self, node: cst.ImportFrom) -> list[Node]:
        self.take("from")
        module, level = self.dotted(node.module) if node.module else "", len(node.relative)
        self.take("import")
        if not isinstance(node.names, Sequence):
            return [nodes.Import(self.take("*"), self.offset, "*", module, level, "*", False)]
        return [self.imported(alias, module, level) for alias in node.names]

    def lower_LazyImport(self, node: Any) -> list[Node]:
        self.take("lazy")
        is_plain = kind_of(node) == "LazyImport"
        return self.lower_Import(node) if is_plain else self.lower_ImportFrom(node)

    lower_LazyImportFrom = lower_LazyImport

    def lower_If(self, node: Any, keyword: str = "if") -> list[Node]:
        start = self.take(keyword)
        test, body = self.expression(node.test), self.block(node.body)
        if kind_of(node.orelse) == "If":
            otherwise = self.lower_If(node.orelse, "elif")
        else:
            otherwise = self.clause("else", node.orelse)
        return [nodes.If(start, self.offset, test, body, otherwise)]

    def lower_For(self, node: cst.For) -> list[Node]:
        start = self.opening("for", node.asynchronous)
        target = self.target(node.target)
        self.take("in")
        iterable, body = self.expression(node.iter), self.block(node.body)
        otherwise = self.clause("else", node.orelse)
        return [nodes.For(start, self.offset, target, iterable, body, otherwise)]

    def lower_While(self, node: cst.While) -> list[Node]:
        start = self.take("while")
        test, body = self.expression(node.test), self.block(node.body)
        otherwise = self.clause("else", node.orelse)
        return [nodes.While(start, self.offset, test, body, otherwise)]

    def alias(self, node: cst.AsName | None) -> Node | None:
        if node is None:
            return None
        self.take("as")
        return self.target(node.name)

    def lower_With(self, node: cst.With) -> list[Node]:
        start = self.opening("with", node.asynchronous)
        items = [(self.expression(item.item), self.alias(item.asname)) for item in node.items]
        body = self.block(node.body)
        for manager, target in reversed(items):
            body = [nodes.With(start, self.offset, manager, target, body)]
        return body

    def handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> nodes.Handler:
        start = self.take("except")
        caught = self.optional(node.type)
        self.alias(node.name)
        body = self.block(node.body)
        return nodes.Handler(start, self.offset, caught, body)

    def lower_Try(self, node: cst.Try | cst.TryStar) -> list[Node]:
        start = self.take("try")
        body, handlers = self.block(node.body), [self.handler(item) for item in node.handlers]
        otherwise, final = self.clause("else", node.orelse), self.clause("finally", node.finalbody)
        return [nodes.Try(start, self.offset, body, handlers, otherwise, final)]

    lower_TryStar = lower_Try

    def lower_Match(self, node: cst.Match) -> list[Node]:
        start = self.take("match")
        subject = nodes.Name(start, start, "<subject>")
        lowered: list[Node] = [
            nodes.Assign(start, start, [subject], None, self.expression(node.subject))
        ]
        rest = lowered
        for case in node.cases:
            start = self.take("case")
            test = self.pattern(case.pattern, subject)
            if case.guard:
                self.take("if")
                test = nodes.Boolean(start, start, "and", test, self.expression(case.guard))
            branch = nodes.If(start, self.offset, test, self.block(case.body), [])
            rest.append(branch)
            rest = branch.otherwise
        return lowered

    def pattern(self, node: Any, subject: Node) -> Node:
        """The test that a pattern stands for. What it captures is unknown."""
        start, kind = self.offset, kind_of(node)
        if not kind.startswith("Match"):
            return self.expression(node)
        if kind in ("MatchValue", "MatchSingleton"):
            return nodes.Compare(start, start, "eq", subject, self.expression(node.value))
        if kind == "MatchAs" and node.pattern is None and node.name is None:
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
        if kind == "MatchAs" and parts:
            self.take("as")
        return nodes.Assign(start, start, [self.target(name)], None, unknown)

    def type_parameters(self, node: cst.TypeParameters | None) -> None:
        for parameter in node.params if node else ():
            self.take(parameter.param.name.value)
            self.optional(getattr(parameter.param, "bound", None))
            self.optional(parameter.default)

    def lower_TypeAlias(self, node: cst.TypeAlias) -> list[Node]:
        self.take("type")
        self.target(node.name)
        self.type_parameters(node.type_parameters)
        self.expression(node.value)
        return []

    def lower_FunctionDef(self, node: cst.FunctionDef) -> list[Node]:
        decorators = [self.expression(item.decorator) for item in node.decorators]
        self.opening("def", node.asynchronous)
        name = self.target(node.name)
        self.type_parameters(node.type_parameters)
        enclosing, self.bindings = self.bindings, Bindings()
        parameters = self.parameters(node.params)
        self.optional(node.returns.annotation if node.returns else None)
        function = self.function(name, node.name.value, parameters, self.block(node.body))
        function.decorators, self.bindings = decorators, enclosing
        return [function]

    def lower_ClassDef(self, node: cst.ClassDef) -> list[Node]:
        decorators = [self.expression(item.decorator) for item in node.decorators]
        self.take("class")
        name = self.target(node.name)
        self.type_parameters(node.type_parameters)
        arguments = [self.argument(item) for item in (*node.bases, *node.keywords)]
        bases = [argument.value for argument in arguments if not argument.keyword]
        enclosing, self.bindings = self.bindings, Bindings()
        body = self.block(node.body)
        self.bindings = enclosing
        return [nodes.Class(name.start, name.end, node.name.value, decorators, bases, body)]
