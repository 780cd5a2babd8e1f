"""What the entries of a file do to the project's definitions, as plain data.

A fact is about a resolved class or function. Only a file that uses the definition can record one,
so a file alone is told the same facts as with its folder.
"""

from torchlint.analysis.model.values import Class, Function
from torchlint.core.diagnostics import Fact


def about(kind: str, subject: Class | Function, *traits: str) -> Fact:
    owner = subject.owner if isinstance(subject, Function) else None
    name = f"{owner.node.name}.{subject.node.name}" if owner else subject.node.name
    return Fact(kind, subject.scope.module.source.path, name, traits)
