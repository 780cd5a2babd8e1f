"""The command lines that the benchmark times."""

import sys
from pathlib import Path

from tools.benchmark import peers
from tools.benchmark.measuring import Command, Cost

# The command, which as it ends prints the steps that its entries took in this process.
COUNTING = """
import atexit, sys
from torchlint.analysis.model.budget import Budget
from torchlint.cli import main

steps, close = [], Budget.close
Budget.close = lambda budget: steps.append(budget.used) or close(budget)
atexit.register(lambda: print(round(sum(steps)), file=sys.stderr))
main()
"""


def torchlint(folder: Path, cache: Path, *arguments: str, turn: float = 1.0) -> Command:
    options = [f"--cache-dir={cache}", *arguments]
    return Command([sys.executable, "-I", "-m", "torchlint", *options], folder, turn)


def counting(folder: Path, cache: Path, *arguments: str, turn: float = 1.0) -> Command:
    """torchlint in one process, whose cost has `steps_of`."""
    options = [f"--cache-dir={cache}", "--jobs=1", *arguments]
    return Command([sys.executable, "-I", "-c", COUNTING, *options], folder, turn)


def steps_of(cost: Cost) -> int:
    return int(cost.errors.split()[-1])


def peer(name: str, folder: Path, *arguments: str, turn: float = 1.0) -> Command:
    return Command([peers.executable(name), *arguments], folder, turn)
