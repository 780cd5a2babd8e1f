"""The operation that made the first NaN or infinity, once that does harm.

Each non-finite result has an origin, which it inherits from its operands. Masks hold infinities
and a GradScaler overflows by design, so an origin alone is never reported.
"""

import re
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from torchlint.trace import summary
from torchlint.trace.backwards import Backward
from torchlint.trace.checks.check import Call, Check, Context
from torchlint.trace.compiler import is_autograd_compiled
from torchlint.trace.findings import Finding
from torchlint.trace.graph import Visit, walk
from torchlint.trace.identity import IdentityMap
from torchlint.trace.ledger import Node, node_of
from torchlint.trace.naming import describe
from torchlint.trace.segments import UNINITIALISED
from torchlint.trace.stacks import Stack, capture
from torchlint.trace.values import FINITE, INFINITE, NAN, Level, level_of

ORIGIN, HOOKED, GRADIENTS = "torchlint.origin", "torchlint.hooked", "torchlint.gradients"
# The origin that a node's own backward has found, as in a reentrant checkpoint.
INNER = "torchlint.inner"
WORDS = {INFINITE: "an infinity", NAN: "a NaN"}
COMPLAINT = re.compile(r"(?i)\b(nans?|infs?|infinit[ey]|(non-?)?finite)\b|between 0 and 1")
UNREAD = UNINITIALISED | {"detach"}
# One batch without labels may give a NaN loss, and do no harm.
STEPS_WITH_NAN_LOSS = 3
# These only move values about, and they are half of a graph.
MOVING = re.compile(
    r"(T|Transpose|Permute|(Unsafe)?View|Reshape\w*|Unsqueeze|Squeeze|Clone|Alias|Select|Slice"
    r"|Add|Split\w*|Unbind)Backward"
)


class Origin(NamedTuple):
    level: Level
    # As the start of a message.
    cause: str
    stack: Stack
    order: int
    # The infinity from which this NaN came.
    source: "Origin | None" = None


class NonFinite(Check):
    topic = summary.NON_FINITE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._origins: IdentityMap[Origin] = IdentityMap()
        self._gradients: IdentityMap[Origin] = IdentityMap()
        # Each weight as it last was. Some hold infinities from the start.
        self._weights: IdentityMap[Level] = IdentityMap()
        self._order = count()
        self._latest: Origin | None = None
        self._has_bad_gradient = False
        self._nan_loss: Origin | None = None
        self._steps_with_nan_loss = 0
        self._hook = partial(self.quietly, self._after_node)

    def operation(self, call: Call) -> None:
        origins = self._origins
        known = [o for o in map(origins.get, call.operands) if o] if origins else []
        # An optimizer's writes are many, and are judged together after its step.
        if not known and ((call.is_write and not call.with_grad) or call.name in UNREAD):
            return
        for result in call.results:
            if not known and not call.is_write and result._is_view() and _is_moved(result, call):
                continue
            if level := level_of(result):
                origin = origins[result] = self._origin(level, call, known)
                if (node := node_of(result)) is not None:
                    node.metadata.setdefault(ORIGIN, origin)
            elif known:
                origins.pop(result)

    def _origin(self, level: Level, call: Call, known: list[Origin]) -> Origin:
        worst = max(known, key=lambda origin: (origin.level, -origin.order), default=None)
        if worst and worst.level >= level:
            return worst
        unseen = (t for t in call.operands if not any(t is result for result in call.results))
        given = max(map(level_of, unseen), default=FINITE)
        name = call.name.strip("_")
        if given > (worst.level if worst else FINITE):
            cause = f"`{name}` is given {WORDS[given]} from outside torch, such as the data"
            return Origin(level, cause, capture(), next(self._order))
        return Origin(level, f"`{name}` makes {WORDS[level]}", capture(), next(self._order), worst)

    def before_backward(self, backward: Backward) -> None:
        if not backward.leaves:
            return
        self.has_looked()
        if not backward.is_nested:
            losses = (root.metadata.get(ORIGIN) for root in backward.roots if root is not None)
            self._nan_loss = next((loss for loss in losses if loss and loss.level is NAN), None)
        if self._gradients and not backward.is_nested:
            # An update by hand has no step after which to look.
            self._judge(
                [leaf for leaf in backward.leaves if leaf in self._gradients], backward.stack
            )
        for node in () if is_autograd_compiled() else backward.nodes:
            if not _only_moves(type(node).__name__) and HOOKED not in (notes := node.metadata):
                notes[HOOKED] = True
                node.register_hook(self._hook)

    def _after_node(self, given: tuple[Tensor, ...], received: tuple[Tensor, ...]) -> None:
        levels = list(map(level_of, given))
        if any(levels):
            is_passed_on = any(map(level_of, received))
            torch._C._current_autograd_node().metadata[GRADIENTS] = levels, is_passed_on
            self._has_bad_gradient = True

    def after_backward(self, backward: Backward) -> None:
        """Pass origins along the edges that carried a bad value, so that one that stops is lost."""
        if not self._has_bad_gradient:
            return
        self._has_bad_gradient = backward.is_nested
        visits = walk(backward.roots)
        forward = {id(v.stamp): o for v in visits if v.stamp and (o := v.node.metadata.get(ORIGIN))}
        arriving: dict[Node, Origin] = {}
        for visit in visits:
            node, origin = visit.node, arriving.get(visit.node)
            edges = [below for below, _ in node.next_functions]
            if not _only_moves(type(node).__name__):
                levels, is_passed_on = node.metadata.pop(GRADIENTS, ((), False))
                inner = node.metadata.pop(INNER, None)
                edges = [below for below, level in zip(edges, levels, strict=False) if level]
                if edges and not is_passed_on:
                    made = forward.get(id(visit.stamp))
                    origin = self._latest = inner or self._in_backward(
                        max(levels), visit, made, backward
                    )
            for below in edges:
                if origin and below is not None:
                    arriving.setdefault(below, origin)
        for node, origin in arriving.items():
            if (leaf := getattr(node, "variable", None)) is not None:
                self._gradients[leaf] = origin
                if leaf not in self._weights:
                    self._weights[leaf] = level_of(leaf)
                if backward.is_nested:
                    torch._C._current_autograd_node().metadata.setdefault(INNER, origin)

    def _in_backward(
        self, level: Level, visit: Visit, made: Origin | None, backward: Backward
    ) -> Origin:
        stamp = visit.stamp
        if made and stamp and (made.level is NAN or made.stack.user == stamp.stack.user):
            return made
        what = f"the backward of `{stamp.operation.strip('_')}`" if stamp else visit.node.name()
        stack = stamp.stack if stamp else backward.stack
        return Origin(level, f"{what} makes {WORDS[level]}", stack, next(self._order), made)

    def before_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        for parameter in parameters:
            if parameter not in self._weights:
                self._weights[parameter] = level_of(parameter)

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        self._judge(parameters, None)
        # The gradient of a NaN can be finite, as that of `log` is below zero.
        loss = None if self._gradients else self._nan_loss
        self._steps_with_nan_loss = self._steps_with_nan_loss + 1 if loss else 0
        if loss and self._steps_with_nan_loss == STEPS_WITH_NAN_LOSS:
            self._report(loss, "which is in the loss step after step")
        for parameter in parameters if self._gradients else ():
            self._gradients.pop(parameter)
        self._latest = None

    def _judge(self, weights: list[Tensor], noticed: Stack | None) -> None:
        spoilt = []
        for weight in weights:
            if (level := level_of(weight)) != (before := self._weights.get(weight)):
                self._weights[weight] = level
                if before is not None and level > before:
                    spoilt.append(weight)
        if not spoilt:
            return
        here, level = noticed or capture(), self._weights[spoilt[0]]
        known = filter(None, map(self._gradients.get, spoilt))
        origin = min(known, key=lambda origin: origin.order, default=self._latest)
        if origin is None:
            has_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
            other = "another rank" if has_ranks else "a change to the gradients before it"
            cause = f"this step, or {other}, makes {WORDS[level]}"
            origin = Origin(level, cause, here, next(self._order))
        for weight in spoilt:
            # All that is computed from it from now on has the same cause.
            self._origins[weight] = origin._replace(level=NAN)
        step = None if noticed or origin.stack is here else here
        self._report(origin, f"which spoils {describe(spoilt)}", (step, "in this step"))

    def conclude(self) -> None:
        if weights := [weight for weight, _ in self._gradients.items()]:
            self._judge(weights, self._gradients[weights[0]].stack)

    def raised(self, error: BaseException, tensors: list[Tensor]) -> None:
        known = [origin for origin in map(self._origins.get, tensors) if origin]
        if known and COMPLAINT.search(str(error)):
            origin = max(known, key=lambda origin: (origin.level, origin.order))
            self._report(origin, f"which ends in {type(error).__name__}")

    def _report(self, origin: Origin, outcome: str, *others: tuple[Stack | None, str]) -> None:
        source = (origin.source and origin.source.stack, "from an infinity that is made here")
        self.report(Finding("TL803", f"{origin.cause}, {outcome}", origin.stack, (source, *others)))


def _is_moved(view: Tensor, call: Call) -> bool:
    """A linear layer's result is a view too, but of new memory."""
    return any(view._base is t or view._base is t._base for t in call.operands)


@cache
def _only_moves(node: str) -> bool:
    return bool(MOVING.match(node))
