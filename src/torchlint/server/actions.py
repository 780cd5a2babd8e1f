"""What the editor can do about findings: fix one, silence one, or fix them all."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise

from lsprotocol import types

from torchlint.core.diagnostics import Diagnostic, Edit, Fix
from torchlint.engine.selection import UNCHECKED_FILES, UNUSED_NOQA
from torchlint.engine.silencing import with_noqa
from torchlint.engine.texts import as_bytes, as_text
from torchlint.fixes.apply import apply_fixes
from torchlint.server.translation import Translator
from torchlint.source.decoding import decode
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile
from torchlint.source.parsing import compiles

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.torchlint"


def is_wanted(kind: str, context: types.CodeActionContext) -> bool:
    if context.only:
        return any(f"{kind}.".startswith(wanted + ".") for wanted in context.only)
    # Editors ask at every move of the cursor, and fixing everything takes further checks.
    return kind != FIX_ALL or context.trigger_kind != types.CodeActionTriggerKind.Automatic


class Actions:
    def __init__(self, translator: Translator, names_version: bool) -> None:
        self._translator = translator
        self._buffer = translator.buffer
        self._names_version = names_version

    def quick_fixes(
        self, diagnostics: Iterable[Diagnostic], selection: types.Range
    ) -> Iterator[types.CodeAction]:
        for found in diagnostics:
            shown = self._translator.diagnostic(found)
            # By line, because Neovim asks at the cursor, which is seldom on the finding itself.
            if shown.range.start.line > selection.end.line:
                continue
            if shown.range.end.line < selection.start.line:
                continue
            for fix in self._remedies(found):
                yield types.CodeAction(
                    f"{found.code}: {fix.title}{'' if fix.safe else ' (unsafe)'}",
                    kind=QUICK_FIX,
                    diagnostics=[shown],
                    is_preferred=fix.safe and fix is found.fix,
                    edit=self._edit(fix.edits),
                )

    def fix_all(self, fixed: str) -> types.CodeAction:
        edits = _changed_lines(self._buffer.source.text, fixed.removeprefix("\ufeff"))
        return types.CodeAction("torchlint: fix all", kind=FIX_ALL, edit=self._edit(edits))

    def _remedies(self, found: Diagnostic) -> Iterator[Fix]:
        source = self._buffer.source
        if found.fix and _is_sound(found.fix, source):
            yield found.fix
        if not found.code.startswith((UNCHECKED_FILES, UNUSED_NOQA)):
            with suppress(SourceError):
                silenced = with_noqa(source.path, as_bytes(source.text), [found])
                edits = tuple(_changed_lines(source.text, as_text(silenced, source.text)))
                yield Fix("silence with `# noqa`", edits, safe=True)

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


def _is_sound(fix: Fix, source: SourceFile) -> bool:
    """As with `--fix`, the result must compile if the original does."""
    try:
        fixed = decode(source.path, apply_fixes(as_bytes(source.text), source, [fix]))
    except SourceError:
        return False
    return compiles(fixed) or not compiles(source)


def _changed_lines(before: str, after: str) -> Iterator[Edit]:
    """Edits that leave the other lines alone, and with them the cursor, marks and folds."""
    old, new = SourceFile("", before), SourceFile("", after)
    old_bounds, new_bounds = [*old.line_starts, len(before)], [*new.line_starts, len(after)]
    matcher = SequenceMatcher(None, _cut(before, old_bounds), _cut(after, new_bounds))
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            text = after[new_bounds[new_start] : new_bounds[new_end]]
            yield Edit(old_bounds[old_start], old_bounds[old_end], text)


def _cut(text: str, bounds: Sequence[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise(bounds)]
