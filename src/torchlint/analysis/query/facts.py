"""What the entries of a file do to the project's definitions, as plain data.

A fact is about a resolved class or function. Only a file that uses the definition can record one,
so a file alone is told the same facts as with its folder.
"""

from torchlint.analysis.model.events import Invocation, Journal, Store
from torchlint.analysis.model.values import Bound, Class, Function
from torchlint.analysis.query.hugging_face import given_to_trainers
from torchlint.analysis.query.plain_containers import with_called_items
from torchlint.core.diagnostics import Fact

CALLED_WITHOUT_GRAD = "called without grad"
GIVEN_TO_TRAINER = "given to a Trainer"


def about(kind: str, subject: Class | Function, *traits: str) -> Fact:
    owner = subject.owner if isinstance(subject, Function) else None
    name = f"{owner.node.name}.{subject.node.name}" if owner else subject.node.name
    return Fact(kind, subject.scope.module.source.path, name, traits)


def items_called(store: Store) -> Fact:
    """A forward calls the items of the attribute that a constructor sets."""
    assert store.place.function
    return about(f"has the items of `{store.name}` called", store.place.function)


def recorded(journal: Journal) -> set[Fact]:
    without_grad = {
        call.callee.function
        for call in journal.all(Invocation)
        if not call.grad and type(call.callee) is Bound
    }
    return {
        *(about(CALLED_WITHOUT_GRAD, method) for method in without_grad),
        *(about(GIVEN_TO_TRAINER, cls) for cls in given_to_trainers(journal)),
        *(items_called(store) for store in with_called_items(journal) if store.place.function),
    }
