"""What a rule builds a fix with."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING

from torchlint.core.diagnostics import Edit
from torchlint.fixes.proposals import Offer as Offer
from torchlint.fixes.proposals import make_fix as make_fix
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


class Editor:
    """Edits to nodes of any file. Each names its file, so that it is never applied to another."""

    def __init__(self, source_of: Callable[[Node], SourceFile]) -> None:
        self._source_of = source_of

    def expression(self, span: Node, codemod: "codemods.Codemod") -> Edit | None:
        source = self._source_of(span)
        edit = codemods.edit_expression(source.text, span, codemod)
        return edit and replace(edit, path=source.path)

    def statement(self, span: Node, codemod: "codemods.Codemod") -> Edit | None:
        source = self._source_of(span)
        edit = codemods.edit_statement(source.text, span, codemod)
        return edit and replace(edit, path=source.path)

    def replace(self, span: Node, code: str) -> Edit | None:
        """An edit that puts code in a span's place, or None if a comment might be lost."""
        source = self._source_of(span)
        has_comment = "#" in source.text[span.start : span.end]
        return None if has_comment else Edit(span.start, span.end, code, source.path)

    def line_before(self, statement: Node, code: str) -> Edit | None:
        source, start = self._source_of(statement), statement.start
        if line_break := _line_break(source, start):
            return Edit(start, start + 1, code + line_break + source.text[start], source.path)
        return None

    def replace_lines(self, statement: Node, lines: list[str]) -> Edit | None:
        source = self._source_of(statement)
        if line_break := _line_break(source, statement.start):
            return Edit(statement.start, statement.end, line_break.join(lines), source.path)
        return None

    def preview(self, span: Node, edit: Edit) -> str:
        text = self._source_of(span).text
        return text[span.start : edit.start] + edit.text + text[edit.end : span.end]


def _line_break(source: SourceFile, start: int) -> str | None:
    """What separates a statement from a new one beside it, if it starts its line."""
    line_start = start - source.position(start)[1] + 1
    indent, before = source.text[line_start:start], source.text[max(0, line_start - 3) : line_start]
    is_first = not indent.strip(" \t") and not before.rstrip("\r\n").endswith("\\")
    return source.newline + indent if is_first else None
