"""What each operator, method, function and layer saves, views and mutates, and what it gives.

The facts are in operators.tsv, which `python -m tools.operator_table` generates by probing torch.
Each line holds the names that behave alike, a tab, and their row as JSON.
"""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

TABLE_PATH = os.path.join(os.path.dirname(__file__), "operators.tsv")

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
class Typing:
    """The dtype and the device of a form's first result, and what it asks of its operands."""

    # Without autocast, under the CPU's and under CUDA's. Each is the name of a dtype, "default",
    # "promoted" (from the operands in `follows`), "autocast" (its lower precision), or "".
    dtypes: tuple[str, ...] = ("", "", "")
    follows: tuple[str, ...] = ()
    gives_float: bool = False  # integers give the default dtype
    same_dtype: tuple[str, ...] = ()  # the operands that must all have one dtype, without autocast
    # The operands that must all be on one device, unless they have no axes. The result is there.
    same_device: tuple[str, ...] = ()
    # The result has "some" axes, "none", or some if an operand has ("same"). "" if it varies.
    axes: str = ""
    keeps_strides: bool = False  # the result is laid out as the first operand, whatever the others


def in_common(typings: Sequence[Typing]) -> Typing:
    """What holds if any of several forms may apply."""

    def agreed(values: Sequence[str]) -> str:
        return values[0] if len(set(values)) == 1 else ""

    def names(groups: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for group in groups for name in group))

    return Typing(
        dtypes=tuple(map(agreed, zip(*(typing.dtypes for typing in typings), strict=True))),
        follows=names([typing.follows for typing in typings]),
        gives_float=all(typing.gives_float for typing in typings),
        same_dtype=names([typing.same_dtype for typing in typings]),
        same_device=names([typing.same_device for typing in typings]),
        axes=agreed([typing.axes for typing in typings]),
        keeps_strides=all(typing.keeps_strides for typing in typings),
    )


@dataclass(frozen=True, slots=True)
class Form:
    """One way to call an operator. A layer's own tensors are operands named "self.weight"."""

    # Names by position. A method's receiver is "input"; "*name" takes all remaining arguments.
    parameters: tuple[str, ...]
    # The parameters, keyword-only ones too, that take a tensor or a sequence of tensors.
    # Here and below, "*name" is written without its star.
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
    typing: Typing = Typing()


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
    # The constructor arguments that, if true, may put other weights in its place.
    unless: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Layer:
    constructor: tuple[str, ...]  # argument names by position
    defaults: Mapping[str, Constant]
    weights: tuple[Weight, ...]  # parameters in the order of `parameters()`, then buffers
    bases: tuple[str, ...]  # names of the classes in torch.nn that it derives from
    forms: tuple[Form, ...]  # of calling it in training mode; empty if nothing is known


@functools.cache
def operator(name: str) -> Operator | None:
    """Look up "torch.exp", "torch.nn.functional.relu", "Tensor.exp_" or "Tensor.__add__"."""
    row = _row(name)
    if row is None or "bases" in row:
        return None
    return Operator(tuple(map(_form, row["forms"])), row.get("defaults", {}))


@functools.cache
def layer(name: str) -> Layer | None:
    """Look up "torch.nn.Linear"."""
    row = _row(name)
    if row is None or "bases" not in row:
        return None
    return Layer(
        constructor=tuple(row.get("constructor", ())),
        defaults=row.get("defaults", {}),
        weights=tuple(map(_weight, row.get("weights", ()))),
        bases=tuple(row["bases"]),
        forms=tuple(map(_form, row.get("forms", ()))),
    )


@functools.cache
def _unparsed_rows() -> dict[str, str]:
    with open(TABLE_PATH, encoding="utf-8") as table:
        lines = [line.split("\t") for line in table]
    return {name: row for names, row in lines for name in names.split()}


def _row(name: str) -> dict[str, Any] | None:
    text = _unparsed_rows().get(name)
    return None if text is None else json.loads(text)


def _form(row: dict[str, Any]) -> Form:
    return Form(
        parameters=tuple(row.get("parameters", ())),
        operands=tuple(row.get("operands", ())),
        scalars=tuple(row.get("scalars", ())),
        differentiable=tuple(row.get("differentiable", ())),
        saves=tuple(map(_save, row.get("saves", ()))),
        mutates=tuple(row.get("mutates", ())),
        returns=_returns(row["returns"]),
        fields=tuple(row.get("fields", ())),
        layout=row["layout"],
        single_use=row.get("single_use", False),
        when={name: tuple(values) for name, values in row.get("when", {}).items()},
        typing=_typing(row.get("typing", {})),
    )


def _typing(row: dict[str, Any]) -> Typing:
    fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in row.items()}
    return Typing(**fields)


def _save(row: dict[str, Any]) -> Save:
    return Save(row["tensor"], tuple(row["needed_by"]), row.get("only_contiguous", False))


def _weight(row: dict[str, Any]) -> Weight:
    return Weight(
        name=row["name"],
        trainable=row.get("trainable", False),
        requires=tuple(row.get("requires", ())),
        unless=tuple(row.get("unless", ())),
    )


def _returns(row: Kind | list[Any]) -> Returns:
    return tuple(map(_returns, row)) if isinstance(row, list) else row
