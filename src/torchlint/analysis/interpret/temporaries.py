"""The variables that no iteration of a loop passes on, to the next one or to the code after it.

Forgetting them between iterations loses nothing, and keeps their earlier values from piling up.
"""

from torchlint.core.reads import memoized
from torchlint.ir import nodes

Loop = nodes.For | nodes.While
# For each variable that is sure to be set: the innermost loop whose current iteration has set it.
Setters = dict[str, Loop | None]


@memoized(1024)
def of_loops(function: nodes.Function) -> dict[Loop, set[str]]:
    flow = _Flow()
    flow.follow_all(function.body, {}, None)
    own = set(function.bound).difference(function.outer, flow.captured)
    return {
        loop: own - {name for name, setter in flow.reads if setter in around}
        for loop, around in flow.around.items()
    }


class _Flow:
    def __init__(self) -> None:
        self.reads: set[tuple[str, Loop | None]] = set()
        self.captured: set[str] = set()
        self.around: dict[Loop, list[Loop | None]] = {}  # None stands for the function

    def follow_all(self, body: list[nodes.Node], setters: Setters, loop: Loop | None) -> Setters:
        setters = dict(setters)
        for statement in body:
            self._follow(statement, setters, loop)
        return setters

    def _follow(self, node: nodes.Node, setters: Setters, loop: Loop | None) -> None:
        match node:
            case nodes.Function() | nodes.Class():
                self.captured |= nodes.names_in(node)
            case nodes.Assign(value=nodes.Node() as value):
                self._follow(value, setters, loop)
                for target in node.targets:
                    self._set(target, setters, loop)
            case nodes.If():
                self._follow(node.test, setters, loop)
                then = self.follow_all(node.body, setters, loop)
                otherwise = self.follow_all(node.otherwise, setters, loop)
                setters |= then.items() & otherwise.items()
            case nodes.For() | nodes.While():
                self.around[node] = [loop, *(self.around[loop] if loop else ())]
                iteration = dict(setters)
                if isinstance(node, nodes.For):
                    self._follow(node.iterable, setters, loop)
                    self._set(node.target, iteration, node)
                else:
                    self._follow(node.test, iteration, node)
                self.follow_all(node.body, iteration, node)
                self.follow_all(node.otherwise, setters, loop)
            case nodes.With():
                for part in nodes.children(node):
                    self._follow(part, setters, loop)
            case nodes.Try() | nodes.Handler():  # any part of it may be skipped
                for part in nodes.children(node):
                    self._follow(part, dict(setters), loop)
            case _:  # a `:=` may be skipped too, so its target only counts as read
                for part in nodes.walk(node):
                    if type(part) is nodes.Name:
                        self.reads.add((part.name, setters.get(part.name)))
                    elif type(part) is nodes.Function:
                        self.captured |= nodes.names_in(part)

    def _set(self, target: nodes.Node, setters: Setters, loop: Loop | None) -> None:
        if type(target) is nodes.Name:
            setters[target.name] = loop
        elif isinstance(target, nodes.Display | nodes.Starred):
            for part in nodes.children(target):
                self._set(part, setters, loop)
        else:
            self._follow(target, setters, loop)
