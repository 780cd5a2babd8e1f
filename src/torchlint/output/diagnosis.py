"""What `--traceback` says before and after the findings."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import fill, shorten

from torchlint.core.diagnostics import Diagnostic
from torchlint.engine.reports import Report
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.output.text import counted, place, printable
from torchlint.rules.registry import RULES
from torchlint.tracebacks.diagnosis import Diagnosis
from torchlint.tracebacks.frames import CheckedFiles
from torchlint.tracebacks.leads import Line, Parameter
from torchlint.tracebacks.suspects import Suspect

WIDTH = 100


def introduction(diagnosis: Diagnosis) -> Iterator[str]:
    advised = [advice.error for advice in diagnosis.advice]
    for error in dict.fromkeys(filter(None, [*advised, *diagnosis.errors, diagnosis.unknown])):
        yield f"In the log: {_shown(error, 3 * WIDTH)}"
        for advice in diagnosis.advice:
            if advice.error == error:
                is_hopeless = advice.is_outside_source and error not in diagnosis.errors
                verdict = "Source cannot explain this. " if is_hopeless else ""
                yield fill(verdict + advice.text, WIDTH, break_on_hyphens=False)
    if diagnosis.codes:
        yield f"Looking for what can cause it: {', '.join(sorted(diagnosis.codes))}."
        if diagnosis.old_torch:
            yield "Only an old torch gives this error, so the target is {}.{}.".format(
                *diagnosis.old_torch
            )
    elif not diagnosis.advice and not diagnosis.unknown:
        yield "The log holds no error that torchlint recognises."
        yield "Run torchlint without --traceback to try every rule."


def possible_causes(ranked: Sequence[Report]) -> list[Diagnostic]:
    return [d for r in ranked for d in r.diagnostics if not d.code.startswith(UNCHECKED_FILES)]


def outcome(diagnosis: Diagnosis, causes: Sequence[Diagnostic], checked: int) -> Iterator[str]:
    files = counted(checked, "file")
    if causes:
        yield f"Checked {files}: found {counted(len(causes), 'possible cause')}."
    elif diagnosis.codes:
        yield f"Checked {files}: found nothing that causes this error. The usual causes are:"
        yield from (f"  {code} {RULES[code].summary}" for code in sorted(diagnosis.codes))
        yield "`torchlint --explain CODE` shows an example of each, and what its rule cannot see."
        yield "If the log's frames are in an installed library, name its folder as a path."


def parameters(found: Sequence[Parameter]) -> Iterator[str]:
    for number, name, made in found:
        yield f"Parameter {number} is `{printable(name)}`, made at {place(made)}."


def raised(diagnosis: Diagnosis, frame: Line | None) -> Iterator[str]:
    if frame:
        yield from _quoting("The error was raised at {}, or in a library that it calls.", frame)
    elif diagnosis.unknown and not diagnosis.codes:
        yield "No rule is known to cause it, and the log shows no frame of the project."
        yield "Run torchlint without --traceback to try every rule."


def forward_call(line: Line | None) -> Iterator[str]:
    if line:
        yield from _quoting("The operation whose backward failed ran at {}.", line)


def ranks(by_line: Mapping[Line, Sequence[int]]) -> Iterator[str]:
    for line, numbers in by_line.items():
        listed = _shown(", ".join(map(str, numbers)), WIDTH // 2)
        who = f"Ranks {listed} were" if numbers[1:] else f"Rank {listed} was"
        yield from _quoting(f"{who if numbers else 'A rank was'} at {{}}.", line)


def recompiled(found: tuple[Line, str] | None) -> Iterator[str]:
    if found:
        line, guard = found
        yield from _quoting("The function that kept recompiling is at {}.", line)
        yield f"The last reason was: {_shown(guard, WIDTH)}"


def suspects(found: Sequence[Suspect], files: CheckedFiles) -> Iterator[str]:
    if found:
        yield "These writes are suspects. None is proven, and the likeliest comes first:"
    for location, _, _, reasons in found:
        why = f" ({printable(', '.join(reasons))})" if reasons else ""
        yield f"  {place(location)}: {_shown(files.source(location), WIDTH // 2)}{why}"


def next_step(causes: Sequence[Diagnostic], how_to_trace: str | None) -> Iterator[str]:
    for first in causes[:1]:
        yield f"Start at {place(first.location)}, and see `torchlint --explain {first.code}`."
    if how_to_trace and len(causes) != 1:
        yield f"To trace the run to the fault, {printable(how_to_trace)}"


def _quoting(sentence: str, line: Line) -> Iterator[str]:
    yield sentence.format(place(line.location))
    if line.source:
        yield f"    {_shown(line.source, WIDTH)}"


def _shown(text: str, width: int) -> str:
    return printable(shorten(text, width, placeholder=" ..."))
