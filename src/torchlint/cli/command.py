"""The command's options, and its exit status."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from torchlint import __version__
from torchlint.cli.checking import check
from torchlint.cli.request import parse_request
from torchlint.cli.signals import end_at_once_on_signals, signals_as_interrupts
from torchlint.core.settings import ConfigurationError
from torchlint.engine.options import nearest
from torchlint.output.formats import FORMATS
from torchlint.output.text import printable
from torchlint.project.store import CACHE_FOLDER

CLEAN, FINDINGS, MISUSE, INTERRUPTED = 0, 1, 2, 130


class Command(click.Command):
    """Turns every failure into one line and the right exit status."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--run" in args:
            args = self._ended_at_program(ctx, args)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            names = [name for option in self.get_params(ctx) for name in option.opts]
            guess = nearest(error.option_name, (name for name in names if name.startswith("-")))
            message = f"unknown option `{error.option_name}`; did you mean `{guess}`?"
            raise click.UsageError(printable(message), ctx) from error

    def _ended_at_program(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The arguments with `--` before the program's first word, so that it keeps its options."""
        options = (option for option in self.get_params(ctx) if isinstance(option, click.Option))
        take_value = {name for option in options if not option.is_flag for name in option.opts}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] not in ("-m", "--"):
            at += 2 if args[at] in take_value else 1
        if "--run" not in args[:at]:
            raise click.UsageError("--run and torchlint's other options go before the script", ctx)
        return args if at >= len(args) or args[at] == "--" else [*args[:at], "--", *args[at:]]

    def invoke(self, ctx: click.Context) -> None:
        try:
            with signals_as_interrupts():
                status = super().invoke(ctx)
        except KeyboardInterrupt:
            status = INTERRUPTED
        except BrokenPipeError:
            _discard_output()
            status = CLEAN if ctx.params["exit_zero"] else FINDINGS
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
    "--show-held-back",
    is_flag=True,
    default=None,
    help="Also report the findings that the summary counts as held back.",
)
@click.option("--add-noqa", is_flag=True, help="Write a `noqa` comment for each finding.")
@click.option(
    "--traceback", metavar="LOG", help="Find what causes the error in this log (- reads stdin)."
)
@click.option(
    "--run",
    is_flag=True,
    help="Run SCRIPT ARGS, or -m MODULE ARGS, and report the bugs that show as it trains. "
    "torchlint's own options go before the script.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --run: end the program after this many training steps.",
)
@click.option(
    "--select", multiple=True, metavar="CODES", help="Run only these rules: TL101,TL2 or ALL."
)
@click.option("--extend-select", multiple=True, metavar="CODES", help="Run these rules as well.")
@click.option("--ignore", multiple=True, metavar="CODES", help="Do not report these rules.")
@click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERNS",
    help="Skip these files and folders (.gitignore syntax).",
)
@click.option("--force-exclude", is_flag=True, help="Skip excluded paths even if named.")
@click.option(
    "--target-torch",
    metavar="VERSION",
    help="The oldest torch that the code must run on, such as 2.4. Default: the oldest that "
    "the project's requirements allow.",
)
@click.option(
    "--python",
    metavar="PATH",
    help="The Python environment, or its interpreter, whose installed libraries are read and in "
    "which --run runs. Default: the active one, or the project's.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(FORMATS),
    help="How to print findings. Default: full on a terminal, concise elsewhere.",
)
@click.option("-o", "--output-file", metavar="FILE", help="Write the findings to this file.")
@click.option("--statistics", is_flag=True, help="Print only how many findings each rule has.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if findings are left.")
@click.option("--config", metavar="FILE", help="Use this TOML file, not pyproject.toml.")
@click.option(
    "--stdin-filename", metavar="PATH", help="Check standard input as if it were this file."
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Check in this many processes. Default: up to one for each core.",
)
@click.option(
    "--no-cache", is_flag=True, envvar="TORCHLINT_NO_CACHE", help="Do not read or write the cache."
)
@click.option(
    "--cache-dir",
    metavar="FOLDER",
    envvar="TORCHLINT_CACHE_DIR",
    help=f"Keep the cache here. Default: {CACHE_FOLDER} at the root of the project.",
)
@click.option("--explain", metavar="CODE", help="Explain a rule, with an example, and exit.")
@click.option("--list-rules", is_flag=True, help="List the rules and exit.")
@click.option(
    "--server", "--stdio", is_flag=True, help="Run the language server on stdin and stdout."
)
# Editors pass this. The server ends with its input, so it need not watch their process.
@click.option("--clientProcessId", hidden=True, expose_value=False)
@click.version_option(__version__, "-V", "--version", message="torchlint %(version)s")
def main(explain: str | None, list_rules: bool, server: bool, **values: Any) -> int:
    """Find and fix bugs in PyTorch code. Only --run runs the code.

    PATHS are scripts, notebooks and folders (default: the current folder), or - for standard input.
    Exits with 0 if clean, 1 if findings are left, and 2 on a usage or configuration error.
    With --run, a program that fails keeps its own status.
    """
    _tolerate_unencodable_output()
    # Python would search all that the run has loaded for garbage as it exits.
    atexit.register(gc.freeze)
    atexit.register(end_at_once_on_signals)
    request = parse_request(values)
    is_dirty = False
    # Each mode imports what only it needs.
    if explain is not None:
        from torchlint.cli import manual

        manual.explain(explain)
    elif list_rules:
        from torchlint.cli import manual

        manual.list_rules()
    elif server:
        from torchlint.server import Setup, serve

        end_at_once_on_signals()
        serve(Setup(request.options, request.config, request.cache_dir, request.no_cache))
    elif request.run:
        from torchlint.cli.running import run_program

        status, is_dirty = run_program(request)
        if status:
            return status
    elif request.traceback is not None:
        from torchlint.cli.diagnosing import find_cause

        is_dirty = find_cause(request.traceback, request)
    else:
        is_dirty = check(request)
    return FINDINGS if is_dirty and not request.exit_zero else CLEAN


def _tolerate_unencodable_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again, noisily."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
