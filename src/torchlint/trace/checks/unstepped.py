"""Parameters that get gradients, but that no optimizer steps.

The bare fact is common in sound code: target networks, perceptual losses, linear probes. A report
also needs unchanged values, and one sign of an accident.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

from torchlint.trace import summary
from torchlint.trace.backwards import Backward
from torchlint.trace.checks.check import Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.naming import all_modules, label, listed, outermost, parameter_names
from torchlint.trace.stacks import Stack, capture
from torchlint.trace.training import OptimizerFacts
from torchlint.trace.values import digest

# In how many steps a parameter's values are compared.
STEPS_COMPARED = 20
WASTED_ITERATIONS = 3
CONTAINER_DEPTH = 3
MODULE_STATE = frozenset(vars(nn.Module()))


class Sign(NamedTuple):
    code: str
    cause: str
    stack: Stack | None


@dataclass(slots=True, eq=False)
class Candidate:
    shape: tuple[int, ...]
    made: Stack | None
    values: float | None
    last_step: int
    steps: int = 1
    is_trained: bool = False
    label: str = ""
    sign: Sign | None = None
    backward: Stack | None = None


class Unstepped(Check):
    topic = summary.UNSTEPPED

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._signs: IdentityMap[Sign] = IdentityMap()
        # How many optimizers there had been when each parameter was frozen.
        self._frozen_at: IdentityMap[int] = IdentityMap()
        self._candidates: IdentityMap[Candidate] = IdentityMap()
        # These outlive their tensors. A program that makes the same leaf anew has it here once.
        self._lasting: dict[object, list[Candidate]] = {}
        # Under `autograd.grad`, as in a physics loss, plain tensors require grad as inputs.
        self._differentiates = False
        self._idle: set[OptimizerFacts] = set()
        self._trains_anything = False
        self._never_stepping: Finding | None = None

    def registering(self, owner: nn.Module, name: str, part: nn.Module | Tensor) -> None:
        old = owner._modules.get(name, owner._parameters.get(name))
        if old is not None and old is not part:
            if any(parameter in self.training.holders for parameter in _parameters_of(old)):
                cause = "this replaces what the optimizer holds; make the optimizer afterwards"
                sign = Sign("TL801", cause, capture())
                for parameter in _parameters_of(part):
                    self._signs[parameter] = sign

    def setting_requires_grad(self, tensor: Tensor, is_required: bool) -> None:
        if not isinstance(tensor, nn.Parameter) or tensor.requires_grad == is_required:
            return
        if not is_required:
            self._frozen_at[tensor] = self.training.optimizers_seen
        elif self.training.optimizers_seen > (self._frozen_at.get(tensor) or 0):
            cause = "the optimizer was made before this unfreezing; call its `add_param_group`"
            self._signs[tensor] = Sign("TL801", cause, capture())

    def before_backward(self, backward: Backward) -> None:
        training = self.training
        self._differentiates |= not backward.leaves
        if not training.optimizers_seen:
            return
        if not training.has_stepped and training.wasted:
            self._note_waste(backward)
        again = []
        for leaf in backward.leaves:
            candidate = self._candidates.get(leaf)
            if leaf in training.holders:
                continue
            if candidate is None:
                self._candidates[leaf] = self._candidate(leaf)
            elif candidate.last_step != training.steps and candidate.steps < STEPS_COMPARED:
                candidate.steps += 1
                candidate.last_step, candidate.backward = training.steps, backward.stack
                candidate.is_trained |= candidate.values is None or digest(leaf) != candidate.values
                if candidate.steps == 2 and not candidate.is_trained:
                    again.append((leaf, candidate))
        self._look_into(again)

    def _candidate(self, leaf: Tensor) -> Candidate:
        record = self.ledger.record(leaf)
        made = self.training.made.get(leaf) or (record.origin if record else None)
        shape = () if leaf.is_nested else tuple(leaf.shape)
        return Candidate(shape, made, digest(leaf), self.training.steps)

    def _look_into(self, leaves: list[tuple[Tensor, Candidate]]) -> None:
        """Find the names and signs now, while the modules are alive."""
        new = [pair for pair in leaves if _kind(*pair) not in self._lasting]
        if not new:
            return
        modules = all_modules()
        names = parameter_names(modules)
        hidden = {id(tensor): (name, sign) for tensor, name, sign in self._hidden(modules)}
        order = {address: at for at, address in enumerate(names)}
        for leaf, candidate in sorted(new, key=lambda pair: order.get(id(pair[0]), 0)):
            candidate.label, candidate.sign = label(leaf, names), self._signs.get(leaf)
            if id(leaf) in hidden and (isinstance(leaf, nn.Parameter) or not self._differentiates):
                candidate.label, sign = hidden[id(leaf)]
                candidate.sign = sign._replace(stack=sign.stack or candidate.made)
            self._lasting.setdefault(_kind(leaf, candidate), []).append(candidate)

    def _hidden(self, modules: list[nn.Module]) -> Iterator[tuple[Tensor, str, Sign]]:
        """What a trained model keeps where `parameters()` does not look."""
        for model in outermost(modules):
            registered = {id(p): p for p in nn.Module.parameters(model)}
            if not any(parameter in self.training.holders for parameter in registered.values()):
                continue
            for owner in nn.Module.modules(model):
                for attribute in vars(owner).keys() - MODULE_STATE:
                    value = vars(owner)[attribute]
                    path = f"{type(owner).__name__}.{attribute}"
                    for name, tensor in _contents(path, value, CONTAINER_DEPTH):
                        if id(tensor) not in registered:
                            stack = _in_constructor(owner, self.training.made.get(tensor))
                            yield tensor, f"`{name}`", _sign_of_hiding(path, value, stack)

    def _note_waste(self, backward: Backward) -> None:
        held = next((leaf for leaf in backward.leaves if leaf in self.training.holders), None)
        if held is None:
            return
        if (candidate := self._candidates.get(held)) is None:
            self._candidates[held] = self._candidate(held)
        elif candidate.values is None or digest(held) != candidate.values:
            self._never_stepping = None
        elif self.training.wasted == WASTED_ITERATIONS:
            message = (
                "the optimizer zeroes the gradients of this backward again and again, and has "
                "never stepped, so nothing is trained; call its `step()`"
            )
            made = (self.training.holders[held].made, "the optimizer")
            self._never_stepping = Finding("TL801", message, backward.stack, (made,))

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        self._never_stepping = None
        facts = self.training.optimizers[optimizer]
        self._trains_anything |= facts.has_had_gradient
        if facts.steps == 2:
            self.has_looked()
            if not facts.has_had_gradient:
                self._idle.add(facts)
        if self._lasting:
            for candidate in filter(None, map(self._candidates.get, parameters)):
                candidate.is_trained = True

    def conclude(self) -> None:
        if self._never_stepping:
            self.has_looked()
            self.report(self._never_stepping)
        for leaf, candidate in self._candidates.items():
            candidate.is_trained |= leaf in self.training.holders
        groups: defaultdict[object, list[tuple[Sign, Candidate]]] = defaultdict(list)
        for candidate in (each for same in self._lasting.values() for each in same):
            if not candidate.is_trained and (sign := candidate.sign or self._idle_sign(candidate)):
                line = sign.stack and sign.stack.spot
                groups[sign.cause, line if sign.code == "TL801" else None].append((sign, candidate))
        for group in groups.values():
            (sign, first), labels = group[0], [candidate.label for _, candidate in group]
            message = f"no optimizer steps {listed(labels)}, despite gradients: {sign.cause}"
            if stack := sign.stack or first.backward:
                others = ((sign.stack and first.backward, "the backward"),)
                self.report(Finding(sign.code, message, stack, others))

    def _idle_sign(self, candidate: Candidate) -> Sign | None:
        """An idle optimizer alone is no sign, since its loss may start late."""
        for facts in self._idle:
            is_alike = candidate.shape in facts.shapes
            if not facts.has_had_gradient and (is_alike or not self._trains_anything):
                cause = "this optimizer holds others, which get none; give it those of that model"
                return Sign("TL801", cause, facts.made)
        return None


def _parameters_of(part: nn.Module | Tensor) -> Iterator[Tensor]:
    return nn.Module.parameters(part) if isinstance(part, nn.Module) else iter([part])


def _kind(leaf: Tensor, candidate: Candidate) -> object:
    made = candidate.made and tuple(candidate.made.user)
    return made, candidate.shape if isinstance(leaf, nn.Parameter) else None


def _contents(path: str, value: object, depth: int) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, nn.Module):
        # A teacher is hidden on purpose, and is in eval mode.
        if depth < CONTAINER_DEPTH and value.training:
            yield from nn.Module.named_parameters(value, path)
    elif depth and isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, Tensor | nn.Module | dict | list | tuple):
                yield from _contents(f"{path}[{key!r}]", item, depth - 1)


def _in_constructor(owner: nn.Module, made: Stack | None) -> Stack | None:
    """The owner's line that fills the container, rather than a line within the layer."""
    codes = {getattr(vars(base).get("__init__"), "__code__", None) for base in type(owner).__mro__}
    for depth, (code, _) in enumerate(made.user if made else ()):
        if made and code in codes:
            return made._replace(user=made.user[depth:], library=None)
    return None


def _sign_of_hiding(path: str, value: object, stack: Stack | None) -> Sign:
    if isinstance(value, Tensor):
        return Sign("TL801", "`parameters()` leaves out a plain tensor; use nn.Parameter", stack)
    kind = "Dict" if isinstance(value, dict) else "List"
    cause = (
        f"`parameters()` does not look into the plain {type(value).__name__} `{path}`; "
        f"use nn.Module{kind} or nn.Parameter{kind}"
    )
    return Sign("TL303", cause, stack)
