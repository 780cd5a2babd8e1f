"""What a rule builds a fix with."""

from collections.abc import Callable
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING

from torchlint.core.diagnostics import Edit, Fix
from torchlint.ir.nodes import Node
from torchlint.source.file import SourceFile

if TYPE_CHECKING:
    from torchlint.fixes import codemods as codemods
else:

    class _OnFirstUse(ModuleType):
        """Importing LibCST takes longer than a run whose results are all cached."""

        def __getattr__(self, name: str) -> object:
            from torchlint.fixes import codemods

            return getattr(codemods, name)

    codemods = _OnFirstUse("codemods")

# A finding's fix, or what builds it: many events may give one finding, whose fix is built once.
Offer = Fix | Callable[[], Fix | None] | None


def make_fix(title: str, *edits: Edit | None, safe: bool) -> Fix | None:
    """A fix of these edits, unless one could not be made or two overlap."""
    made = sorted({edit for edit in edits if edit})
    if None in edits or not made or any(a.end > b.start for a, b in pairwise(made)):
        return None
    return Fix(title, tuple(made), safe)


class Editor:
    def __init__(self, source: SourceFile) -> None:
        self.source = source

    def expression(self, span: Node, codemod: "codemods.Codemod") -> Edit | None:
        return codemods.edit_expression(self.source.text, span, codemod)

    def statement(self, span: Node, codemod: "codemods.Codemod") -> Edit | None:
        return codemods.edit_statement(self.source.text, span, codemod)

    def replace(self, span: Node, code: str) -> Edit | None:
        """None if a comment might be lost."""
        has_comment = "#" in self.source.text[span.start : span.end]
        return None if has_comment else Edit(span.start, span.end, code)

    def _line_break(self, statement: Node) -> str | None:
        """What separates a statement from a new one beside it, if it starts its line."""
        text, start = self.source.text, statement.start
        line_start = start - self.source.position(start)[1] + 1
        indent = text[line_start:start]
        if indent.strip(" \t") or text[max(0, line_start - 3) : line_start].rstrip("\r\n").endswith(
            "\\"
        ):
            return None
        return self.source.newline + indent

    def line_before(self, statement: Node, code: str) -> Edit | None:
        start, line_break = statement.start, self._line_break(statement)
        return (
            Edit(start, start + 1, code + line_break + self.source.text[start])
            if line_break
            else None
        )

    def replace_lines(self, statement: Node, lines: list[str]) -> Edit | None:
        line_break = self._line_break(statement)
        return Edit(statement.start, statement.end, line_break.join(lines)) if line_break else None

    def preview(self, span: Node, edit: Edit) -> str:
        text = self.source.text
        return text[span.start : edit.start] + edit.text + text[edit.end : span.end]
