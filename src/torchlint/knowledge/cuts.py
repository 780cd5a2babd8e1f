"""What gives a value that depends on a tensor, but passes no gradient back to it."""

import re

# Methods and functions of torch, by their short names.
CUTTING_OPERATIONS = frozenset(
    {"argmax", "argmin", "data", "detach", "item", "numpy", "tensor", "tolist"}
)
CUTTING_FUNCTIONS = re.compile(
    r"builtins\.float|(?:math|numpy)\..+|torch\.(?:autograd\.Variable|(?:cuda\.)?\w*Tensor)"
)
