"""What the entries of a file do to the project's definitions, as plain data.

A fact is about a resolved class or function. Only a file that uses the definition can record one,
so a file alone is told the same facts as with its folder.
"""

from collections.abc import Iterator

from torchlint.analysis.model.values import Class, Function
from torchlint.core.diagnostics import Fact
from torchlint.rules.context import Context


def about(kind: str, subject: Class | Function, *traits: str) -> Fact:
    owner = subject.owner if isinstance(subject, Function) else None
    name = f"{owner.node.name}.{subject.node.name}" if owner else subject.node.name
    return Fact(kind, subject.scope.module.source.path, name, traits)


def about_program(context: Context, kind: str, *traits: str) -> Iterator[Fact]:
    """For a definition that is out of sight: a fact about each file that the entries have used."""
    for module in (context.module, *context.journal.modules):
        if module is context.module or not context.project.library_of(module):
            yield Fact(kind, module.source.path, traits=traits)
