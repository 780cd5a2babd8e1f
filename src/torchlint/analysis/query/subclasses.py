"""The project's subclasses of a class, which need not have run."""

from collections.abc import Iterator

from torchlint.analysis.model.values import Class
from torchlint.ir import nodes
from torchlint.project.index.surroundings import Surroundings
from torchlint.project.modules import Project


def subclasses(
    project: Project, around: Surroundings, cls: Class
) -> Iterator[tuple[nodes.Module, nodes.Class]]:
    """The subclasses at any distance, each with the file that it is in."""
    home, names = cls.scope.module, {cls.node.name}
    for node in home.classes:
        if not names.isdisjoint(nodes.names_in(*node.bases)):
            names.add(node.name)
            yield home.ir, node
    for path, name in around.subclasses(cls.node.name, home.source.path):
        if module := project.module_at(path):
            yield from ((module.ir, n) for n in module.classes if n.name == name)
