"""A module without the bodies of the functions that an analysis never read."""

import re
from collections.abc import Iterable, Iterator

from torchlint.core import reads
from torchlint.ir import nodes
from torchlint.project.store import digest
from torchlint.source.file import LINE_END

# These change what a module offers, from inside a function.
_GLOBAL = re.compile(r"global\b(?:\\\s+|.)*")


class Bodies:
    """The outermost functions of a module, with a digest of each body and one of the rest."""

    def __init__(self, module: nodes.Module, text: str) -> None:
        self._ends: list[int] = []
        self._digests: list[str] = []
        rest, done = [], 0
        with reads.recording():
            for function in _outermost(module):
                start, end = _body_of(function, text)
                self._ends.append(function.end)
                self._digests.append(digest(text[start:end]))
                rest.append(text[done:start])
                done = end
        self._rest = digest("\0".join([*rest, text[done:], *_GLOBAL.findall(text)]))

    def among(self, parts: reads.Reads) -> tuple[int, ...]:
        """The positions of the functions that were read."""
        return tuple(position for position, end in enumerate(self._ends) if end in parts)

    def digest_with(self, positions: Iterable[int]) -> str:
        """A digest of the text without the other functions' bodies."""
        known = (position for position in positions if position < len(self._digests))
        return digest(self._rest + "".join(self._digests[position] for position in known))


def _outermost(holder: nodes.Node) -> Iterator[nodes.Function]:
    for node in nodes.children(holder):
        if type(node) is nodes.Function and node.name != "<lambda>":
            yield node
        elif hasattr(node, "body") and type(node) is not nodes.Function:
            yield from _outermost(node)


def _body_of(function: nodes.Function, text: str) -> tuple[int, int]:
    """From the last parameter to the end of the last line."""
    start = max([function.end, *(node.end for node in nodes.walk(*function.parameters[-1:]))])
    end = max([start, *(node.end for node in nodes.walk(*function.body[-1:]))])
    line_end = LINE_END.search(text, end)
    return start, line_end.start() if line_end else len(text)
