"""What `--traceback` says before and after the findings."""

from collections.abc import Iterator, Sequence
from textwrap import fill, shorten

from torchlint.engine.reports import Report
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.output.text import counted, place, printable
from torchlint.rules.registry import RULES
from torchlint.tracebacks.diagnosis import Diagnosis
from torchlint.tracebacks.log import Log

WIDTH = 100


def introduction(diagnosis: Diagnosis, log: Log) -> Iterator[str]:
    for error, advice in diagnosis.advice:
        yield _quoted(error)
        verdict = "" if error in diagnosis.errors else "Source cannot explain this. "
        yield fill(verdict + advice, WIDTH, break_on_hyphens=False)
    yield from (_quoted(e) for e in diagnosis.errors if e not in dict(diagnosis.advice))
    if diagnosis.codes:
        yield f"Looking for what can cause it: {', '.join(sorted(diagnosis.codes))}."
        if diagnosis.old_torch:
            yield "Only an old torch gives this error, so the target is {}.{}.".format(
                *diagnosis.old_torch
            )
    elif not diagnosis.advice:
        if unknown := log.last_error():
            yield _quoted(unknown)
            yield "No rule is known to cause it."
        else:
            yield "The log holds no error that torchlint recognises."
        yield "Run torchlint without --traceback to try every rule."


def conclusion(diagnosis: Diagnosis, ranked: Sequence[Report], checked: int) -> Iterator[str]:
    found = [d for r in ranked for d in r.diagnostics if not d.code.startswith(UNCHECKED_FILES)]
    files = counted(checked, "file")
    if found:
        yield f"Checked {files}: found {counted(len(found), 'possible cause')}."
        yield f"Start at {place(found[0].location)}, and see `torchlint --explain {found[0].code}`."
        return
    yield f"Checked {files}: found nothing that causes this error. The usual causes are:"
    yield from (f"  {code} {RULES[code].summary}" for code in sorted(diagnosis.codes))
    yield "`torchlint --explain CODE` shows an example of each, and what its rule cannot see."
    yield "If the log's frames are in an installed library, name that library's folder as a path."


def _quoted(error: str) -> str:
    return f"In the log: {printable(shorten(error, 3 * WIDTH, placeholder=' ...'))}"
