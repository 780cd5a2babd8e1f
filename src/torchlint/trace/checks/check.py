"""What a check is told, and what it can ask."""

from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

from torchlint.trace.backwards import Backward
from torchlint.trace.findings import Finding
from torchlint.trace.ledger import Ledger
from torchlint.trace.summary import Topic
from torchlint.trace.training import Training

# torch's own losses, by the name of their function.
LOSSES = {
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
}


class Call(NamedTuple):
    """An operation that has just given or written tensors."""

    name: str
    args: Any
    kwargs: dict[str, Any]
    operands: list[Tensor]
    # Those that it wrote to are among them.
    results: list[Tensor]
    is_write: bool
    with_grad: bool
    is_in_checkpoint: bool


class Context(NamedTuple):
    ledger: Ledger
    training: Training
    report: Callable[[Finding], None]
    # Tells the summary that a topic had something to look at.
    looked_at: Callable[[Topic], None]
    # Runs a callback of the check's own, unseen and unable to fail.
    quietly: Callable[..., Any]


class Check:
    """A check overrides the events that concern it. None of them may keep a tensor alive."""

    topic: ClassVar[Topic]

    def __init__(self, context: Context) -> None:
        self.ledger, self.training, self.report = context.ledger, context.training, context.report
        self.quietly = context.quietly
        self._looked_at = context.looked_at

    def has_looked(self) -> None:
        self._looked_at(self.topic)

    def operation(self, call: Call) -> None:
        pass

    def before_backward(self, backward: Backward) -> None:
        pass

    def after_backward(self, backward: Backward) -> None:
        pass

    def before_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        pass

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        """Lightning and LBFGS run forward and backward inside the step, so verdicts go here."""

    def dropping_gradient(self, tensor: Tensor) -> None:
        pass

    def setting_requires_grad(self, tensor: Tensor, is_required: bool) -> None:
        pass

    def registering(self, owner: nn.Module, name: str, part: nn.Module | Tensor) -> None:
        pass

    def loaded(self, module: nn.Module, state: Mapping[str, Any], result: Any) -> None:
        pass

    def entering_parameters(self, wrapper: nn.Module, frame: FrameType) -> None:
        """Below a DataParallel, something asks this frame of `parameters()` for an item."""

    def raised(self, error: BaseException, tensors: list[Tensor]) -> None:
        """An error has left an operation on these tensors, or a function that held them."""

    def conclude(self) -> None:
        """Give the verdicts that later events could have overturned. It may come repeatedly."""
