"""A script that `# %%` comments divide into cells, which an editor runs in IPython."""

import re
from dataclasses import dataclass
from itertools import pairwise

from torchlint.core.diagnostics import Edit
from torchlint.source.file import SourceFile

# At the start of a line. The last two are what Jupyter's own exports write.
MARKER = re.compile(r"#(?<![^\r\n]#)[ \t]*(?:%%|<codecell>|In ?\[[ \d]*\])")


@dataclass(frozen=True)
class CellScript(SourceFile):
    """`text` is the script with IPython's own syntax masked."""

    written: SourceFile
    spans: tuple[tuple[int, int], ...]

    def cell_spans(self) -> list[tuple[int, int]]:
        return list(self.spans)

    def lines(self, cell: int | None = None) -> list[str]:
        return self.written.lines()

    @property
    def stored(self) -> SourceFile:
        return self.written

    def can_edit(self, edit: Edit) -> bool:
        return self.written.text[edit.start : edit.end] == self.text[edit.start : edit.end]


def read_script(path: str, text: str) -> SourceFile:
    written = SourceFile(path, text)
    starts = [marker.start() for marker in MARKER.finditer(text)]
    if not starts:
        return written
    from torchlint.source import magics
    from torchlint.source.parsing import compiles

    cells = [text[start:end] for start, end in pairwise([0, *starts, len(text)])]
    codes = [magics.masked(c) if magics.is_python(c) else magics.blank(c) for c in cells]
    program = "".join(codes)
    # A marker inside a string would have turned the rest of that string into code.
    if program != text and compiles(written):
        program = text
    # A marker inside a class or a function starts nothing that could be parsed alone.
    bounds = [s for s, code in zip(starts, codes[1:], strict=True) if not magics.is_indented(code)]
    spans = tuple(pairwise([0, *bounds, len(text)]))
    return CellScript(path, program, written, spans, unread=magics.hidden(text, program))
