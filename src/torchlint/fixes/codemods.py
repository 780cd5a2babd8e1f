"""LibCST codemods, each applied to the text of one expression or statement.

Only that text is parsed and only what differs is spliced back, because LibCST does not reproduce
every byte of a file. A codemod gives None where it cannot be sure of its result.
"""

from collections.abc import Callable
from typing import Any

import libcst as cst

from torchlint.core.diagnostics import Edit
from torchlint.ir.nodes import Node

Codemod = Callable[[Any], cst.CSTNode | None]

_TIGHT = cst.SimpleWhitespace("")
_EQUALS = cst.AssignEqual(_TIGHT, _TIGHT)
_PRIMARIES = (cst.Name, cst.Attribute, cst.Call, cst.Subscript)
_LITERALS = (cst.BaseNumber, cst.SimpleString, cst.List, cst.ListComp)
_PRECEDENCE = {
    name: level
    for level, names in enumerate(
        ["BitOr", "BitXor", "BitAnd", "LeftShift RightShift", "Add Subtract",
         "Multiply Divide FloorDivide Modulo MatrixMultiply", "Power"]
    )
    for name in names.split()
}  # fmt: skip


def edit_expression(text: str, span: Node, codemod: Codemod) -> Edit | None:
    # In brackets, an expression may run over several lines.
    return _edit(text, span, codemod, "[", "]", lambda statement: statement.value.elements[0].value)


def edit_statement(text: str, span: Node, codemod: Codemod) -> Edit | None:
    return _edit(text, span, codemod, "", "", lambda statement: statement)


def _edit(
    text: str,
    span: Node,
    codemod: Codemod,
    before: str,
    after: str,
    subject: Callable[[Any], cst.CSTNode],
) -> Edit | None:
    old = text[span.start : span.end]
    try:
        module = cst.parse_module(before + old + after)
        line: Any = module.body[0]
        node = subject(line.body[0])
        changed = codemod(node) if module.code_for_node(node) == old else None
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        return None
    new = module.code_for_node(changed) if changed else old
    if new == old:
        return None
    # One old character always stays in the edit, so that two insertions at one spot overlap.
    head = min(_common_length(old, new), len(old) - 1)
    tail = min(_common_length(old[head:][::-1], new[head:][::-1]), len(old) - head - 1)
    return Edit(span.start + head, span.end - tail, new[head : len(new) - tail])


def _common_length(a: str, b: str) -> int:
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _parenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def replace_with(code: str) -> Codemod:
    return lambda _: cst.parse_expression(code)


def call_method(name: str, *arguments: str) -> Codemod:
    """`x` becomes `x.name(arguments)`."""

    def codemod(node: cst.BaseExpression) -> cst.CSTNode:
        receiver = node if isinstance(node, _PRIMARIES) else _parenthesized(node)
        given = [cst.Arg(cst.parse_expression(code)) for code in arguments]
        return cst.Call(cst.Attribute(receiver, cst.Name(name)), given)

    return codemod


def pass_to(function: str) -> Codemod:
    """`x` becomes `function(x)`."""
    return lambda node: cst.Call(cst.parse_expression(function), [cst.Arg(node)])


def expand_assignment(node: cst.AugAssign) -> cst.CSTNode:
    """`x /= a + b` becomes `x = x / (a + b)`."""
    name, value = type(node.operator).__name__.removesuffix("Assign"), node.value
    if isinstance(value, cst.BinaryOperation):
        binds_tighter = _PRECEDENCE[type(value.operator).__name__] > _PRECEDENCE[name]
    else:
        is_sign = isinstance(value, cst.UnaryOperation) and not isinstance(value.operator, cst.Not)
        binds_tighter = is_sign or isinstance(value, _PRIMARIES + _LITERALS)
    operation = cst.BinaryOperation(
        node.target, getattr(cst, name)(), value if binds_tighter else _parenthesized(value)
    )
    operator: Any = node.operator
    target = cst.AssignTarget(node.target, operator.whitespace_before, operator.whitespace_after)
    return cst.Assign([target], operation)


def drop_underscore(node: cst.Call) -> cst.CSTNode | None:
    """`x.add_(1)` becomes `x.add(1)`."""
    if not isinstance(node.func, cst.Attribute):
        return None
    return node.with_changes(func=node.func.with_changes(attr=cst.Name(node.func.attr.value[:-1])))


def assign_to(name: str, codemod: Codemod) -> Codemod:
    """An expression statement becomes an assignment of its changed expression."""

    def statement(node: cst.Expr) -> cst.CSTNode | None:
        value = codemod(node.value)
        return (
            cst.Assign([cst.AssignTarget(cst.Name(name))], value)
            if isinstance(value, cst.BaseExpression)
            else None
        )

    return statement


def set_argument(position: int, code: str) -> Codemod:
    def codemod(node: cst.Call) -> cst.CSTNode:
        return node.with_deep_changes(node.args[position], value=cst.parse_expression(code))

    return codemod


def set_keyword(name: str, code: str) -> Codemod:
    """Change a keyword argument, or add it in the layout that the call has."""

    def codemod(node: cst.Call) -> cst.CSTNode | None:
        for position, given in enumerate(node.args):
            if given.keyword and given.keyword.value == name:
                return set_argument(position, code)(node)
        added = cst.Arg(cst.parse_expression(code), cst.Name(name), _EQUALS)
        if not node.args:
            return node.with_changes(args=[added])
        *others, last = node.args
        if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
            return None
        gap = (
            others[-1].comma.whitespace_after
            if others and isinstance(others[-1].comma, cst.Comma)
            else None
        )
        ending = (
            last.comma.whitespace_after
            if isinstance(last.comma, cst.Comma)
            else last.whitespace_after_arg
        )
        separator: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
        if isinstance(gap, cst.ParenthesizedWhitespace):
            separator = cst.ParenthesizedWhitespace(indent=gap.indent, last_line=gap.last_line)
            if isinstance(ending, cst.ParenthesizedWhitespace):
                # A comment stays on the line of its argument.
                separator = separator.with_changes(first_line=ending.first_line)
                ending = ending.with_changes(first_line=cst.TrailingWhitespace())
        if isinstance(last.comma, cst.Comma):
            added = added.with_changes(comma=cst.Comma(whitespace_after=ending))
        else:
            added = added.with_changes(whitespace_after_arg=ending)
        last = last.with_changes(
            comma=cst.Comma(whitespace_after=separator), whitespace_after_arg=_TIGHT
        )
        return node.with_changes(args=[*others, last, added])

    return codemod


def drop_keyword(name: str) -> Codemod:
    """Take a keyword argument out of a call that has others, unless a comment would go with it."""

    def codemod(node: cst.Call) -> cst.CSTNode | None:
        kept = [given for given in node.args if not given.keyword or given.keyword.value != name]
        last = node.args[-1]
        if kept and kept[-1] is not last:
            ending = {"comma": last.comma, "whitespace_after_arg": last.whitespace_after_arg}
            kept[-1] = kept[-1].with_changes(**ending)
        changed = node.with_changes(args=kept)
        before, after = (cst.Module([]).code_for_node(call).count("#") for call in (node, changed))
        return changed if kept and before == after else None

    return codemod


def bind_arguments(bound: set[int]) -> Codemod:
    """`checkpoint(f, x, n)` becomes `checkpoint(lambda x, *, run=f, n=n: run(x, n), x)`.

    Defaults hold the values, because a closure would see what the names mean in backward.
    """

    def codemod(node: cst.Call) -> cst.CSTNode | None:
        function, *rest = node.args
        if any(given.star for given in node.args) or "#" in cst.Module([]).code_for_node(node):
            return None
        names: list[str] = []
        for position, given in enumerate([given for given in rest if not given.keyword], 1):
            name = given.value.value if isinstance(given.value, cst.Name) else "run"
            names.append(
                f"argument{position}" if name in (*names, "run", "None", "True", "False") else name
            )
        parameters = cst.Parameters(
            [
                cst.Param(cst.Name(name))
                for position, name in enumerate(names, 1)
                if position not in bound
            ],
            cst.ParamStar(),
            [
                cst.Param(cst.Name(name), equal=_EQUALS, default=node.args[position].value)
                for position, name in enumerate(["run", *names])
                if position == 0 or position in bound
            ],
        )
        body = cst.Call(cst.Name("run"), [cst.Arg(cst.Name(name)) for name in names])
        kept = [function.with_changes(value=cst.Lambda(parameters, body))]
        kept += [given for position, given in enumerate(rest, 1) if position not in bound]
        kept[-1] = kept[-1].with_changes(
            comma=rest[-1].comma, whitespace_after_arg=rest[-1].whitespace_after_arg
        )
        return node.with_changes(args=kept)

    return codemod


def bind_defaults(names: list[str]) -> Codemod:
    """`lambda h: f(h)` becomes `lambda h, f=f: f(h)`."""

    def codemod(node: cst.Lambda) -> cst.CSTNode:
        added = [cst.Param(cst.Name(name), equal=_EQUALS, default=cst.Name(name)) for name in names]
        parameters = node.params
        if isinstance(parameters.star_arg, cst.Param | cst.ParamStar):
            parameters = parameters.with_changes(kwonly_params=[*parameters.kwonly_params, *added])
        else:
            parameters = parameters.with_changes(params=[*parameters.params, *added])
        return node.with_changes(
            params=parameters, whitespace_after_lambda=cst.SimpleWhitespace(" ")
        )

    return codemod
