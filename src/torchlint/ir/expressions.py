"""Lower LibCST's expressions to the IR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from torchlint.ir import nodes
from torchlint.ir.cursor import Cursor
from torchlint.ir.nodes import Node
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile

_BINARY: dict[type, str] = {
    cst.Add: "add", cst.Subtract: "sub", cst.Multiply: "mul", cst.Divide: "truediv",
    cst.Modulo: "mod", cst.FloorDivide: "floordiv", cst.Power: "pow", cst.MatrixMultiply: "matmul",
    cst.BitAnd: "and", cst.BitOr: "or", cst.BitXor: "xor", cst.LeftShift: "lshift",
    cst.RightShift: "rshift",
}  # fmt: skip
AUGMENTED = {getattr(cst, f"{kind.__name__}Assign"): stem for kind, stem in _BINARY.items()}
_COMPARISONS: dict[type, str] = {
    cst.Equal: "eq", cst.NotEqual: "ne", cst.LessThan: "lt", cst.LessThanEqual: "le",
    cst.GreaterThan: "gt", cst.GreaterThanEqual: "ge", cst.Is: "is", cst.IsNot: "is not",
    cst.In: "in", cst.NotIn: "not in",
}  # fmt: skip
_UNARY: dict[type, tuple[str, str]] = {
    cst.Minus: ("-", "neg"),
    cst.Plus: ("+", "pos"),
    cst.BitInvert: ("~", "invert"),
    cst.Not: ("not", "not"),
}
_KEYWORD_VALUES = {"None": None, "True": True, "False": False}
# Longer text is prose, and longer numbers are data.
_LONGEST_LITERAL = 100


def methods_of(owner: type, prefix: str) -> dict[type, Callable[[Any, Any], Any]]:
    """The class's own methods that are named after a LibCST node, by the node's class."""
    return {
        getattr(cst, name.removeprefix(prefix)): method
        for name, method in vars(owner).items()
        if name.startswith(prefix)
    }


@dataclass(slots=True)
class Bindings:
    """What has been learned of the function that is being lowered."""

    bound: set[str] = field(default_factory=set)
    outer: list[str] = field(default_factory=list)
    yields: bool = False


class ExpressionLowering(Cursor):
    """A `lower_X` method takes a `cst.X`, lowers its parts in source order, and returns a node."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.bindings = Bindings()
        # Each whole dotted name, and where its variable starts.
        self.chains: dict[Node, tuple[str, int]] = {}
        self.opened = 0  # where the latest expression starts, with its parentheses

    def unknown(self, node: cst.CSTNode) -> SourceError:
        """A node for syntax that a later LibCST reads. Skipping it would shift later offsets."""
        message = f"not checked: this syntax ({type(node).__name__}) needs a newer torchlint"
        start = len(self.text) - len(self.text[self.offset :].lstrip())
        return SourceError(Cause.SYNTAX, message, *SourceFile("", self.text).position(start))

    def expression(self, node: cst.BaseExpression) -> Node:
        method: Callable[[Any, Any], Node] | None = _METHODS.get(type(node))
        if method is None:
            raise self.unknown(node)
        if not node.lpar:
            lowered = method(self, node)
            self.opened = lowered.start
            return lowered
        openings = [self.take("(") for _ in node.lpar]
        lowered = method(self, node)
        closings = [self.take(")") for _ in node.rpar]
        if isinstance(node, cst.Tuple | cst.GeneratorExp):
            lowered.start, lowered.end = openings[-1], closings[0] + 1
        self.opened = openings[0]
        return lowered

    def optional(self, node: cst.BaseExpression | None) -> Node | None:
        return None if node is None else self.expression(node)

    def target(self, node: cst.BaseExpression) -> Node:
        lowered = self.expression(node)
        pending = [lowered]
        for part in pending:
            if type(part) is nodes.Name:
                self.bindings.bound.add(part.name)
            elif isinstance(part, nodes.Display | nodes.Starred):
                pending += nodes.children(part)
        return lowered

    def lower_Name(self, node: cst.Name) -> Node:
        name = node.value
        if name in _KEYWORD_VALUES:
            return nodes.Literal(self.take(name), self.offset, _KEYWORD_VALUES[name])
        variable = nodes.Name(self.take(name), self.offset, name)
        self.chains[variable] = name, variable.start
        return variable

    def lower_Attribute(self, node: cst.Attribute) -> Node:
        value, name = self.expression(node.value), node.attr.value
        self.take(name)
        attribute = nodes.Attribute(self.opened, self.offset, value, name)
        if chain := self.chains.pop(value, None):
            self.chains[attribute] = f"{chain[0]}.{name}", chain[1]
        return attribute

    def lower_Integer(self, node: cst.Integer) -> Node:
        start = self.take(node.value)
        if len(node.value) > _LONGEST_LITERAL or (
            node.value[0] == "0" and node.value[1:2].isdigit()
        ):
            return nodes.Opaque(start, self.offset, "other", [])
        return nodes.Literal(start, self.offset, int(node.value, 0))

    def lower_Float(self, node: cst.Float) -> Node:
        return nodes.Literal(self.take(node.value), self.offset, float(node.value))

    def lower_Imaginary(self, node: cst.Imaginary) -> Node:
        return nodes.Opaque(self.take(node.value), self.offset, "other", [])

    def lower_Ellipsis(self, node: cst.Ellipsis) -> Node:
        return nodes.Opaque(self.take("..."), self.offset, "ellipsis", [])

    def lower_SimpleString(self, node: cst.SimpleString) -> Node:
        token = node.value
        start = self.take(token)
        if len(token) > _LONGEST_LITERAL or token[0] not in "'\"" or "\\" in token:
            return nodes.Opaque(start, self.offset, "text", [])
        quote = 3 if token.startswith(token[0] * 3) else 1
        return nodes.Literal(start, self.offset, token[quote:-quote])

    def lower_ConcatenatedString(self, node: cst.ConcatenatedString) -> Node:
        parts = [self.expression(node.left), self.expression(node.right)]
        return nodes.Opaque(parts[0].start, self.offset, "text", parts)

    def lower_FormattedString(self, node: cst.FormattedString) -> Node:
        start = self.take(node.start)
        parts = self.interpolations(node.parts)
        self.take_text(node.end)
        return nodes.Opaque(start, self.offset, "text", parts)

    lower_TemplatedString = lower_FormattedString

    def interpolations(self, parts: Sequence[Any]) -> list[Node]:
        lowered: list[Node] = []
        for part in parts:
            if not hasattr(part, "expression"):
                start = self.offset
                self.take_text(part.value)
                text = part.value[:_LONGEST_LITERAL].replace("{{", "{").replace("}}", "}")
                lowered.append(nodes.Literal(start, self.offset, text))
                continue
            self.take_text("{")
            value = self.expression(part.expression)
            spec: list[Node] = []
            if part.conversion:
                spec.append(nodes.Literal(self.offset, self.offset, f"!{part.conversion}"))
            if part.format_spec is not None:
                spec.append(nodes.Literal(self.take(":"), self.offset, ":"))
                spec += self.interpolations(part.format_spec)
            field = nodes.Opaque(value.start, self.offset, "field", [value, *spec])
            lowered.append(field if spec else value)
            self.take("}")
        return lowered

    def argument(self, node: cst.Arg) -> nodes.Argument:
        keyword = node.keyword.value if node.keyword else node.star
        start = self.take(keyword) if keyword else None
        value = self.expression(node.value)
        return nodes.Argument(self.opened if start is None else start, self.offset, value, keyword)

    def lower_Call(self, node: cst.Call) -> Node:
        function = self.expression(node.func)
        start = self.opened
        self.take("(")
        arguments = [self.argument(argument) for argument in node.args]
        self.take(")")
        return nodes.Call(start, self.offset, function, arguments)

    def lower_Subscript(self, node: cst.Subscript) -> Node:
        value = self.expression(node.value)
        start, bracket = self.opened, self.take("[")
        items = [self.index(element.slice) for element in node.slice]
        index = items[0]
        if len(items) > 1 or type(node.slice[0].comma) is cst.Comma:
            index = nodes.Display(bracket + 1, self.offset, "tuple", items)
        self.take("]")
        return nodes.Subscript(start, self.offset, value, index)

    def index(self, node: Any) -> Node:
        if type(node) is cst.Index:
            return self.expression(node.value)
        start = self.offset
        bounds = [self.optional(bound) for bound in (node.lower, node.upper, node.step)]
        return nodes.Slice(start, self.offset, bounds)

    def lower_BinaryOperation(self, node: cst.BinaryOperation) -> Node:
        left = self.expression(node.left)
        start, right = self.opened, self.expression(node.right)
        return nodes.Binary(start, self.offset, _BINARY[type(node.operator)], left, right)

    def lower_UnaryOperation(self, node: cst.UnaryOperation) -> Node:
        token, operator = _UNARY[type(node.operator)]
        start, operand = self.take(token), self.expression(node.expression)
        return nodes.Unary(start, self.offset, operator, operand)

    def lower_BooleanOperation(self, node: cst.BooleanOperation) -> Node:
        left = self.expression(node.left)
        start, operator = self.opened, "and" if type(node.operator) is cst.And else "or"
        self.take(operator)
        right = self.expression(node.right)
        return nodes.Boolean(start, self.offset, operator, left, right)

    def lower_Comparison(self, node: cst.Comparison) -> Node:
        left = self.expression(node.left)
        start, whole = self.opened, None
        for link in node.comparisons:
            operator = _COMPARISONS[type(link.operator)]
            if operator[0] == "i" or operator == "not in":
                for word in operator.split():
                    self.take(word)
            right = self.expression(link.comparator)
            test: Node = nodes.Compare(start, self.offset, operator, left, right)
            whole = test if whole is None else nodes.Boolean(start, self.offset, "and", whole, test)
            left = right
        return whole or left

    def lower_IfExp(self, node: cst.IfExp) -> Node:
        then = self.expression(node.body)
        start = self.opened
        self.take("if")
        test = self.expression(node.test)
        self.take("else")
        otherwise = self.expression(node.orelse)
        return nodes.Conditional(start, self.offset, test, then, otherwise)

    def lower_StarredElement(self, node: cst.StarredElement) -> Node:
        start, value = self.take("*"), self.expression(node.value)
        return nodes.Starred(start, self.offset, value)

    def elements(self, elements: Sequence[Any]) -> list[Node]:
        return [
            self.expression(item if type(item) is cst.StarredElement else item.value)
            for item in elements
        ]

    def lower_Tuple(self, node: cst.Tuple) -> Node:
        items = self.elements(node.elements[:1])
        start = self.opened
        items += self.elements(node.elements[1:])
        return nodes.Display(start, self.offset, "tuple", items)

    def lower_List(self, node: cst.List | cst.Set) -> Node:
        kind, brackets = ("list", "[]") if type(node) is cst.List else ("set", "{}")
        start, items = self.take(brackets[0]), self.elements(node.elements)
        self.take(brackets[1])
        return nodes.Display(start, self.offset, kind, items)

    lower_Set = lower_List

    def lower_Dict(self, node: cst.Dict) -> Node:
        lowered = nodes.DictDisplay(self.take("{"), 0, [], [])
        for item in node.elements:
            lowered.keys.append(self.optional(getattr(item, "key", None)))
            lowered.values.append(self.expression(item.value))
        lowered.end = self.take("}") + 1
        return lowered

    def comprehension(self, node: Any, kind: str, brackets: str) -> Node:
        start = self.take(brackets[0]) if brackets else None
        key = self.optional(getattr(node, "key", None))
        element = self.expression(node.elt if hasattr(node, "elt") else node.value)
        start = self.opened if start is None else start
        clauses, loop = [], node.for_in
        while loop:
            if loop.asynchronous:
                self.take("async")
            opening, target = self.take("for"), self.target(loop.target)
            self.take("in")
            iterable, tests = self.expression(loop.iter), []
            for condition in loop.ifs:
                self.take("if")
                tests.append(self.expression(condition.test))
            clauses.append(nodes.Clause(opening, self.offset, target, iterable, tests))
            loop = loop.inner_for_in
        if brackets:
            self.take(brackets[1])
        return nodes.Comprehension(start, self.offset, kind, key, element, clauses)

    def lower_ListComp(self, node: cst.ListComp) -> Node:
        return self.comprehension(node, "list", "[]")

    def lower_SetComp(self, node: cst.SetComp) -> Node:
        return self.comprehension(node, "set", "{}")

    def lower_DictComp(self, node: cst.DictComp) -> Node:
        return self.comprehension(node, "dict", "{}")

    def lower_StarredDictComp(self, node: cst.StarredDictComp) -> Node:
        merged = self.comprehension(node, "list", "{}")
        return nodes.Opaque(merged.start, merged.end, "other", [merged])

    def lower_GeneratorExp(self, node: cst.GeneratorExp) -> Node:
        return self.comprehension(node, "generator", "")

    def lower_NamedExpr(self, node: cst.NamedExpr) -> Node:
        target, value = self.target(node.target), self.expression(node.value)
        return nodes.Assign(target.start, self.offset, [target], None, value)

    def lower_Await(self, node: cst.Await) -> Node:
        start, value = self.take("await"), self.expression(node.expression)
        return nodes.Opaque(start, self.offset, "other", [value])

    def lower_Yield(self, node: cst.Yield) -> Node:
        start = self.take("yield")
        self.bindings.yields = True
        value: Node
        if isinstance(node.value, cst.From):
            opening, source = self.take("from"), self.expression(node.value.item)
            value = nodes.Starred(opening, self.offset, source)
        else:
            value = self.optional(node.value) or nodes.Literal(start, self.offset, None)
        return nodes.Yield(start, self.offset, value)

    def lower_Lambda(self, node: cst.Lambda) -> Node:
        start = self.take("lambda")
        enclosing, self.bindings = self.bindings, Bindings()
        parameters, result = self.parameters(node.params), self.expression(node.body)
        body: list[Node] = [nodes.Return(result.start, result.end, result)]
        function = self.function(Node(start, self.offset), "<lambda>", parameters, body)
        self.bindings = enclosing
        return function

    def function(
        self, span: Node, name: str, parameters: list[nodes.Parameter], body: list[Node]
    ) -> nodes.Function:
        found = self.bindings
        bound = sorted(found.bound.difference(found.outer))
        return nodes.Function(
            span.start, span.end, name, [], parameters, body, bound, found.outer, found.yields
        )

    def parameters(self, node: cst.Parameters) -> list[nodes.Parameter]:
        groups: list[tuple[str, Sequence[Any]]] = [
            ("", (*node.posonly_params, *node.params)),
            ("*", [node.star_arg]),
            ("keyword", node.kwonly_params),
            ("**", [node.star_kwarg]),
        ]
        return [
            self.parameter(item, kind)
            for kind, group in groups
            for item in group
            if type(item) is cst.Param
        ]

    def parameter(self, node: cst.Param, kind: str) -> nodes.Parameter:
        start = self.target(node.name).start
        annotation = self.optional(node.annotation.annotation if node.annotation else None)
        default = self.optional(node.default)
        return nodes.Parameter(start, self.offset, node.name.value, kind, annotation, default)


_METHODS = methods_of(ExpressionLowering, "lower_")
