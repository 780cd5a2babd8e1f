"""A `noqa` comment names a TL code that silences nothing.

The finding was fixed or has moved, or the code is mistyped. The comment would hide the next bug on
its line.

A code is judged only if its rule ran, and a prefix such as `TL1` only if all of its rules did. Some
findings depend on the target torch, so use this rule with the settings that the comments were
written for.

## Fix safety

The fix removes the code, and the comment with its last code. It is unsafe if an explanation follows
that would go with it.

## Known misses

- A bare `# noqa` and the codes of other tools, which may be in use.
- TL0xx codes, and the tracer's TL8xx.
- Any comment in a notebook that has a cell with a syntax error.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from torchlint.core.diagnostics import Diagnostic, Edit, Fix
from torchlint.rules.rule import Rule
from torchlint.source.file import SourceFile
from torchlint.source.suppression import Directive, Suppressions

# The engine runs it, since it needs the findings of all the others.
RULE = Rule("TL090", "unused-noqa", __doc__ or "", fix="safe", default=False)

JUDGED = re.compile(r"TL(?!8)[1-9]\d*")
AFTERMATH = re.compile(r"(?P<explanation>[^#\r\n]*)(?P<next>#|\r\n|\r|\n|\Z)")


def find(
    source: SourceFile, diagnostics: Sequence[Diagnostic], not_run: Collection[str]
) -> Iterator[Diagnostic]:
    """`diagnostics` are all that the rules found, silenced or not."""
    suppressions = Suppressions(source)
    reached: dict[Directive, set[str]] = {found: set() for found in suppressions.directives}
    for diagnostic in diagnostics:
        for directive in suppressions.over(diagnostic):
            reached[directive].add(diagnostic.code)
    for directive, codes in reached.items():
        unused = [
            prefix
            for prefix in directive.codes
            if JUDGED.fullmatch(prefix)
            and not any(code.startswith(prefix) for code in (*codes, *not_run))
        ]
        if unused:
            scope = "on this line" if directive.line else "in this file"
            yield Diagnostic(
                RULE.code,
                f"`noqa` names {', '.join(unused)}, but there is no such finding {scope}",
                source.locate(directive.start, directive.end),
                fix=_removal(source, directive, unused),
            )


def _removal(source: SourceFile, directive: Directive, unused: Sequence[str]) -> Fix | None:
    text, start = source.text, directive.start
    if kept := [code for code in directive.codes if code not in unused]:
        colon = text.rindex(":", start, directive.end)
        edit = Edit(colon, directive.end, f": {', '.join(kept)}")
        return Fix("Remove the unused codes", (edit,), safe=True)
    rest = AFTERMATH.match(text, directive.end)
    if rest is None:
        return None
    line_start = source.offset(source.position(start)[0], 1)
    code = text[line_start:start].rstrip(" \t")
    whole_line = Edit(line_start, rest.end(), "")
    if rest["next"] == "#":
        edit = Edit(start, rest.start("next"), "")
    elif not code and source.can_edit(whole_line):
        edit = whole_line
    else:
        edit = Edit(line_start + len(code), rest.start("next"), "")
    return Fix("Remove the comment", (edit,), safe=not rest["explanation"].strip())
