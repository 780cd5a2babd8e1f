"""The project's subclasses of a class, which need not have run."""

from collections.abc import Iterator

from torchlint.analysis.model.values import Class
from torchlint.analysis.plan import definitions
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.project.index.surroundings import Surroundings
from torchlint.project.modules import Project


def subclasses(
    project: Project, around: Surroundings, cls: Class
) -> Iterator[tuple[nodes.Module, nodes.Class]]:
    """The subclasses at any distance, each with the file that it is in."""
    home, names = cls.scope.module, {cls.node.name}
    for node in _classes(home.ir):
        if not names.isdisjoint(nodes.names_in(*node.bases)):
            names.add(node.name)
            yield home.ir, node
    for path, name in around.subclasses(cls.node.name, home.source.path):
        if module := project.module_at(path):
            yield from ((module.ir, n) for n in _classes(module.ir) if n.name == name)


@memoized(16)
def _classes(module: nodes.Module) -> list[nodes.Class]:
    return [node for *_, node in definitions.within(module) if type(node) is nodes.Class]
