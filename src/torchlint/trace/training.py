"""The optimizers that the program has made, and the steps that it has taken."""

from dataclasses import dataclass, field
from math import isfinite

from torch import Tensor, nn
from torch.optim import Optimizer

from torchlint.trace.backwards import Backward
from torchlint.trace.identity import IdentityMap
from torchlint.trace.naming import LAZY
from torchlint.trace.stacks import Stack, capture
from torchlint.trace.values import has_gradient, total

# More than anybody accumulates. A loop that neither steps nor zeroes must still come to an end.
BACKWARDS_A_STEP = 256


@dataclass(slots=True, eq=False)
class OptimizerFacts:
    made: Stack | None
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    steps: int = 0
    has_had_gradient: bool = False


class Training:
    def __init__(self) -> None:
        self.optimizers: IdentityMap[OptimizerFacts] = IdentityMap()
        self.optimizers_seen = 0
        self.holders: IdentityMap[OptimizerFacts] = IdentityMap()
        # Where each parameter was put on its module.
        self.made: IdentityMap[Stack] = IdentityMap()
        self.steps = 0
        self.has_stepped = False
        # Iterations whose gradients an optimizer dropped, while none has ever stepped.
        self.wasted = 0
        self._backwards = 0  # since the last step
        self._is_dropped = self._is_excused = False

    def hold(self, optimizer: Optimizer, made: Stack | None = None) -> list[Tensor]:
        """Note the optimizer's parameters as they are now, and give them."""
        if (facts := self.optimizers.get(optimizer)) is None:
            facts = self.optimizers[optimizer] = OptimizerFacts(made)
            self.optimizers_seen += 1
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        for parameter in parameters:
            if self.holders.get(parameter) is not facts:
                self.holders[parameter] = facts
                if not (isinstance(parameter, LAZY) or parameter.is_nested):
                    facts.shapes.add(tuple(parameter.shape))
        return parameters

    def note_gradients(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        facts = self.optimizers[optimizer]
        facts.has_had_gradient = facts.has_had_gradient or any(map(has_gradient, parameters))

    def stepped(self, optimizer: Optimizer) -> None:
        self.optimizers[optimizer].steps += 1
        self.has_stepped = True
        # A wrapper's step runs another, and one backward may serve several optimizers.
        self._count()

    def dropping_gradient(self, tensor: Tensor) -> None:
        if not self.has_stepped and self._backwards and tensor in self.holders:
            self._is_dropped = self._is_dropped or capture().is_in_optimizer
            # A GradScaler skips such a step.
            self._is_excused = self._is_excused or not isfinite(total(tensor.grad) or 0)

    def before_backward(self, backward: Backward) -> None:
        if backward.is_nested:
            return
        is_wasted = self._is_dropped and not self._is_excused
        self.wasted += is_wasted
        if is_wasted or not self.optimizers_seen or self._backwards >= BACKWARDS_A_STEP:
            self._count()
        self._is_dropped = False
        if not self.has_stepped:
            # An attack or a saliency map is after the gradient of the input.
            self._is_excused = any(not isinstance(leaf, nn.Parameter) for leaf in backward.leaves)

    def after_backward(self, backward: Backward) -> None:
        self._backwards += not backward.is_nested

    def end(self) -> None:
        if not self.optimizers_seen:
            self._count()

    def _count(self) -> None:
        self.steps += self._backwards > 0
        self._backwards = 0
