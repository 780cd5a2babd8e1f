"""The vocabulary of the catalogues, and its expansion into sample calls.

A catalogue says only how to call an operator. An argument is one value, a list of values that
share a form, or a `Split` of values that may each get their own.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch

from torchlint.knowledge.operators import Constant

Arguments: TypeAlias = Mapping[str, object]

# One length for every axis makes any two sample tensors fit together.
SIDE = 4
RANKS = (2, 3, 4)


@dataclass(frozen=True)
class Operand:
    """A recipe for a tensor. With neither rank nor shape, it is tried in each of `RANKS`."""

    rank: int | None = None
    shape: tuple[int, ...] | None = None
    values: Literal["fractions", "definite", "indices", "mask", "ones"] = "fractions"
    dtype: torch.dtype | None = None
    may_be_channels_last: bool = True


class Split:
    """Values that may change behaviour. A built-in function's default goes first."""

    def __init__(self, *values: object) -> None:
        self.values = values


@dataclass(frozen=True)
class Example:
    """Stands for every value of its kind in a `Split`."""

    kind: Literal["<number>", "<given>"]
    value: object


OMIT = object()
NUMBER = Example("<number>", 2)
FLAG = [OMIT, True]
SWITCH = Split(False, True)

ANY = Operand()
VECTOR, MATRIX, CUBE, IMAGE, VOLUME = (Operand(rank) for rank in range(1, 6))
SCALAR = Operand(0)
DEFINITE = Operand(values="definite")
COMPLEX = Operand(dtype=torch.complex64)
MASK = Operand(values="mask", dtype=torch.bool)
INDICES = Operand(values="indices", dtype=torch.int64)
INDEX_VECTOR = Operand(1, values="indices", dtype=torch.int64)
INDEX_MATRIX = Operand(2, values="indices", dtype=torch.int64)
SIGNS = Operand(1, values="ones")
LENGTHS = Operand(1, values="ones", dtype=torch.int64)


@dataclass(frozen=True)
class Sample:
    arguments: Arguments
    rank: int
    when: Mapping[str, Constant]


def expand(arguments: Arguments) -> Iterator[Sample]:
    """Try every combination of splits, and within each vary the other arguments one at a time."""
    splits = {name: value.values for name, value in arguments.items() if isinstance(value, Split)}
    varied = {name: value for name, value in arguments.items() if isinstance(value, list)}
    first = {name: values[0] for name, values in varied.items()}
    variations = [first]
    variations += [{**first, name: value} for name in varied for value in varied[name][1:]]
    if len(varied) > 1:
        variations.append({name: values[-1] for name, values in varied.items()})
    for combination in itertools.product(*splits.values()):
        chosen = dict(zip(splits, combination, strict=True))
        when = {name: _condition(value) for name, value in chosen.items()}
        for variation in variations:
            given = {
                name: value.value if isinstance(value, Example) else value
                for name, value in {**arguments, **variation, **chosen}.items()
                if value is not OMIT
            }
            for rank in RANKS if any(map(_has_free_rank, given.values())) else RANKS[:1]:
                yield Sample(given, rank, when)


def recipes(value: object) -> tuple[Operand, ...]:
    """The tensors that an argument consists of."""
    items = value if isinstance(value, tuple) else (value,)
    return tuple(item for item in items if isinstance(item, Operand))


@functools.cache
def template(recipe: Operand, rank: int) -> torch.Tensor:
    """A contiguous tensor that follows the recipe. Callers copy it."""
    shape = recipe.shape or (SIDE,) * (rank if recipe.rank is None else recipe.rank)
    tensor = torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 0.8 + 0.1
    match recipe.values:
        case "definite":
            tensor = tensor @ tensor.mT + torch.eye(SIDE)
        case "indices":
            tensor = torch.arange(tensor.numel()).reshape(shape) % SIDE
        case "mask":
            tensor = torch.arange(tensor.numel()).reshape(shape) % 2 == 0
        case "ones":
            tensor = torch.ones(shape)
    return tensor.to(recipe.dtype or torch.float32)


def _has_free_rank(value: object) -> bool:
    return any(recipe.rank is None and recipe.shape is None for recipe in recipes(value))


def _condition(value: object) -> Constant:
    if value is OMIT:
        return "<absent>"
    if isinstance(value, Operand):
        return "<tensor>"
    if isinstance(value, Example):
        return value.kind
    assert isinstance(value, Constant), value
    return value
