"""Evaluation in train mode, and training in eval mode."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Optimizer

from torchlint.trace import summary
from torchlint.trace.backwards import Backward
from torchlint.trace.checks.check import LOSSES, Call, Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.ledger import node_of, sources
from torchlint.trace.naming import model_name
from torchlint.trace.stacks import Stack, capture, outermost_call

DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout"}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
ATTENTION = "multi_head_attention_forward"
# In eval mode these run as one operation.
FUSED = {"MultiheadAttention", "TransformerEncoder", "TransformerEncoderLayer"}
MODAL = DROPOUTS | RECURRENT | FUSED | {"batch_norm", ATTENTION}
SAMPLING = {"multinomial", "bernoulli", "normal", "poisson", "gumbel_softmax"}
COMPARISONS = {"eq", "ne"}
PAIRINGS = {"sub", "rsub", "mul", "and", "logical_and"}
TOTALS = {"sum", "mean"}
SITES = "torchlint.sites"


def is_training(call: Call) -> bool | None:
    """The mode of an operation whose result depends on it, and otherwise None."""
    name, args, mode = call.name, call.args, call.kwargs.get("training")
    if name in DROPOUTS:
        return mode if call.kwargs.get("p") else None
    if name == "batch_norm":
        return mode if len(args) > 1 and args[1] is not None else None
    if name == ATTENTION:
        return mode if len(args) > 10 and args[10] else None
    if name in RECURRENT:
        # The number of layers, the rate and the mode come in a row.
        at = next((at for at, value in enumerate(args) if isinstance(value, float)), 0)
        return bool(args[at + 1]) if at and args[at] and args[at - 1] > 1 else None
    return False if name in FUSED else None


@dataclass(slots=True, eq=False)
class Site:
    """A line that runs a module in train mode.

    Rollouts, momentum encoders, pseudo-labels and GANs do so without grad too, but their results
    feed a graph.
    """

    stack: Stack
    module: str
    layer: Stack
    # For a line that runs with grad: those that do so for the same module.
    peers: "list[Site] | None"
    is_meant: bool = False
    meets_labels: bool = False
    measured: Stack | None = None
    first_step: int = 0
    is_repeated: bool = False

    def is_evaluation(self) -> bool:
        if self.is_meant or not self.measured:
            return False
        # With grad, it may be a first look at the loss, or a forward whose backward is to come.
        return self.peers is None or (self.is_repeated and any(p.is_meant for p in self.peers))


class EvaluationInTrainMode(Check):
    topic = summary.EVALUATION_MODE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sites: dict[object, Site] = {}
        self._peers: IdentityMap[list[Site]] = IdentityMap()
        # By storage, since `Variable(x)` makes a tensor that no operation returns.
        self._marks: IdentityMap[frozenset[Site]] = IdentityMap()
        self._has_tagged = False

    def operation(self, call: Call) -> None:
        sites = self._follow(call) if self._marks else frozenset()
        if call.name in MODAL and not call.is_in_checkpoint:
            mode = is_training(call)
            if mode is False and not call.with_grad:
                self.has_looked()
            elif mode and (site := self._site(call)) and not site.is_meant:
                sites |= {site}
        # Batch norm also writes to its statistics, which later forwards read.
        results = call.results[:1] if call.name == "batch_norm" else call.results
        for result in results if sites else ():
            if not isinstance(result, nn.Parameter) and (record := self.ledger.record(result)):
                self._marks[record] = sites
                if (node := node_of(result)) is not None:
                    node.metadata[SITES], self._has_tagged = sites, True

    def before_backward(self, backward: Backward) -> None:
        if self._has_tagged and not all(site.is_meant for site in self._sites.values()):
            for node in backward.nodes:
                for site in node.metadata.get(SITES, ()):
                    site.is_meant = True

    def _follow(self, call: Call) -> frozenset[Site]:
        records = map(self.ledger.record, sources(call.name, call.operands))
        marks = [mark for mark in map(self._marks.get, records) if mark]
        if not marks or call.name in SAMPLING:
            return frozenset()
        # Monte Carlo dropout gathers several draws for the same input, and averages them.
        is_ensemble = call.name == "stack" and len(marks) > 1 and call.operands[0].dim() > 1
        has_graph = call.with_grad and any(result.requires_grad for result in call.results)
        for site in (sites := frozenset().union(*marks)):
            site.is_meant |= is_ensemble or (has_graph and site.peers is None)
        sites = frozenset(site for site in sites if not site.is_meant)
        if sites and self._is_measurement(call, sites):
            self.has_looked()
            for site in sites:
                if not site.measured:
                    site.measured, site.first_step = capture(), self.training.steps
                site.is_repeated |= site.first_step != self.training.steps
        return sites

    def _is_measurement(self, call: Call, sites: frozenset[Site]) -> bool:
        name, result = call.name.strip("_"), call.results[0]
        if name in LOSSES:
            # A loss for each sample may serve to choose what to train on.
            for site in sites:
                site.meets_labels = True
            return not result.dim()
        if name not in COMPARISONS and name not in PAIRINGS and name not in TOTALS:
            return False
        labels = [t for t in call.operands if t.dim() and self.ledger.record(t) not in self._marks]
        if name in COMPARISONS:
            return bool(labels)
        # A metric by hand, such as an error or an overlap, pairs the two and adds them up.
        if result.is_nested or outermost_call():
            return False
        if name in PAIRINGS and result.numel() > 1 and any(t.shape == result.shape for t in labels):
            for site in sites:
                site.meets_labels = True
        return name in TOTALS and result.numel() == 1 and all(site.meets_labels for site in sites)

    def _site(self, call: Call) -> Site | None:
        outermost = outermost_call()
        if outermost is None or not outermost.module.training:
            return None
        module, stack = outermost.module, capture(outermost.caller)
        key = *stack.user, stack.library, call.with_grad
        if (site := self._sites.get(key)) is None:
            site = self._sites[key] = Site(stack, model_name(module), capture(), None)
            if call.with_grad:
                site.peers = self._peers[module] = self._peers.get(module) or []
                site.peers.append(site)
        return site

    def conclude(self) -> None:
        for site in filter(Site.is_evaluation, list(self._sites.values())):
            message = (
                f"`{site.module}` is evaluated in train mode, with dropout on or batch "
                "statistics being updated, so the measurement is off; call `eval()` first"
            )
            layer = None if site.layer.spot == site.stack.spot else site.layer
            others = (layer, "this depends on the mode"), (site.measured, "measured here")
            self.report(Finding("TL804", message, site.stack, others))


@dataclass(slots=True)
class Runs:
    """How a module has run with grad since its last step."""

    in_train_mode: bool = False
    in_eval_mode: Stack | None = None
    was_trained: bool = False
    steps_in_eval_mode: int = 0


class TrainingInEvalMode(Check):
    topic = summary.TRAINING_MODE

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._modules: IdentityMap[Runs] = IdentityMap()

    def operation(self, call: Call) -> None:
        if call.name not in MODAL or not call.with_grad or is_training(call) is None:
            return
        if (outermost := outermost_call()) is None:
            return
        module = outermost.module
        if (runs := self._modules.get(module)) is None:
            runs = self._modules[module] = Runs()
        if module.training:
            runs.in_train_mode = True
        # Eval mode from the start, or in some layers alone, is a choice.
        elif runs.was_trained and not runs.in_train_mode:
            if not runs.in_eval_mode and any(part.training for part in module.modules()):
                runs.in_train_mode = True
            else:
                runs.in_eval_mode = capture(outermost.caller)

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        active = [
            pair for pair in self._modules.items() if pair[1].in_train_mode or pair[1].in_eval_mode
        ]
        stepped = {id(p) for p in parameters if p.grad is not None} if active else ()
        for module, runs in active:
            if not any(id(parameter) in stepped for parameter in module.parameters()):
                continue
            self.has_looked()
            runs.steps_in_eval_mode = 0 if runs.in_train_mode else runs.steps_in_eval_mode + 1
            if runs.steps_in_eval_mode == 2 and runs.in_eval_mode:
                message = (
                    f"`{model_name(module)}` began its training in train mode and goes on in "
                    "eval mode, without dropout and with frozen batch statistics; call `train()` "
                    "after evaluating"
                )
                self.report(
                    Finding("TL409", message, runs.in_eval_mode, ((capture(), "the step"),))
                )
            runs.was_trained, runs.in_train_mode, runs.in_eval_mode = True, False, None
