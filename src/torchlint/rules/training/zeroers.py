"""Which of a project's functions zero gradients, for calls that the analysis cannot follow."""

from functools import cached_property

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query import callees
from torchlint.analysis.query.assignments import assignments
from torchlint.analysis.query.subclasses import subclasses
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name
from torchlint.knowledge import training
from torchlint.project.modules import LoadedModule, Project


class Zeroers:
    def __init__(self, module: LoadedModule, project: Project) -> None:
        self._project, self._around = project, project.around(module.source)

    @cached_property
    def exist(self) -> bool:
        modules = map(self._project.module_at, sorted(self._files))
        return any(module is None or _zeroers_in(module.ir) for module in modules)

    def is_defined(self, name: str) -> bool:
        """Whether the project has a function of this name, whatever it does."""
        return bool(self._around.files_defining(name))

    def may_run(self, call: Invocation) -> bool:
        """Whether a call that is not followed may run one that zeroes on behalf of its caller."""
        if function := callees.function(call):
            return function.node in _zeroers_in(function.scope.module.ir)
        name, subject = callees.method(call), callees.receiver(call)
        if type(subject) is Instance and not (subject.cls and subject.cls.has_hidden_base):
            return self.overrides(call)
        return bool(name) and self.any_named(name)

    def overrides(self, call: Invocation) -> bool:
        """Whether the method zeroes in some subclass of the receiver's class."""
        name, subject = callees.method(call), callees.receiver(call)
        cls = subject.cls if type(subject) is Instance else None
        if not (cls and name and self._files):
            return False
        return any(
            method in _zeroers_in(root) or any(map(self.any_named, _called_by(method)))
            for root, node in subclasses(self._project, self._around, cls)
            for method in node.body
            if type(method) is nodes.Function and method.name == name
        )

    def any_named(self, name: str) -> bool:
        """Whether a zeroing function has this name. An unknown receiver may have it."""
        paths = self._files.intersection(self._around.files_defining(name)) if self._files else ()
        return any(
            module is None or any(node.name == name for node in _zeroers_in(module.ir))
            for module in map(self._project.module_at, sorted(paths))
        )

    @cached_property
    def _files(self) -> set[str]:
        return {
            *self._around.files_with_attribute("zero_grad", "call", "read"),
            *self._around.files_with_attribute("grad", "store"),
            *set(self._around.files_with_attribute("grad", "read")).intersection(
                self._around.files_with_attribute("zero_", "call")
            ),
        }


def _called_by(method: nodes.Function) -> list[str]:
    calls = (node for node in nodes.find(nodes.Call, *method.body))
    return sorted({last_name(call.function) for call in calls} - {""})


def zeroes(definition: nodes.Node) -> bool:
    """Whether a function or a class has code that zeroes or replaces gradients."""
    named = nodes.attributes_in(definition)
    if "zero_grad" in named or named >= {"grad", "zero_"}:
        return True
    return "grad" in named and any(each.name == "grad" for each in assignments([definition]))


@memoized(32)
def _zeroers_in(root: nodes.Module) -> set[nodes.Function]:
    """A function that runs a backward is left out, since it zeroes for that."""
    mentions = {
        node: names
        for node in nodes.find(nodes.Function, root)
        if training.BACKWARD_METHODS.isdisjoint(names := nodes.names_in(*node.body))
    }
    found: set[nodes.Function] = set()
    new = set(filter(zeroes, mentions))
    while new:
        found |= new
        called = {node.name for node in new}
        new = {node for node, names in mentions.items() if names & called} - found
    return found
