"""`python -m tools.benchmark`."""

import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click

from tools.benchmark.rows import ROWS, Result
from tools.benchmark.runs import Runs


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option(
    "--repeats", default=3, type=click.IntRange(min=1), help="The least number of runs of a side."
)
def main(rows: tuple[str, ...], repeats: int) -> None:
    """Print the speed targets (default: all) as a Markdown table. Exits with 1 if one is missed."""
    with tempfile.TemporaryDirectory() as scratch:
        runs = Runs(Path(scratch), repeats)
        results = [(name, result) for name in rows or ROWS for result in ROWS[name](runs)]
    print("| Row | What | Measured | Ratio | Target | Result |\n|---|---|---|---|---|---|")
    for name, result in results:
        print(f"| `{name}` | {' | '.join(_cells(result))} |")
    print(
        f"\n{platform.system()} on {platform.machine()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, LibCST {version('libcst')}."
    )
    sys.exit(not all(result.passes for _, result in results))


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
