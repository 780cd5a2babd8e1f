"""Watches what one sample call saves, views and mutates."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import torch
from torch import Tensor
from torch.autograd.grad_mode import _unsafe_preserve_version_counter
from torch.autograd.graph import increment_version

from tools.operator_table.samples import Arguments, Sample, recipes, template
from torchlint.knowledge.operators import Returns

# How operands lie in memory: all reversed, or only the first with its second axis innermost.
Arrangement = Literal["contiguous", "reversed", "channels_last"]
ARRANGEMENTS: tuple[Arrangement, ...] = ("contiguous", "reversed", "channels_last")

# An operand's name and the position in it, since an operand may be a sequence of tensors.
Slot: TypeAlias = tuple[str, int]

# The second is for a saved piece of a `chunk` or `unbind`.
MUTATION_ERRORS = ("modified by an inplace operation", "has been modified inplace")


class Rejected(Exception):
    """Torch does not accept the sample call."""


@dataclass(frozen=True)
class Subject:
    call: Callable[[Arguments], object]
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    module: torch.nn.Module | None = None


@dataclass(frozen=True)
class Observation:
    arrangement: Arrangement
    present: frozenset[str]  # operands, weights and results that were tensors
    strided: frozenset[str]
    differentiable: frozenset[str]
    saves: frozenset[tuple[str, str]]  # the saved tensor, and the operand that needs it
    mutates: frozenset[str]
    returns: Returns
    fields: tuple[str, ...]
    contiguous: bool
    keeps_strides: bool
    single_use: bool


class _Run:
    """One forward pass, in which only the tensors in `tracked` require grad."""

    def __init__(
        self, subject: Subject, sample: Sample, arrangement: Arrangement, tracked: set[Slot]
    ) -> None:
        self.operands: dict[Slot, Tensor] = {}
        leaves = list(subject.weights.values())
        arguments = dict(sample.arguments)
        for name, value in sample.arguments.items():
            is_first = not self.operands
            tensors = []
            for position, recipe in enumerate(recipes(value)):
                if arrangement == "channels_last" and not recipe.may_be_channels_last:
                    raise Rejected("channels-last input is ruled out")
                tensor = _arrange(template(recipe, sample.rank), arrangement, is_first)
                leaves.append(tensor)
                # The clone is not a leaf, so in-place operations accept it.
                tensors.append(tensor.requires_grad_((name, position) in tracked).clone())
                self.operands[name, position] = tensors[-1]
            if tensors:
                arguments[name] = tuple(tensors) if isinstance(value, tuple) else tensors[0]
        self.first = next(iter(self.operands.values()), None)
        for name, weight in subject.weights.items():
            self.operands[name, 0] = weight.requires_grad_((name, 0) in tracked)
        self.leaves = [leaf for leaf in leaves if leaf.requires_grad]
        self.strided = {name for (name, _), t in self.operands.items() if not t.is_contiguous()}
        versions = {slot: tensor._version for slot, tensor in self.operands.items()}
        try:
            self.result = subject.call(arguments)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            raise Rejected(error) from error
        self.mutated = {slot[0] for slot, t in self.operands.items() if t._version > versions[slot]}
        self.results = dict(tensors_in(self.result, "result"))
        # Programs nearly always use the first result, and may well ignore the others.
        output = next((tensor for tensor in self.results.values() if tensor.requires_grad), None)
        self.loss = None if output is None else torch.real(output).sum()

    def reaches_operands(self) -> bool:
        if self.loss is None:
            return False
        try:
            self._backward(retain_graph=True)
        except RuntimeError:  # no derivative, or none for this arrangement
            return False
        return True

    def saved(self) -> set[str]:
        """The names for which a write to any of their tensors breaks backward."""
        candidates = {name: [tensor] for name, tensor in self.results.items()}
        for (name, _), tensor in self.operands.items():
            if name not in self.mutated:
                candidates.setdefault(name, []).append(tensor)
        return {name for name, tensors in candidates.items() if all(map(self._is_read, tensors))}

    def is_single_use(self) -> bool:
        self._backward(retain_graph=False)
        try:
            self._backward(retain_graph=False)
        except RuntimeError as error:
            if "a second time" not in str(error):
                raise
            return True
        return False

    def _backward(self, retain_graph: bool) -> None:
        assert self.loss is not None
        torch.autograd.grad(self.loss, self.leaves, retain_graph=retain_graph, allow_unused=True)

    def _is_read(self, tensor: Tensor) -> bool:
        with _unsafe_preserve_version_counter(tensor):
            increment_version(tensor)
            try:
                self._backward(retain_graph=True)
            except RuntimeError as error:
                if not any(words in str(error) for words in MUTATION_ERRORS):
                    raise
                return True
        return False


def observe(subject: Subject, sample: Sample, arrangement: Arrangement) -> Observation | None:
    """Probe each operand alone, then all together. None if the arrangement changes nothing."""
    torch.default_generator.manual_seed(0)
    plain = _Run(subject, sample, arrangement, set())
    if arrangement != "contiguous" and not plain.strided:
        return None
    needs: dict[Slot, set[str]] = {}
    single_use: list[bool] = []
    fullest = plain
    for slot, tensor in plain.operands.items():
        if not (tensor.is_floating_point() or tensor.is_complex()):
            continue
        try:
            run = _Run(subject, sample, arrangement, {slot})
        except Rejected:  # this operand may not require grad
            continue
        if run.loss is not None:
            fullest = run
        if run.reaches_operands():
            needs[slot] = run.saved()
            single_use = single_use or [run.is_single_use()]
    if len(needs) > 1:
        # Composite operators may take another path when more operands require grad.
        fullest = _Run(subject, sample, arrangement, set(needs))
        saved_for_all = fullest.saved()
        needs = {slot: saved & saved_for_all for slot, saved in needs.items()}
        single_use.append(fullest.is_single_use())
    return Observation(
        arrangement=arrangement,
        present=frozenset(name for name, _ in plain.operands) | frozenset(plain.results),
        strided=frozenset(plain.strided),
        differentiable=frozenset(name for name, _ in needs),
        saves=frozenset(
            (tensor, name)
            for (name, _), saved in needs.items()
            for tensor in saved
            if all(tensor in needs[sibling] for sibling in needs if sibling[0] == name)
        ),
        mutates=frozenset(plain.mutated),
        returns=_classify(fullest.result, fullest),
        fields=tuple(getattr(type(plain.result), "__match_args__", ())),
        contiguous=all(tensor.is_contiguous() for tensor in plain.results.values()),
        keeps_strides=plain.first is not None
        and all(tensor.stride() == plain.first.stride() for tensor in plain.results.values()),
        single_use=bool(single_use) and all(single_use),
    )


def _arrange(tensor: Tensor, arrangement: Arrangement, is_first: bool) -> Tensor:
    if arrangement == "reversed":
        axes = tuple(reversed(range(tensor.dim())))
        return tensor.permute(axes).contiguous().permute(axes).detach()
    if arrangement == "channels_last" and is_first and tensor.dim() > 2:
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1).detach()
    return tensor.detach()


def tensors_in(value: object, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from tensors_in(item, f"{path}.{position}")


def _classify(value: object, run: _Run) -> Returns:
    if isinstance(value, Tensor):
        if value is run.first:
            return "same"
        if run.first is not None and _share_version(value, run.first):
            return "view" if value._is_view() else "detached"
        if any(_share_version(value, operand) for operand in run.operands.values()):
            return "other"
        return "new" if value.requires_grad else "constant"
    if isinstance(value, int | float | complex):
        return "number"
    if isinstance(value, tuple) and all(isinstance(item, int) for item in value):
        return "shape"
    if isinstance(value, tuple | list) and run.results:
        items = tuple(_classify(item, run) for item in value)
        if set(items) == {"view"} and _forbids_writing(value[0]):
            return "views"
        return "other" if {"view", "same"} & set(items) else items
    return "other"


def _share_version(one: Tensor, other: Tensor) -> bool:
    before = other._version
    with _unsafe_preserve_version_counter(one):
        increment_version(one)
        return bool(other._version != before)


def _forbids_writing(view: Tensor) -> bool:
    try:
        view.zero_()
    except RuntimeError as error:
        return "multiple views" in str(error)
    return False
