"""What the editor can do about findings: fix one, silence one, or fix them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from lsprotocol import types

from torchlint.core.diagnostics import Diagnostic, Edit, Fix
from torchlint.engine.selection import UNCHECKED_FILES, UNUSED_NOQA
from torchlint.engine.silencing import with_noqa
from torchlint.engine.texts import as_bytes
from torchlint.fixes.apply import apply_fixes, breaks_syntax
from torchlint.fixes.line_diff import LineMatcher
from torchlint.server.translation import Translator
from torchlint.source.decoding import decode
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile
from torchlint.source.suppression import Suppressions

T = TypeVar("T")

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.torchlint"


def is_wanted(kind: str, context: types.CodeActionContext) -> bool:
    if context.only:
        return any(f"{kind}.".startswith(wanted + ".") for wanted in context.only)
    # Editors ask at every move of the cursor, and fixing everything takes further checks.
    return kind != FIX_ALL or context.trigger_kind != types.CodeActionTriggerKind.Automatic


class Actions:
    def __init__(self, translator: Translator, names_version: bool, marks_preferred: bool) -> None:
        self._translator = translator
        self._buffer = translator.buffer
        self._names_version = names_version
        self._marks_preferred = marks_preferred

    def quick_fixes(
        self, diagnostics: Iterable[Diagnostic], selection: types.Range, is_whole: bool
    ) -> Iterator[types.CodeAction]:
        """Until the callers have run, one of them may yet make a safe fix unsafe."""
        selected = {
            found: shown
            for found in diagnostics
            for shown in [self._translator.diagnostic(found)]
            # By line, because Neovim asks at the cursor, which is seldom on the finding itself.
            if shown.range.start.line <= selection.end.line
            and shown.range.end.line >= selection.start.line
        }
        for found, fix in self._remedies(list(selected)):
            caution = "" if is_whole or fix is not found.fix else " (callers not checked yet)"
            caution = caution if fix.safe else " (unsafe)"
            yield types.CodeAction(
                f"{found.code}: {fix.title}{caution}",
                kind=QUICK_FIX,
                diagnostics=[selected[found]],
                is_preferred=fix is found.fix and not caution if self._marks_preferred else None,
                edit=self._edit(fix.edits),
            )

    def fix_all(self, fixed: str) -> types.CodeAction:
        edits = _changed_lines(self._buffer.source.text, fixed.removeprefix("\ufeff"))
        return types.CodeAction("torchlint: fix all", kind=FIX_ALL, edit=self._edit(edits))

    @cached_property
    def _data(self) -> bytes:
        return as_bytes(self._buffer.source.text)

    @cached_property
    def _source(self) -> SourceFile:
        return decode(self._buffer.path, self._data)

    def _remedies(self, diagnostics: list[Diagnostic]) -> Iterator[tuple[Diagnostic, Fix]]:
        sound = _passing(list(dict.fromkeys(d.fix for d in diagnostics if d.fix)), self._are_sound)
        ordinary = [d for d in diagnostics if not d.code.startswith((UNCHECKED_FILES, UNUSED_NOQA))]
        silenceable = _passing(ordinary, self._can_be_silenced)
        suppressions = Suppressions(self._source) if silenceable else None
        for found in diagnostics:
            if found.fix and found.fix in sound:
                yield found, found.fix
            if suppressions and found in silenceable:
                edits = tuple(suppressions.silencing([found]))
                yield found, Fix("silence with `# noqa`", edits, safe=True)

    def _are_sound(self, fixes: Sequence[Fix]) -> bool:
        """Whether the result of fixes compiles if the original does, as with `--fix`."""
        together = Fix("", tuple(dict.fromkeys(e for fix in fixes for e in fix.edits)), safe=True)
        try:
            fixed = decode(self._buffer.path, apply_fixes(self._data, self._source, [together]))
        except SourceError:
            return False
        return not breaks_syntax(self._source, fixed)

    def _can_be_silenced(self, diagnostics: Sequence[Diagnostic]) -> bool:
        try:
            with_noqa(self._buffer.path, self._data, list(diagnostics))
        except SourceError:
            return False
        return True

    def _edit(self, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        in_order = sorted(edits, key=lambda edit: (edit.start, edit.end))
        changes = [self._translator.edit(edit) for edit in in_order]
        if not self._names_version:
            return types.WorkspaceEdit(changes={self._buffer.uri: changes})
        # With the version, the editor refuses an edit to text that has changed since.
        document = types.OptionalVersionedTextDocumentIdentifier(
            uri=self._buffer.uri, version=self._buffer.version
        )
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, changes)])


def _passing(items: Sequence[T], test: Callable[[Sequence[T]], bool]) -> set[T]:
    """A test reads the whole buffer, so items are tried apart only if they fail together."""
    if not items or test(items):
        return set(items)
    half = len(items) // 2
    return _passing(items[:half], test) | _passing(items[half:], test) if half else set()


def _changed_lines(before: str, after: str) -> Iterator[Edit]:
    """Edits that leave the other lines alone, and with them the cursor, marks and folds."""
    old, new = SourceFile("", before), SourceFile("", after)
    old_bounds, new_bounds = [*old.line_starts, len(before)], [*new.line_starts, len(after)]
    matcher = LineMatcher(_cut(before, old_bounds), _cut(after, new_bounds))
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            text = after[new_bounds[new_start] : new_bounds[new_end]]
            yield Edit(old_bounds[old_start], old_bounds[old_end], text)


def _cut(text: str, bounds: Sequence[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise(bounds)]
