"""What each operator, method, function and layer saves, views and mutates.

The facts are in operators.tsv, which `python -m tools.operator_table` generates by probing torch.
Each line holds the names that behave alike, a tab, and their entry as JSON.
"""

import functools
import json
import os
from collections.abc import Mapping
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
    entry = _entry(name)
    if entry is None or "bases" in entry:
        return None
    return Operator(tuple(map(_form, entry["forms"])), entry.get("defaults", {}))


@functools.cache
def layer(name: str) -> Layer | None:
    """Look up "torch.nn.Linear"."""
    entry = _entry(name)
    if entry is None or "bases" not in entry:
        return None
    return Layer(
        constructor=tuple(entry.get("constructor", ())),
        defaults=entry.get("defaults", {}),
        weights=tuple(map(_weight, entry.get("weights", ()))),
        bases=tuple(entry["bases"]),
        forms=tuple(map(_form, entry.get("forms", ()))),
    )


@functools.cache
def _unparsed_entries() -> dict[str, str]:
    with open(TABLE_PATH, encoding="utf-8") as table:
        rows = [line.split("\t") for line in table]
    return {name: entry for names, entry in rows for name in names.split()}


def _entry(name: str) -> dict[str, Any] | None:
    text = _unparsed_entries().get(name)
    return None if text is None else json.loads(text)


def _form(entry: dict[str, Any]) -> Form:
    return Form(
        parameters=tuple(entry.get("parameters", ())),
        operands=tuple(entry.get("operands", ())),
        scalars=tuple(entry.get("scalars", ())),
        differentiable=tuple(entry.get("differentiable", ())),
        saves=tuple(map(_save, entry.get("saves", ()))),
        mutates=tuple(entry.get("mutates", ())),
        returns=_returns(entry["returns"]),
        fields=tuple(entry.get("fields", ())),
        layout=entry["layout"],
        single_use=entry.get("single_use", False),
        when={name: tuple(values) for name, values in entry.get("when", {}).items()},
    )


def _save(entry: dict[str, Any]) -> Save:
    return Save(entry["tensor"], tuple(entry["needed_by"]), entry.get("only_contiguous", False))


def _weight(entry: dict[str, Any]) -> Weight:
    return Weight(
        name=entry["name"],
        trainable=entry.get("trainable", False),
        requires=tuple(entry.get("requires", ())),
        unless=tuple(entry.get("unless", ())),
    )


def _returns(entry: Kind | list[Any]) -> Returns:
    return tuple(map(_returns, entry)) if isinstance(entry, list) else entry
