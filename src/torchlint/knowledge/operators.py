"""What each operator, method, function and layer saves, views and mutates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

# new:      a tensor with storage of its own
# constant: the same, but never with history (comparisons, argmax, zeros_like)
# same:     the first operand itself (in-place operations, Identity)
# view:     a view of the first operand
# reshaped: a view or the operand itself if it is contiguous, and else perhaps a copy
# cast:     the operand itself if nothing has to change, and else a copy (to, float, cuda)
# detached: shares the first operand's version counter but not its history
# views:    a sequence of views that autograd forbids writing to (chunk, split, unbind)
# tensors:  a sequence of new tensors, of a length that depends on the arguments
# number:   a Python int, float or bool
# shape:    a torch.Size or another tuple of ints
# other:    anything else
Kind = Literal[
    "new", "constant", "same", "view", "reshaped", "cast", "detached",
    "views", "tensors", "number", "shape", "other",
]  # fmt: skip
Returns: TypeAlias = "Kind | tuple[Returns, ...]"
Constant: TypeAlias = bool | int | float | str | None


@dataclass(frozen=True, slots=True)
class Save:
    """A tensor that backward reads, so that writing to it first is an error."""

    # An operand's name, "result", or a path into a tuple result such as "result.1.0".
    tensor: str
    # It is saved if any one of these operands requires grad.
    needed_by: tuple[str, ...]
    # A strided operand is copied first, and the copy is saved.
    only_contiguous: bool = False


@dataclass(frozen=True, slots=True)
class Form:
    """One way to call an operator. A layer's own tensors are operands named "self.weight"."""

    # Names by position. A method's receiver is "input"; "*name" takes all remaining arguments.
    parameters: tuple[str, ...]
    # The parameters, keyword-only ones too, that take a tensor or a sequence of tensors.
    operands: tuple[str, ...]
    # The operands that may be a Python number instead.
    scalars: tuple[str, ...]
    # The operands that gradients flow back to.
    differentiable: tuple[str, ...]
    saves: tuple[Save, ...]
    mutates: tuple[str, ...]
    returns: Returns
    # The names of a named tuple result's items.
    fields: tuple[str, ...]
    # The result is contiguous always, if the first operand is, or not reliably.
    layout: Literal["contiguous", "preserved", "strided"]
    # Backward frees something, so a second backward through it raises.
    single_use: bool
    # The form applies if each of these arguments (of the constructor, for a layer) has one of the
    # values. "<tensor>", "<number>", "<given>" and "<absent>" stand for kinds of value.
    when: Mapping[str, tuple[Constant, ...]]


@dataclass(frozen=True, slots=True)
class Operator:
    # The first form whose `when` holds applies. Where none does, nothing is known.
    forms: tuple[Form, ...]
    # The defaults of the arguments that a `when` mentions.
    defaults: Mapping[str, Constant]


@dataclass(frozen=True, slots=True)
class Weight:
    name: str
    trainable: bool  # a parameter, not a buffer
    # The constructor arguments that must all be true for it to exist.
    requires: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Layer:
    constructor: tuple[str, ...]  # argument names by position
    defaults: Mapping[str, Constant]
    weights: tuple[Weight, ...]  # parameters in the order of `parameters()`, then buffers
    bases: tuple[str, ...]  # names of the classes in torch.nn that it derives from
    forms: tuple[Form, ...]  # of calling it in training mode; empty if nothing is known


def operator(name: str) -> Operator | None:
    """Look up "torch.exp", "torch.nn.functional.relu", "Tensor.exp_" or "Tensor.__add__"."""
    raise NotImplementedError


def layer(name: str) -> Layer | None:
    """Look up "torch.nn.Linear"."""
    raise NotImplementedError
