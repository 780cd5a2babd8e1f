"""The machine, put together from its parts."""

from torchlint.analysis import attributes, calls, instances, items
from torchlint.analysis.expressions import EVALUATORS
from torchlint.analysis.library import externals
from torchlint.analysis.machine import Machine
from torchlint.analysis.statements import EXECUTORS
from torchlint.analysis.values import Value
from torchlint.ir import nodes


class Interpreter(Machine):
    call = calls.call
    call_method = calls.call_method
    build = instances.build
    attribute = attributes.attribute
    iterate = items.iterate

    def evaluate(self, node: nodes.Node) -> Value:
        return EVALUATORS[type(node)](self, node)

    def execute(self, body: list[nodes.Node]) -> None:
        self.effort.spend(len(body))
        for statement in body:
            if not self.path:
                return
            EXECUTORS[type(statement)](self, statement)

    def knows(self, name: str) -> bool:
        return externals.is_known(name)
