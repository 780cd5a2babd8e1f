"""Changes to a program that leave what it does alone, and so must leave its findings alone."""

import ast
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Change = Callable[[ast.Module], None]
Position = tuple[int, int]  # a line and a column, both from 1
Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef

LICENCE = "# Licensed under the terms in the notice file that comes with this program.\n" * 120
REMARK = "  # no_grad, detach(), self._modules, loss.backward(), DataParallel, inplace, zero_grad"
NOTE = 'NOTE = "call loss.backward() yourself"'
HELPER = "def unrelated_{n}(a):\n    return a + {n}\n"
NEIGHBOUR = """
class Neighbour{n}(own_nn.Module):
    def __init__(self, width=8, depth=3):
        super().__init__()
        self.blocks = own_nn.ModuleList(own_nn.Linear(width, width) for _ in range(depth))
        self.norm = own_nn.LayerNorm(width)

    def forward(self, x, mask=None):
        for block in self.blocks:
            x = x + block(self.norm(x)).tanh()
            if mask is not None:
                x = x * mask
        return x
"""


@dataclass(frozen=True)
class Rewritten:
    text: str
    # Where each statement starts, and where it did before the changes. In order.
    starts: list[tuple[Position, Position]]

    def origin(self, line: int, column: int) -> Position:
        """Where the statement at this place stood, which names a finding across rewrites."""
        return self.starts[bisect_right(self.starts, (line, column), key=lambda s: s[0]) - 1][1]


def unchanged(text: str) -> Rewritten:
    return _traced(text, ast.parse(text))


def rewrite(text: str, changes: Iterable[Change], with_comments: bool = False) -> Rewritten:
    """The text loses its comments. It may get a licence, and remarks full of torch's words."""
    tree = ast.parse(text)
    for change in changes:
        change(tree)
    text = ast.unparse(tree) + "\n"
    return _traced(LICENCE + _with_remarks(text) if with_comments else text, tree)


def _traced(text: str, origins: ast.Module) -> Rewritten:
    pairs = zip(_statements(ast.parse(text)), _statements(origins), strict=True)
    return Rewritten(text, sorted((_start(now), _start(before)) for now, before in pairs))


def _statements(tree: ast.Module) -> list[ast.stmt]:
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            nodes += getattr(node, field, ())
    return [node for node in nodes if isinstance(node, ast.stmt)]


def _start(statement: ast.stmt) -> Position:
    first = next(iter(getattr(statement, "decorator_list", ())), statement)
    return first.lineno, statement.col_offset + 1


def _with_remarks(text: str) -> str:
    lines = text.split("\n")
    for statement in _statements(ast.parse(text)):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
            lines[statement.end_lineno - 1] += REMARK
    return "\n".join(lines)


def strip_docstrings(tree: ast.Module) -> None:
    for node in [tree, *_statements(tree)]:
        if isinstance(node, ast.Module | Definition) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.copy_location(ast.Pass(), node.body[0])]


def append_note(tree: ast.Module) -> None:
    tree.body += ast.parse(NOTE).body


def append_helpers(tree: ast.Module) -> None:
    tree.body += ast.parse("".join(HELPER.format(n=n) for n in range(20))).body


def add_neighbours(tree: ast.Module) -> None:
    """Faultless modules, ahead of the first definition."""
    text = "import torch.nn as own_nn" + "".join(NEIGHBOUR.format(n=n) for n in range(2))
    places = (index for index, node in enumerate(tree.body) if isinstance(node, Definition))
    place = next(places, len(tree.body))
    tree.body[place:place] = ast.parse(text).body


def reverse_definitions(tree: ast.Module) -> None:
    """Reverse each stretch of classes and functions, as far as none needs an earlier one."""
    body: list[ast.stmt] = []
    stretch: list[Definition] = []
    for node in tree.body:
        if isinstance(node, Definition):
            stretch.append(node)
        else:
            body += [*_reversed(stretch), node]
            stretch = []
    tree.body = body + _reversed(stretch)


def _reversed(stretch: list[Definition]) -> list[Definition]:
    mentions = {node: _names([node]) for node in stretch}
    needs = {}
    for node in stretch:
        needs[node] = _names(_evaluated_at_once(node))
        # What a definition evaluates may call whatever is above it.
        for earlier in reversed(stretch[: stretch.index(node)]):
            if earlier.name in needs[node]:
                needs[node] |= mentions[earlier]
    order: list[Definition] = []
    for node in stretch:
        tied = [
            index
            for index, other in enumerate(order, 1)
            if other.name == node.name or other.name in needs[node] or node.name in needs[other]
        ]
        order.insert(max(tied, default=0), node)
    return order


def _evaluated_at_once(node: ast.stmt) -> list[ast.AST]:
    if isinstance(node, ast.ClassDef):
        parts = [part for statement in node.body for part in _evaluated_at_once(statement)]
        return [*node.decorator_list, *node.bases, *node.keywords, *parts]
    if isinstance(node, Definition):
        return [*node.decorator_list, node.args, *filter(None, [node.returns])]
    return [node]


def _names(roots: Iterable[ast.AST]) -> set[str]:
    return {node.id for root in roots for node in ast.walk(root) if isinstance(node, ast.Name)}
