"""Where in its function a call is written."""

from collections.abc import Iterator

from torchlint.analysis.model.places import Place
from torchlint.core.reads import memoized
from torchlint.ir import nodes

parents_in = memoized(8)(nodes.parents)


def ancestors(place: Place) -> list[nodes.Node]:
    """What is around a place in its function or file, innermost first."""
    parents = parents_in(place.code)
    found = [place.node]
    while found[-1] in parents:
        found.append(parents[found[-1]])
    return found[1:]


def is_periodic(place: Place, since: Place) -> bool:
    """Whether a test of a remainder, written after `since`, decides if a place runs."""
    return any(
        tests_remainder(node.test)
        for node in ancestors(place)
        if type(node) is nodes.If and since.node.start < node.start
    )


def tests_remainder(test: nodes.Node) -> bool:
    return any(part.operator == "mod" for part in nodes.find(nodes.Binary, test))


def is_in_loop(place: Place) -> bool:
    """Whether a place is written in a loop or a comprehension."""
    return any(
        isinstance(node, nodes.For | nodes.While | nodes.Comprehension) for node in ancestors(place)
    )


def exits(*code: nodes.Node) -> set[str]:
    """Which of "return", "break", "continue" and "raise" some code has."""
    jumps = (node for node in nodes.walk(*code) if isinstance(node, nodes.Return | nodes.Jump))
    return {getattr(node, "kind", "return") for node in jumps}


def always_evaluated(node: nodes.Node) -> Iterator[nodes.Node]:
    """A node, and those of its parts that run whenever it does."""
    yield node
    match node:
        case nodes.If() | nodes.Conditional() | nodes.While():
            parts = [node.test]
        case nodes.Boolean():
            parts = [node.left]
        case nodes.For():
            parts = [node.iterable]
        case nodes.Comprehension():
            parts = [node.clauses[0].iterable]
        case nodes.Function() | nodes.Try():
            parts = []
        case _:
            parts = nodes.children(node)
    for part in parts:
        yield from always_evaluated(part)
