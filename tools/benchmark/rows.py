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


def first(runs: Runs) -> Iterator[Result]:
    pairs = [[cost.cpu for cost in each.cold_and_flake8] for each in runs.repositories]
    ours, flake8 = map(sum, zip(*pairs, strict=True))
    yield Result("ordinary repositories, cold / flake8, in all", ours, flake8, "at most", 5)
    ours, flake8 = max(pairs, key=lambda pair: pair[0] / pair[1])
    yield Result("ordinary repositories, cold / flake8, worst", ours, flake8, "at most", 12)


def hook(runs: Runs) -> Iterator[Result]:
    start = runs.start_up().cpu
    what = "one edited model / its repository's cold run, without start-up, median"
    results = [
        Result(what, each.hook() - start, each.cold_and_flake8[0].cpu - start, "at most", 0.25)
        for each in runs.repositories
    ]
    yield sorted(results, key=lambda result: result.ratio)[len(results) // 2]


def edit(runs: Runs) -> Iterator[Result]:
    what = "a median edit of timm's resnet.py in the server / flake8 on that file"
    yield Result(what, *runs.edit_and_flake8(), "at most", 1.5)


def cold(runs: Runs) -> Iterator[Result]:
    ours, flake8 = runs.libraries["timm"].cpu, runs.libraries["flake8"].cpu
    yield Result("timm, cold / flake8", ours, flake8, "at most", 3)


def peers(runs: Runs) -> Iterator[Result]:
    ours, torchfix, preflight = (cost.cpu for cost in runs.models_and_peers())
    what = "torchvision's models, {} / cold"
    yield Result(what.format("TorchFix"), torchfix, ours, "at least", 6)
    yield Result(what.format("torch-preflight"), preflight, ours, "at least", 6)


def warm(runs: Runs) -> Iterator[Result]:
    yield Result("timm, cold / warm", runs.libraries["timm"].cpu, runs.warm().cpu, "at least", 50)


def installed(runs: Runs) -> Iterator[Result]:
    reading, without = (cost.cpu for cost in runs.with_libraries_and_without())
    what = "a file that uses transformers, warm, with an environment / without"
    yield Result(what, reading, without, "at most", 2)


def scale(runs: Runs) -> Iterator[Result]:
    transformers, timm = runs.libraries["transformers"], runs.libraries["timm"]
    large = 1e6 * transformers.cpu / count_lines("transformers")
    small = 1e6 * timm.cpu / count_lines("timm")
    yield Result("time per line, transformers / timm", large, small, "at most", 1.3, "µs")
    memory = transformers.memory / 1e9
    yield Result("largest process on transformers / 1 GB", memory, 1, "at most", 1, "GB")


def cores(runs: Runs) -> Iterator[Result]:
    one, two = runs.libraries["one process"].wall, runs.libraries["timm"].wall
    yield Result("timm, wall time with one process / two", one, two, "at least", 1.7)


def tracer(runs: Runs) -> Iterator[Result]:
    # No other row needs torch.
    from tools.benchmark.training_steps import resnet18, step_times, tiny_transformer

    plain, traced, _ = step_times(resnet18, turns=2 * runs.repeats)
    yield Result("a step of ResNet-18, traced / plain", traced, plain, "at most", 1.25, "ms")
    _, traced, anomaly = step_times(tiny_transformer, turns=20 * runs.repeats)
    what = "a step of a tiny transformer, traced / anomaly mode"
    yield Result(what, traced, anomaly, "at most", 1, "ms")


ROWS: dict[str, Callable[[Runs], Iterator[Result]]] = {
    row.__name__: row
    for row in (first, hook, edit, cold, peers, warm, installed, scale, cores, tracer)
}
NEED_CLONES = ("first", "hook")
