"""Which of a project's functions zero gradients, for calls that the analysis cannot follow."""

from functools import cached_property, lru_cache

from torchlint.ir import nodes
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

    def include(self, name: str) -> bool:
        """Whether a function of this name zeroes gradients on behalf of its caller."""
        paths = self._files.intersection(self._around.files_defining(name)) if self._files else ()
        modules = map(self._project.module_at, sorted(paths))
        return any(module is None or name in _zeroers_in(module.ir) for module in modules)

    @cached_property
    def _files(self) -> set[str]:
        return {
            *self._around.files_with_attribute("zero_grad", "call", "read"),
            *self._around.files_with_attribute("grad", "store"),
            *set(self._around.files_with_attribute("grad", "read")).intersection(
                self._around.files_with_attribute("zero_", "call")
            ),
        }


def zeroes(definition: nodes.Node) -> bool:
    """Whether a function or a class has code that zeroes or replaces gradients."""
    return any(map(_is_zeroing, nodes.walk(definition)))


def _is_zeroing(node: nodes.Node) -> bool:
    match node:
        case nodes.Attribute(name="zero_grad") | nodes.Delete(target=nodes.Attribute(name="grad")):
            return True
        case nodes.Assign(targets=targets):
            return any(type(t) is nodes.Attribute and t.name == "grad" for t in targets)
        case nodes.Attribute(name="zero_", value=subject):
            return "grad" in nodes.names_in(subject)
    return False


@lru_cache(maxsize=32)
def _zeroers_in(root: nodes.Module) -> set[str]:
    """A function that runs a backward is left out, since it zeroes for that."""
    mentions = {
        node: names
        for node in nodes.walk(root)
        if type(node) is nodes.Function
        if training.BACKWARD_METHODS.isdisjoint(names := nodes.names_in(*node.body))
    }
    found: set[str] = set()
    new = {node.name for node in mentions if zeroes(node)}
    while new:
        found |= new
        new = {node.name for node, names in mentions.items() if names & new} - found
    return found
