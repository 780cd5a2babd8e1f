"""Trainable parameters without a gradient, for which DistributedDataParallel would wait."""

from collections import defaultdict

from torch import Tensor
from torch.optim import Optimizer

from torchlint.trace import summary
from torchlint.trace.backwards import Backward
from torchlint.trace.checks.check import Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.naming import describe
from torchlint.trace.stacks import capture


class Unused(Check):
    topic = summary.UNUSED

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reached: IdentityMap[bool] = IdentityMap()
        self._reported: IdentityMap[bool] = IdentityMap()

    def before_backward(self, backward: Backward) -> None:
        for leaf in backward.leaves:
            self._reached[leaf] = True

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        unused = [parameter for parameter in trainable if not self._reached.pop(parameter)]
        if len(unused) == len(trainable):
            return
        self.has_looked()
        by_line = defaultdict(list)
        for parameter in unused:
            if parameter not in self._reported:
                self._reported[parameter] = True
                made = self.training.made.get(parameter)
                by_line[made and made.spot].append(parameter)
        for group in by_line.values():
            message = (
                f"a step passes with no gradient for {describe(group)}, which "
                "DistributedDataParallel would wait for; remove or freeze the layer, or pass "
                "`find_unused_parameters=True`"
            )
            made, step = self.training.made.get(group[0]), capture()
            others = ((made and step, "the step"),)
            self.report(Finding("TL601", message, made or step, others, is_reached=False))
