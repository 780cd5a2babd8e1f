"""Which of a function's variables are read before and after a piece of it.

It goes by the IR, so it covers branches that did not run and holders that are not followed.
"""

from collections.abc import Container

from torchlint.analysis.model.places import Place
from torchlint.analysis.semantics.tensors import DESCRIPTIONS
from torchlint.core.reads import memoized
from torchlint.ir import nodes

SIMPLE_STATEMENTS = (nodes.Assign, nodes.AugAssign, nodes.Discard, nodes.Return)
_LOOPS = (nodes.For, nodes.While, nodes.Comprehension)


class Position:
    """Where a place stands in its function."""

    def __init__(self, place: Place) -> None:
        function, self.node = place.function, place.node
        self.nodes = _nodes_of(place.code)
        # A notebook's magics and skipped cells can read what its top level binds.
        self._unread = frozenset() if function else place.module.source.unread_names
        self.around = around = [node for node in self.nodes if _holds(node, self.node)]
        self.statement = next((n for n in around if isinstance(n, SIMPLE_STATEMENTS)), self.node)
        self._loop = next((node for node in around if isinstance(node, _LOOPS)), None)
        # In a comprehension or a generator, the order of the text is not that of the run.
        self.runs_in_order = not any(type(node) is nodes.Comprehension for node in around) and not (
            function and function.node.is_generator
        )

    def is_read_later(self, name: object) -> bool:
        """Whether the value that a variable has here may be read again."""
        if any(type(node) is nodes.Function and _captures(node, name) for node in self.nodes):
            return True
        if name in self._unread:
            return True
        statement, loop = self.statement, self._loop
        if type(statement) is nodes.Assign and statement.value is self.node:
            if any(type(t) is nodes.Name and t.name == name for t in statement.targets):
                return False
        start = (loop or statement).start
        return any(
            node.start >= min(start, statement.start) and (loop or not _holds(self.node, node))
            for node in self._mentions(name)
        )

    def goes_only_into(self, operands: Container[nodes.Node], name: object, start: int) -> bool:
        """Whether, from an offset up to here, a variable is only used as one of these operands."""
        end, loop = self.statement.start, self._loop
        if loop and not loop.start <= start <= self.statement.end:
            end = loop.end
        elif loop and start > self.statement.end:
            return False
        harmless: set[nodes.Node] = set()
        for node in self.nodes:
            if type(node) is nodes.Attribute and node.name in DESCRIPTIONS:
                harmless.add(node.value)
            elif isinstance(node, nodes.Compare | nodes.Unary):
                harmless.update(nodes.children(node))
            elif type(node) is nodes.Assign:
                harmless.update(node.targets)
        return all(
            node in operands or node in harmless or _holds(self.node, node)
            for node in self._mentions(name)
            if start <= node.start < end
        )

    def _mentions(self, name: object) -> list[nodes.Name]:
        return [node for node in self.nodes if type(node) is nodes.Name and node.name == name]


@memoized(8)
def _nodes_of(scope: nodes.Function | nodes.Module) -> list[nodes.Node]:
    return list(nodes.walk(*scope.body))


def _holds(outer: nodes.Node, inner: nodes.Node) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _captures(function: nodes.Function, name: object) -> bool:
    return name not in function.bound and name in nodes.variables_in(function)
