"""The `torchlint` command."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from torchlint import __version__
from torchlint.core.settings import ConfigurationError, Options
from torchlint.engine.configuration import Configurations
from torchlint.engine.discovery import absolute, discover, is_excluded
from torchlint.engine.options import nearest, parse_options
from torchlint.engine.reports import Report, Target
from torchlint.engine.run import check_files, fix_files
from torchlint.engine.scheduling import Execution
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.output.formats import FORMATS
from torchlint.output.progress import progress_bar
from torchlint.output.summary import summarize
from torchlint.output.text import printable
from torchlint.project.layout import find_root

CLEAN, FINDINGS, MISUSE, INTERRUPTED = 0, 1, 2, 130
STDIN = "-"
CACHE_FOLDER = ".torchlint_cache"


class Command(click.Command):
    """Turns every failure into one line and the right exit status."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            names = [name for option in self.get_params(ctx) for name in option.opts]
            guess = nearest(error.option_name, (name for name in names if name.startswith("-")))
            message = f"unknown option `{error.option_name}`; did you mean `{guess}`?"
            raise click.UsageError(printable(message), ctx) from error

    def invoke(self, ctx: click.Context) -> None:
        try:
            status = super().invoke(ctx)
        except KeyboardInterrupt:
            status = INTERRUPTED
        except BrokenPipeError:
            _discard_output()
            status = FINDINGS
        except (ConfigurationError, OSError) as error:
            click.echo(f"torchlint: error: {printable(str(error))}", err=True)
            _discard_output()
            status = MISUSE
        ctx.exit(status)


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("paths", nargs=-1)
@click.option("--fix", is_flag=True, help="Apply the safe fixes, then report what is left.")
@click.option("--diff", is_flag=True, help="Print the fixes as a patch and write nothing.")
@click.option(
    "--unsafe-fixes/--no-unsafe-fixes",
    default=None,
    help="Let --fix and --diff make fixes that may change behaviour.",
)
@click.option(
    "--select", multiple=True, metavar="CODES", help="Run only these: codes, prefixes or ALL."
)
@click.option("--extend-select", multiple=True, metavar="CODES", help="Run these as well.")
@click.option("--ignore", multiple=True, metavar="CODES", help="Do not report these.")
@click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERNS",
    help="Skip these files and folders (.gitignore syntax).",
)
@click.option("--force-exclude", is_flag=True, help="Apply exclusions to the named paths too.")
@click.option(
    "--target-torch",
    metavar="VERSION",
    help="The oldest torch that the code must run on. Default: the oldest that it declares.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS)),
    help="Default: full on a terminal, concise elsewhere.",
)
@click.option("--config", metavar="FILE", help="Read settings from this TOML file only.")
@click.option("--stdin-filename", metavar="PATH", help="The path that standard input stands for.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Check in this many processes. Default: as many as help.",
)
@click.option(
    "--no-cache", is_flag=True, envvar="TORCHLINT_NO_CACHE", help="Do not read or write the cache."
)
@click.option(
    "--cache-dir",
    metavar="FOLDER",
    envvar="TORCHLINT_CACHE_DIR",
    help=f"Default: {CACHE_FOLDER} at the root of the project.",
)
@click.version_option(__version__, "-V", "--version", message="torchlint %(version)s")
def main(
    paths: tuple[str, ...],
    fix: bool,
    diff: bool,
    force_exclude: bool,
    format_name: str | None,
    config: str | None,
    stdin_filename: str | None,
    jobs: int | None,
    no_cache: bool,
    cache_dir: str | None,
    **overrides: Any,
) -> int:
    """Find and fix bugs in PyTorch code without running it.

    PATHS are files and folders (default: the current folder), or - for standard input.
    Exits with 0 if clean, 1 if findings are left, and 2 on a usage or configuration error.
    """
    _tolerate_unencodable_output()
    # Python would search all that the run has loaded for garbage as it exits.
    atexit.register(gc.freeze)
    configurations = Configurations(_options(overrides), config)
    piped = None
    if STDIN in paths or stdin_filename is not None:
        piped = _read_stdin(paths)
        path = absolute(stdin_filename or STDIN)
        skip = force_exclude and is_excluded(path, configurations)
        targets = [] if skip else [Target(path, configurations.settings(path), piped)]
    else:
        targets = discover(paths or ["."], configurations, force_exclude)

    with progress_bar() as on_progress:
        execution = Execution(jobs, None if no_cache else _cache_folder(cache_dir), on_progress)
        if fix and not diff and piped is None:
            reports = fix_files(targets, execution)
        else:
            reports = check_files(targets, fix or diff, execution)

    if diff:
        _print_patch(reports)
    elif fix and piped is not None:
        # An editor replaces its buffer with this, so it is printed even if nothing changed.
        click.echo(next((r.change.after for r in reports if r.change), piped), nl=False)
        _print_findings(reports, format_name, to_stderr=True)
    else:
        _print_findings(reports, format_name)
    click.echo(summarize(reports, is_preview=diff), err=True)
    is_dirty = any(report.diagnostics or (diff and report.change) for report in reports)
    return FINDINGS if is_dirty else CLEAN


def _options(overrides: dict[str, Any]) -> Options:
    table = {}
    for name, value in overrides.items():
        if value is None or value == ():
            continue
        if isinstance(value, tuple):
            separator = "," if name == "exclude" else r"[,\s]"
            value = [item.strip() for item in re.split(separator, ",".join(value)) if item.strip()]
        table[name.replace("_", "-")] = value
    return parse_options(table)


def _cache_folder(chosen: str | None) -> str:
    return chosen or os.path.join(find_root(os.getcwd()) or os.getcwd(), CACHE_FOLDER)


def _read_stdin(paths: Sequence[str]) -> bytes:
    if set(paths) - {STDIN}:
        raise ConfigurationError("standard input cannot be checked together with other paths")
    return sys.stdin.buffer.read() if sys.stdin else b""


def _print_findings(
    reports: Sequence[Report], format_name: str | None, to_stderr: bool = False
) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    on_terminal = stream is not None and stream.isatty()
    render = FORMATS[format_name or ("full" if on_terminal else "concise")]
    colour = on_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    click.echo(render(reports), nl=False, err=to_stderr, color=colour)


def _print_patch(reports: Sequence[Report]) -> None:
    from torchlint.output import diff

    click.echo(diff.render(reports), nl=False)
    failures = [
        replace(report, diagnostics=(diagnostic,))
        for report in reports
        for diagnostic in report.diagnostics
        if diagnostic.code.startswith(UNCHECKED_FILES)
    ]
    _print_findings(failures, "concise", to_stderr=True)


def _tolerate_unencodable_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again, noisily."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
