"""The classes and functions whose entries an edit touches, which an editor runs first."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import pairwise

from torchlint.analysis.plan.uses import Definition
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule


def touched(module: LoadedModule, lines: Iterable[int]) -> frozenset[str] | None:
    """The names of the definitions at these lines, and of what may call the functions among them.

    A class has its entries in any case. A function has one only if no other has run it, so alone it
    could give a finding that the file does not. None if it takes the top level or half the file.
    """
    source, body = module.source, module.ir.body
    firsts = [source.position(_start(statement))[0] for statement in body]
    at_lines = {body[max(bisect_right(firsts, line) - 1, 0)] for line in lines if body}
    edited = [node for node in at_lines if isinstance(node, Definition)]
    if not edited or len(edited) < len(at_lines):
        return None
    mentions = {node: nodes.names_in(node) for node in body}
    for node in edited:
        callers = (other for other in body if node.name in mentions[other] and other not in edited)
        for caller in callers if type(node) is nodes.Function else ():
            if not isinstance(caller, Definition):
                return None
            edited.append(caller)
    spans = zip(body, pairwise([*firsts, len(source.line_starts)]), strict=True)
    length = sum(end - start for node, (start, end) in spans if node in edited)
    return frozenset(n.name for n in edited) if 2 * length < len(source.line_starts) else None


def _start(statement: nodes.Node) -> int:
    decorators = statement.decorators if isinstance(statement, Definition) else []
    return min(node.start for node in [statement, *decorators])
