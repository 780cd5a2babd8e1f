"""The targets, and the ratio that each is judged by."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from tools.benchmark.runs import Runs, count_lines


@dataclass(frozen=True)
class Result:
    what: str
    top: float
    bottom: float
    bound: Literal["at most", "at least"]
    target: float
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.top / self.bottom

    @property
    def passes(self) -> bool:
        return self.ratio <= self.target if self.bound == "at most" else self.ratio >= self.target


def cold(runs: Runs) -> Iterator[Result]:
    ours, parse = runs.cold_and_parse
    yield Result("timm, cold / bare LibCST parse", ours.cpu, parse.cpu, "at most", 2)
    yield Result("timm, cold / flake8", runs.cold.cpu, runs.flake8.cpu, "at most", 1)


def peers(runs: Runs) -> Iterator[Result]:
    what, ours = "torchvision's models, {} / cold", runs.models.cpu
    yield Result(what.format("TorchFix"), runs.torchfix.cpu, ours, "at least", 12)
    yield Result(what.format("torch-preflight"), runs.torch_preflight.cpu, ours, "at least", 10)


def warm(runs: Runs) -> Iterator[Result]:
    yield Result("timm, cold / warm", runs.cold.cpu, runs.warm.cpu, "at least", 25)


def edit(runs: Runs) -> Iterator[Result]:
    ours, flake8, libcst_import, empty_python = runs.edit_and_allowance
    # flake8's figure already includes starting Python.
    allowance = flake8.cpu + libcst_import.cpu - empty_python.cpu
    what = "one edited file / (flake8 on it + importing LibCST)"
    yield Result(what, ours.cpu, allowance, "at most", 1)


def scale(runs: Runs) -> Iterator[Result]:
    large = 1e6 * runs.transformers.cpu / count_lines("transformers")
    small = 1e6 * runs.cold.cpu / count_lines("timm")
    yield Result("time per line, transformers / timm", large, small, "at most", 1.3, "µs")
    memory = runs.transformers.memory / 1e9
    yield Result("largest process on transformers / 1 GB", memory, 1, "at most", 1, "GB")


def cores(runs: Runs) -> Iterator[Result]:
    one, two = (cost.wall for cost in runs.one_job_and_two)
    yield Result("timm, wall time with one process / two", one, two, "at least", 1.7)


ROWS: dict[str, Callable[[Runs], Iterator[Result]]] = {
    row.__name__: row for row in (cold, peers, warm, edit, scale, cores)
}
