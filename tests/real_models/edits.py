"""The ways to make one statement work in place, as someone who saves memory would."""

import ast
import copy
from dataclasses import dataclass

ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
METHODS = {"add", "clamp", "div", "exp", "masked_fill", "mul", "pow", "relu", "sigmoid", "tanh"}
FUNCTIONALS = {"F", "nn.functional", "torch.nn.functional"}
# How many arguments come before `inplace`.
FUNCTIONS = {"relu": 1, "silu": 1, "leaky_relu": 2, "dropout": 3}
LAYERS = {"ReLU": 0, "ReLU6": 0, "SiLU": 0, "Hardswish": 0, "LeakyReLU": 1, "Dropout": 1}


@dataclass(frozen=True)
class Edit:
    kind: str
    line: int
    last_line: int
    code: str  # one line that takes the place of the statement, with its indentation

    def apply(self, source):
        """Every other statement keeps its line, so reports can be compared by theirs."""
        lines = source.split("\n")
        lines[self.line - 1 : self.last_line] = [self.code] + [""] * (self.last_line - self.line)
        return "\n".join(lines)


def edits_in(source):
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assign | ast.Return) and node.value:
            indent = lines[node.lineno - 1][: node.col_offset]
            for kind, edit in KINDS.items() if indent.isspace() else ():
                if code := edit(node):
                    yield Edit(kind, node.lineno, node.end_lineno, indent + code)


def _variable(statement):
    targets = getattr(statement, "targets", [])
    return targets[0].id if len(targets) == 1 and isinstance(targets[0], ast.Name) else None


def _augment(statement):
    """`x = x + y` becomes `x += y`, and so does `return x + y`."""
    value, returns = statement.value, isinstance(statement, ast.Return)
    if not isinstance(value, ast.BinOp) or not isinstance(value.op, ARITHMETIC):
        return None
    orders = [(value.left, value.right), (value.right, value.left)]
    for first, second in orders if isinstance(value.op, ast.Add | ast.Mult) else orders[:1]:
        if isinstance(first, ast.Name) and (returns or first.id == _variable(statement)):
            code = ast.unparse(ast.AugAssign(first, value.op, second))
            return f"{code}; return {first.id}" if returns else code
    return None


def _scale(statement):
    """The result of a call is halved."""
    name = _variable(statement)
    is_result = name and isinstance(statement.value, ast.Call)
    return f"{ast.unparse(statement)}; {name} *= 0.5" if is_result else None


def _method_calls(statement):
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            yield node, ast.unparse(node.func.value), node.func.attr


def _underscore(statement):
    """`x.mul(y)` becomes `x.mul_(y)`."""
    for index, (_, owner, name) in enumerate(_method_calls(statement)):
        if name in METHODS and owner not in {*FUNCTIONALS, "torch", "math"}:
            changed = copy.deepcopy(statement)
            list(_method_calls(changed))[index][0].func.attr += "_"
            return ast.unparse(changed)
    return None


def _inplace(statement):
    """An activation or a dropout is given `inplace=True`."""
    for index, (call, owner, name) in enumerate(_method_calls(statement)):
        before = (FUNCTIONS if owner in FUNCTIONALS else LAYERS).get(name, -1)
        if len(call.args) <= before and all(k.arg not in ("inplace", None) for k in call.keywords):
            changed = copy.deepcopy(statement)
            flag = ast.keyword("inplace", ast.Constant(True))
            list(_method_calls(changed))[index][0].keywords.append(flag)
            return ast.unparse(changed)
    return None


KINDS = {"augment": _augment, "scale": _scale, "method": _underscore, "inplace": _inplace}
