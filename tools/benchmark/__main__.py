"""`python -m tools.benchmark`."""

import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click

from tools.benchmark.rows import NEED_CLONES, ROWS, Result
from tools.benchmark.runs import Runs


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option(
    "--clones",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder with a clone of each repository in tools/benchmark/repositories.txt.",
)
@click.option(
    "--repeats",
    default=3,
    type=click.IntRange(min=1),
    help="Scales how often the short runs are repeated. Cold runs are made once.",
)
def main(rows: tuple[str, ...], clones: Path | None, repeats: int) -> None:
    """Print the speed targets (default: all) as a Markdown table. Exits with 1 if one is missed."""
    rows, is_missed = rows or tuple(ROWS), False
    print("| Row | What | Measured | Ratio | Target | Result |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(Path(scratch), rows, repeats, clones)
        for name in rows:
            if name in NEED_CLONES and not clones:
                print(f"| `{name}` | needs a folder of clones (`CLONES=`) | | | | skipped |")
                continue
            for result in ROWS[name](runs):
                print(f"| `{name}` | {' | '.join(_cells(result))} |", flush=True)
                is_missed |= not result.passes
    for what, steps in runs.steps.items():
        print(f"\nThe interpreter took {steps:,} steps on {what}.")
    print(
        f"\n{platform.system()} on {platform.machine()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, LibCST {version('libcst')}."
    )
    sys.exit(is_missed)


def _cells(result: Result) -> list[str]:
    return [
        result.what,
        f"{result.top:.2f} / {result.bottom:.2f} {result.unit}",
        f"{result.ratio:.2f}",
        f"{result.bound} {result.target}",
        "pass" if result.passes else "FAIL",
    ]


if __name__ == "__main__":
    main()
