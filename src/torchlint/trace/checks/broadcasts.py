"""A column [N, 1] that is broadcast against a vector [N] on the way to a loss.

The [N, N] square is followed through element-wise operations to a full reduction, whose node a
backward may then run. A square that meets another matrix or a layer is meant.
"""

from typing import NamedTuple

from torch import Tensor

from torchlint.trace import summary
from torchlint.trace.backwards import Backward
from torchlint.trace.checks.check import LOSSES, Call, Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.ledger import node_of
from torchlint.trace.stacks import Stack, capture
from torchlint.trace.values import is_readable

SQUARE = "torchlint.square"
SUMS = {"add", "sub", "rsub", "radd", "subtract"}
SCALINGS = {"mul", "rmul", "div", "truediv", "multiply", "divide"}
BINARY = SUMS | SCALINGS | {"rdiv", "pow", "min", "max", "minimum", "maximum", "where", "xlogy"}
LINEAR = SUMS | {"neg", "clone", "contiguous", "detach", "to", "float", "double", "type_as", "mean"}
RESHAPES = {"unsqueeze", "view", "reshape", "getitem", "flatten", "squeeze"}
CURVES = {"abs", "square", "sqrt", "exp", "log", "log1p", "clamp", "clip", "clamp_min", "rpow"}
CURVES |= {"relu", "softplus", "sigmoid", "log_sigmoid", "tanh", "cosh"}
FOLLOWED = BINARY | LINEAR | RESHAPES | CURVES | LOSSES | {"sum", "norm", "linalg_norm"}


class Square(NamedTuple):
    operation: str
    size: int
    stack: Stack
    # Its column was made from a vector, as in `a[:, None] - b`.
    is_meant: bool
    # The mean of a sum of the two is the sum of their means, so the value is still right.
    is_linear: bool


class Broadcasts(Check):
    topic = summary.BROADCASTS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._squares: IdentityMap[Square] = IdentityMap()
        self._meant_columns: IdentityMap[bool] = IdentityMap()
        self._is_reduced = False

    def operation(self, call: Call) -> None:
        name, result = call.name.strip("_"), call.results[0]
        if name not in FOLLOWED or result.is_nested or (result.dim() > 2 and not self._squares):
            return
        if any(operand.is_nested for operand in call.operands):
            return
        square = self._inherited(name, call) if self._squares else None
        if not square and (name in BINARY or name in LOSSES):
            square = self._made(name, call)
        if square is None:
            self._squares.pop(result)
            self._note_column(name, call)
        elif result.numel() == square.size**2:
            self._squares[result] = square
        elif result.numel() == 1 and not (square.is_meant or square.is_linear):
            if (node := node_of(result)) is not None:
                node.metadata[SQUARE], self._is_reduced = square, True

    def _note_column(self, name: str, call: Call) -> None:
        result = call.results[0]
        if result.dim() == 2 and result.shape[1] == 1 and call.operands:
            is_from_vector = name in RESHAPES and call.operands[0].dim() == 1
            if is_from_vector or all(
                not t.dim() or t in self._meant_columns for t in call.operands
            ):
                self._meant_columns[result] = True

    def _made(self, name: str, call: Call) -> Square | None:
        column = next((t for t in call.operands if t.dim() == 2 and t.shape[1] == 1), None)
        if column is None or (size := column.shape[0]) < 2:
            return None
        vector = next((t for t in call.operands if t.shape == (size,)), None)
        if vector is None or any(t.numel() > size for t in call.operands):
            return None
        # Against one repeated value, such as a GAN's labels, each row's mean is what was meant.
        if (name in LOSSES or name in SUMS) and (_is_constant(vector) or _is_constant(column)):
            return None
        is_meant = name not in LOSSES and (
            column in self._meant_columns
            or self.ledger.record(column) is self.ledger.record(vector)
        )
        return Square(name, size, capture(), is_meant, is_linear=name in SUMS)

    def _inherited(self, name: str, call: Call) -> Square | None:
        squares = [square for square in map(self._squares.get, call.operands) if square]
        if not squares or name == "getitem":
            return None
        square = min(squares, key=lambda each: (each.is_meant, each.is_linear))
        others = [t for t in call.operands if t not in self._squares]
        if any(t.numel() > square.size for t in others):
            return None
        is_scaled = name in SCALINGS and len(squares) == 1 and not any(t.dim() for t in others)
        is_linear = square.is_linear and (name in LINEAR or name in RESHAPES or is_scaled)
        # torch's own losses never broadcast on purpose.
        is_mismatch = name in LOSSES and any(t.numel() == square.size for t in others)
        is_meant = any(each.is_meant for each in squares) and not is_mismatch
        return square._replace(is_meant=is_meant, is_linear=is_linear)

    def before_backward(self, backward: Backward) -> None:
        self.has_looked()
        for node in backward.nodes if self._is_reduced else ():
            if square := node.metadata.get(SQUARE):
                self.report(_finding(square, backward))


def _is_constant(tensor: Tensor) -> bool:
    if tensor.requires_grad or not is_readable(tensor):
        return False
    return bool((tensor == tensor.flatten()[0]).all())


def _finding(square: Square, backward: Backward) -> Finding:
    n = square.size
    message = (
        f"`{square.operation}` broadcasts [{n}, 1] against [{n}] to [{n}, {n}], so the loss pairs "
        "every sample with every other; give both the same shape, or write `[:, None]` if all "
        "pairs are meant"
    )
    return Finding("TL802", message, square.stack, ((backward.stack, "the backward"),))
