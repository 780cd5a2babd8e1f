"""Where output goes, and in which format."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import click

from torchlint.cli.request import Request
from torchlint.core.settings import ConfigurationError
from torchlint.engine.discovery import SUFFIXES
from torchlint.engine.reports import Report, Target
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.output import formats
from torchlint.output.text import printable_lines


def check_output_file(request: Request, targets: Sequence[Target]) -> None:
    """`-o model.py` is an easy slip, and must not cost the model."""
    name = request.output_file
    if name is None or not os.path.exists(name):
        return
    path = os.path.realpath(name)
    if path.endswith(SUFFIXES) or any(path == os.path.realpath(t.path) for t in targets):
        raise ConfigurationError(
            f"--output-file: {name} is a source file, and would be overwritten"
        )


def print_findings(reports: Sequence[Report], request: Request, to_stderr: bool = False) -> None:
    on_terminal = not request.output_file and _is_terminal(sys.stderr if to_stderr else sys.stdout)
    format_name = request.format_name or ("full" if on_terminal else "concise")
    text = formats.render(format_name, reports, request.statistics)
    if request.output_file:
        _save(request.output_file, click.unstyle(text).encode(errors="backslashreplace"))
    else:
        colour = on_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        click.echo(text, nl=False, err=to_stderr, color=colour)


def print_unfinished(reports: Sequence[Report], request: Request) -> None:
    """What an interrupted run had found, where nothing could take it for a whole result."""
    if found := [report for report in reports if report.diagnostics]:
        is_for_people = request.format_name in (None, "concise", "full")
        is_piped_on = request.diff or request.reads_stdin or request.output_file
        plain = replace(request, format_name="concise", output_file=None, statistics=False)
        if is_for_people and not is_piped_on:
            print_findings(found, request)
        else:
            print_findings(found, plain, to_stderr=True)
        print_notes(["Interrupted: these are the findings so far."])


def print_patch(reports: Sequence[Report], request: Request) -> None:
    from torchlint.output import diff

    if request.output_file:
        _save(request.output_file, diff.render(reports))
    else:
        print_source(diff.render(reports))
    failures = [
        replace(report, diagnostics=(diagnostic,))
        for report in reports
        for diagnostic in report.diagnostics
        if diagnostic.code.startswith(UNCHECKED_FILES)
    ]
    plain = replace(request, format_name="concise", output_file=None)
    print_findings(failures, plain, to_stderr=True)


def print_source(content: bytes) -> None:
    """Exactly, unless a terminal would obey the control characters in it."""
    click.echo(printable_lines(content) if _is_terminal(sys.stdout) else content, nl=False)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(note, err=True)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _save(name: str, content: bytes) -> None:
    try:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    except OSError as error:
        raise ConfigurationError(f"{name}: cannot write the output: {error.strerror}") from error
