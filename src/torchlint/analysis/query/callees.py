"""What a call calls: its name, its receiver, and its code if that is the project's."""

from heapq import merge

from torchlint.analysis.model.events import Invocation, Journal, time_of
from torchlint.analysis.model.values import Bound, Builtin, External, Function, Unknown, Value
from torchlint.analysis.query.queries import identity


def name(call: Invocation) -> str:
    """The last name of a function or a method. A layer, a class and the like have none."""
    callee = call.callee
    if type(callee) is External:
        return callee.name.rpartition(".")[2]
    if type(callee) is Builtin or type(callee) is Unknown:
        return callee.name
    own = function(call)
    return own.node.name if own else ""


def library_name(call: Invocation) -> str:
    """The dotted name of a library's function or class, and otherwise ""."""
    return call.callee.name if type(call.callee) is External else ""


def function(call: Invocation) -> Function | None:
    """The function or the method, if its code is in sight."""
    callee = call.callee.function if type(call.callee) is Bound else call.callee
    return callee if type(callee) is Function else None


def receiver(call: Invocation) -> Value:
    """What a method is called on, whether or not its code is in sight, or else what is called."""
    callee = call.callee
    if type(callee) is Builtin or type(callee) is Bound:
        return callee.receiver
    return callee.parent if type(callee) is Unknown and callee.parent and callee.name else callee


def method(call: Invocation) -> str:
    """The name of a method, and otherwise ""."""
    return "" if receiver(call) is call.callee else name(call)


def calls(journal: Journal, *wanted: str) -> list[Invocation]:
    """The calls of these, in order of time.

    "torch.load" is a library's function, ".step" is a method, and "join" is anything of that name.
    """
    by_name = journal.by(Invocation, name)
    groups = [
        [call for call in by_name.get(each.rpartition(".")[2], ()) if _is_call_of(call, each)]
        for each in wanted
    ]
    journal.logic.spend(sum(map(len, groups)))
    return list(merge(*groups, key=time_of))


def calls_of(journal: Journal, callee: Value) -> list[Invocation]:
    """The calls of a module, or of anything else that is called itself."""
    return journal.by(Invocation, _identity).get(identity(callee), [])


def calls_of_any(journal: Journal, kind: type[Value]) -> list[Invocation]:
    """The calls of all values of a kind, in order of time."""
    found = journal.by(Invocation, _kind).get(kind, [])
    journal.logic.spend(len(found))
    return found


def _kind(call: Invocation) -> type:
    return type(call.callee)


def _identity(call: Invocation) -> object:
    return identity(call.callee)


def _is_call_of(call: Invocation, wanted: str) -> bool:
    if wanted.startswith("."):
        return receiver(call) is not call.callee
    return "." not in wanted or library_name(call) == wanted
