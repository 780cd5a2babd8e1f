"""A softmax or a sigmoid that feeds a loss which expects logits or log-probabilities."""

import re

from torch import Tensor

from torchlint.trace import summary
from torchlint.trace.checks.check import Call, Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.graph import walk
from torchlint.trace.ledger import STAMP, Node, node_of
from torchlint.trace.stacks import Spot, capture
from torchlint.trace.values import is_readable

# For each loss, what it expects and the activation that spoils that.
EXPECTED = {
    "cross_entropy": ("logits", "softmax"),
    "nll_loss": ("log-probabilities", "softmax"),
    "binary_cross_entropy_with_logits": ("logits", "sigmoid"),
}
RESHAPING = re.compile(
    r"(T|Transpose|Permute|(Unsafe)?View|Reshape\w*|Unsqueeze|Squeeze|Clone|Alias|Select|Slice"
    r"|Index|ToCopy)Backward"
)
TOLERANCE = 0.02


class SquashedLogits(Check):
    topic = summary.LOGITS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # For each activation, the first loss that it spoils.
        self._known: dict[Spot | None, Spot | None] = {}

    def operation(self, call: Call) -> None:
        if call.name not in EXPECTED or not call.with_grad or not call.operands[0].requires_grad:
            return
        # This also serves to pick each target's probability.
        if call.name == "nll_loss" and call.kwargs.get("reduction") == "none":
            return
        self.has_looked()
        scores, (expected, activation) = call.operands[0], EXPECTED[call.name]
        maker, loss = _maker(node_of(scores)), f"`{call.name}`"
        if call.name == "nll_loss" and _is(maker, "logsoftmax"):
            maker = _maker(maker.next_functions[0][0])
            expected, loss = "logits", "the `log_softmax` before this loss"
        if not _is(maker, activation):
            # A softmax that is merely nearby is sound in gates and in logs of mixtures.
            if activation != "softmax" or not _are_probabilities(scores):
                return
            maker = next((v.node for v in walk([node_of(scores)]) if _is(v.node, activation)), None)
        stamp, here = maker and maker.metadata.get(STAMP), capture()
        if stamp and self._known.setdefault(stamp.stack.spot, here.spot) != here.spot:
            return
        remedy = "use `log_softmax`" if expected != "logits" else f"leave the {activation} out"
        message = (
            f"{loss} expects {expected} and gets probabilities, so the loss and its gradients "
            f"are wrong; {remedy}"
        )
        others = ((stamp and stamp.stack, f"the {activation}"),)
        self.report(Finding("TL407", message, here, others))


def _maker(node: Node) -> Node:
    while node is not None and RESHAPING.match(node.name()):
        node = node.next_functions[0][0]
    return node


def _is(node: Node, activation: str) -> bool:
    return node is not None and node.name().lower().startswith(activation + "backward")


def _are_probabilities(scores: Tensor) -> bool:
    if not is_readable(scores) or scores.dim() < 2 or min(scores.shape[:2]) < 2:
        return False
    if node_of(scores) is None:  # A parameter may start out uniform.
        return False
    # The first sample nearly always settles it.
    return all(
        rows.min() >= 0 and (rows.sum(1) - 1).abs().max() < TOLERANCE and rows.std() > TOLERANCE**2
        for rows in (scores.detach()[:1], scores.detach())
    )
