"""The parts of a file in which an edit may do more than it says."""

from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name
from torchlint.knowledge import errors
from torchlint.project.modules import LoadedModule


class Regions:
    """Regions as a byte for every character of the text, so that a question takes no search."""

    def __init__(self, module: LoadedModule) -> None:
        size = len(module.source.text) + 1
        self._strings, self._handled, self._unpacking = (bytearray(size) for _ in range(3))
        self._imports: list[nodes.Import] = []
        for node in nodes.walk(module.ir):
            match node:
                case nodes.Import():
                    self._imports.append(node)
                case nodes.Opaque(kind="text"):
                    _mark(self._strings, node.start + 1, node.end)
                case nodes.Try() if any(map(_carries_on, node.handlers)):
                    _mark(self._handled, node.start, node.handlers[0].start)
                case nodes.With(manager=nodes.Call(function=manager)):
                    if last_name(manager) in errors.CATCHING_MANAGERS:
                        _mark(self._handled, node.start, node.end)
                case nodes.Call() if node.keyword("**"):
                    _mark(self._unpacking, node.function.end, node.end)
                    for given in node.arguments:
                        _mark(self._unpacking, given.value.start, given.value.end, False)

    def is_in_string(self, offset: int) -> bool:
        return bool(self._strings[offset])

    def is_handled(self, offset: int) -> bool:
        """Whether the function goes on if torch raises there."""
        return bool(self._handled[offset])

    def is_beside_unpacking(self, start: int, end: int) -> bool:
        """Whether a range touches the argument list of a call with `**`, outside the values."""
        return any(self._unpacking[start : max(end, start + 1)])

    def imports_in(self, start: int, end: int) -> list[str]:
        """The variables whose imports overlap a range."""
        return [node.name for node in self._imports if start < node.end and node.start < end]


regions_of = memoized(16)(Regions)


def _mark(region: bytearray, start: int, end: int, is_inside: bool = True) -> None:
    region[start:end] = bytes([is_inside]) * max(end - start, 0)


def _carries_on(handler: nodes.Handler) -> bool:
    """Whether a handler may catch one of torch's errors, and then lets the program continue."""
    caught = handler.caught.items if type(handler.caught) is nodes.Display else [handler.caught]
    if all(kind and last_name(kind) in errors.NOT_FROM_FAULTS for kind in caught):
        return False
    last = handler.body[-1] if handler.body else None
    if type(last) is nodes.Discard and type(last.value) is nodes.Call:
        if last_name(last.value.function) == "exit":
            return False
    if type(last) is nodes.Jump and last.kind == "raise":
        return False
    parts = list(nodes.walk(*handler.body))
    raises = any(type(node) is nodes.Jump and node.kind == "raise" for node in parts)
    texts = (str(node.value) for node in parts if type(node) is nodes.Literal)
    return not (raises and any(errors.OUT_OF_MEMORY in text.lower() for text in texts))
