"""The commands that the benchmark times. Each is measured once, however many rows use it."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path

from tools import pinned
from tools.benchmark import peers
from tools.benchmark.measuring import Cost, measure

# A model of about the median length, which only its package's __init__.py imports.
LEAF = "timm/models/edgenext.py"
MODELS = "torchvision/models"
# A run of under a second is easily disturbed, and cheap to repeat.
SHORT_REPEATS = 20
CLOSE_REPEATS = 5  # for a ratio that lies near its target
BARE_PARSE = """
import pathlib, libcst
for path in sorted(pathlib.Path("timm").rglob("*.py")):
    libcst.parse_module(path.read_bytes())
"""


def count_lines(library: str) -> int:
    return sum(path.read_bytes().count(b"\n") for path in pinned.folder(library).rglob("*.py"))


class Runs:
    def __init__(self, scratch: Path, repeats: int) -> None:
        self._scratch = scratch
        self._repeats = repeats
        self._filled_cache = scratch / "cache"

    @cached_property
    def cold_and_parse(self) -> list[Cost]:
        runs = {
            "timm, cold": lambda: self._cold(self._timm, "timm"),
            "timm, bare parse": lambda: self._python(BARE_PARSE),
        }
        return _best_in_turns(runs, max(self._repeats, CLOSE_REPEATS))

    @property
    def cold(self) -> Cost:
        return self.cold_and_parse[0]

    @cached_property
    def one_job_and_two(self) -> list[Cost]:
        runs = {
            f"timm, cold, {option}": partial(self._cold, self._timm, "timm", option)
            for option in ("--jobs=1", "--jobs=2")
        }
        return list(map(self._agreeing, _best_in_turns(runs, max(self._repeats, 2))))

    @cached_property
    def warm(self) -> Cost:
        self._fill_cache()
        cost = self._best("timm, warm", lambda: self._warm("timm"), SHORT_REPEATS)
        return self._agreeing(cost)

    @cached_property
    def edit_and_allowance(self) -> list[Cost]:
        """Checking the edited file, flake8 on it, importing LibCST, and starting Python."""
        self._fill_cache()
        path = self._timm / LEAF
        original = path.read_bytes()

        def edit_and_check() -> Cost:
            path.write_bytes(path.read_bytes() + b"EDITED = True\n")
            return self._warm(LEAF)

        flake8 = [str(peers.executable("flake8")), "--isolated", LEAF]
        runs = {
            "one edited file": edit_and_check,
            "flake8 on it": lambda: measure(flake8, self._timm),
            "import libcst": lambda: self._python("import libcst"),
            "empty Python": lambda: self._python("pass"),
        }
        costs = _best_in_turns(runs, SHORT_REPEATS)
        path.write_bytes(original)
        return costs

    @cached_property
    def models(self) -> Cost:
        folder = pinned.folder("torchvision")
        return self._best("torchvision's models, cold", lambda: self._cold(folder, MODELS))

    @cached_property
    def transformers(self) -> Cost:
        folder = pinned.folder("transformers")
        return self._best("transformers, cold", lambda: self._cold(folder, "transformers"), 1)

    @cached_property
    def flake8(self) -> Cost:
        return self._peer("flake8", self._timm, "--isolated", "timm")

    @cached_property
    def torchfix(self) -> Cost:
        return self._peer("torchfix", pinned.folder("torchvision"), "--select=ALL", MODELS)

    @cached_property
    def torch_preflight(self) -> Cost:
        return self._peer("torch-preflight", pinned.folder("torchvision"), "check", MODELS)

    @cached_property
    def _timm(self) -> Path:
        """A copy, as one row edits it."""
        return shutil.copytree(pinned.folder("timm"), self._scratch / "timm")

    def _cold(self, folder: Path, *arguments: str) -> Cost:
        cache = Path(tempfile.mkdtemp(dir=self._scratch))
        cost = _torchlint(folder, cache, *arguments)
        if folder.parent == self._scratch and not self._filled_cache.exists():
            cache.rename(self._filled_cache)
        return cost

    def _python(self, code: str) -> Cost:
        return measure([sys.executable, "-c", code], self._timm)

    def _warm(self, path: str) -> Cost:
        return _torchlint(self._timm, self._filled_cache, path)

    def _fill_cache(self) -> None:
        if not self._filled_cache.exists():
            _ = self.cold

    def _peer(self, name: str, folder: Path, *arguments: str) -> Cost:
        command = [str(peers.executable(name)), *arguments]
        return self._best(f"{name} on {arguments[-1]}", lambda: measure(command, folder))

    def _agreeing(self, cost: Cost) -> Cost:
        if cost.output != self.cold.output:
            sys.exit("That run's findings differ from the cold run's.")
        return cost

    def _best(self, label: str, run: Callable[[], Cost], repeats: int | None = None) -> Cost:
        return _best_in_turns({label: run}, repeats or self._repeats)[0]


def _best_in_turns(runs: Mapping[str, Callable[[], Cost]], repeats: int) -> list[Cost]:
    """Taking turns lets a machine whose speed drifts treat both sides of a ratio alike."""
    rounds = [[run() for run in runs.values()] for _ in range(repeats)]
    bests = [min(costs, key=lambda cost: cost.cpu) for costs in zip(*rounds, strict=True)]
    for label, best in zip(runs, bests, strict=True):
        figures = f"{best.cpu:.2f} s CPU, {best.wall:.2f} s wall, {best.memory / 1e6:.0f} MB"
        print(f"{label}: {figures}", file=sys.stderr)
    return bests


def _torchlint(folder: Path, cache: Path, *arguments: str) -> Cost:
    options = ["--select=ALL", f"--cache-dir={cache}"]
    return measure([sys.executable, "-m", "torchlint", *options, *arguments], folder)
