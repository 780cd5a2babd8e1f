"""The machine, put together from its parts."""

from torchlint.analysis.interpret import (
    attributes,
    calls,
    classes,
    instances,
    introspection,
    items,
    libraries,
    registries,
    scopes,
)
from torchlint.analysis.interpret.expressions import EVALUATORS
from torchlint.analysis.interpret.statements import EXECUTORS
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Value
from torchlint.analysis.semantics import attention, einops, externals, widening
from torchlint.ir import nodes

# Importing these registers their models.
_MODEL_SOURCES = (attention, einops, introspection)


class Interpreter(Machine):
    __slots__ = ()

    call = calls.call
    call_method = calls.call_method
    call_installed = libraries.call
    build = instances.build
    attribute = attributes.attribute
    class_member = classes.find
    register = registries.register
    scope_of = scopes.module_scope
    iterate = items.iterate
    stand_in = widening.stand_in

    def evaluate(self, node: nodes.Node) -> Value:
        return EVALUATORS[type(node)](self, node)

    def execute(self, body: list[nodes.Node]) -> None:
        self.spend(len(body))
        for statement in body:
            if not self.path:
                return
            EXECUTORS[type(statement)](self, statement)

    def knows(self, name: str) -> bool:
        return externals.is_known(name)
