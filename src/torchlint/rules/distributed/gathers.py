"""Gradients that get lost, or mixed up, where ranks exchange tensors."""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Gathering
from torchlint.analysis.model.events import Backward, Discarded, Invocation, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import Reach, leading_to, walk
from torchlint.analysis.model.values import GraphNode
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.assignments import last_name, sources
from torchlint.analysis.semantics.losses import is_part_of_criterion
from torchlint.ir import nodes
from torchlint.knowledge import distributed

_JOINS = frozenset({"cat", "concat", "concatenate", "stack", "vstack", "item assignment", "copy_"})


def cut_gathers(journal: Journal) -> Iterator[tuple[Place, Place, Place]]:
    """Each `all_gather` whose results a loss uses, after the place to report and before its use."""
    logic = journal.logic
    for gathering in journal.all(Gathering):
        for backward in journal.around(Backward, gathering.time):
            if backward.time < gathering.time or not logic.overlap(backward.guard, gathering.guard):
                continue
            reach = walk(logic, backward.roots)
            runs = logic.assuming(reach.get(gathering.node, 0), gathering.supposed)
            if not logic.is_usual(
                logic.both(logic.assuming(backward.guard, gathering.supposed), runs)
            ):
                continue
            users = leading_to(reach, [gathering.node])
            is_loss = backward.kind == "backward" or any(map(is_part_of_criterion, users))
            if is_loss and not _is_put_back(gathering.node, users):
                uses = [node.place for node in reversed(users) if node.place]
                losses = (n.place for n in reversed(users) if n.place and is_part_of_criterion(n))
                meeting = gathering.place.beside(next(losses, backward.place))
                # A helper that gathers may serve metrics too, so another file's is not at fault.
                anchor = gathering.place.last_in(meeting.module)
                if anchor and anchor.in_project:
                    yield anchor, gathering.place, next(iter(uses), backward.place)


def _is_put_back(gather: GraphNode, users: Reach) -> bool:
    """Whether the gathered tensors are joined with something that has a history of its own."""
    return any(
        user.is_guessed
        or (
            user.operation in _JOINS
            and any(parent is not gather and parent not in users for _, parent in user.parents)
            and not all(parent.operation == gather.operation for _, parent in user.parents)
        )
        for user in users
    )


def discarded_results(journal: Journal) -> Iterator[Invocation]:
    """Calls of collectives that return their result, where nothing takes it."""
    discarded = {event.place.node for event in journal.all(Discarded)}
    for event in callees.calls(journal, *distributed.FUNCTIONAL):
        if event.place.node in discarded:
            yield event


def slices_reduced(journal: Journal) -> Iterator[tuple[Place, nodes.Node]]:
    """In the backward of a gather, each `all_reduce` of the rank's own slice, with that slice."""
    gathers = (event.place.function for event in callees.calls(journal, *distributed.GATHERS))
    classes = {function.owner.node for function in gathers if function and function.owner}
    for event in callees.calls(journal, "torch.distributed.all_reduce"):
        function, call = event.place.function, event.place.node
        if not (function and function.owner and function.owner.node in classes):
            continue
        is_backward = function.node.name == "backward" and event.place.in_project
        if is_backward and "torch.autograd.Function" in queries.library_bases(function.owner):
            if type(call) is nodes.Call and call.arguments:
                found = sources(call.arguments[0].value, function.node, ())
                if len(found) == 1 and found[0] and found[0].start < call.end:
                    if _is_own_slice(found[0], function.node):
                        yield event.place, found[0]


def _is_own_slice(node: nodes.Node, backward: nodes.Function) -> bool:
    """Whether it is one part of the incoming gradients, picked neither by a loop nor a constant."""
    if type(node) is not nodes.Subscript or type(node.value) is not nodes.Name:
        return False
    loops = any(isinstance(part, nodes.For | nodes.Clause) for part in nodes.walk(backward))
    chosen_by = set(map(last_name, nodes.walk(node.index))) - {""}
    return (
        node.value.name in (parameter.name for parameter in backward.parameters[1:])
        and bool(chosen_by)
        and not loops
    )
