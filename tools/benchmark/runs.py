"""The commands that the benchmark times. Each is measured once, however many rows use it."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from tools import pinned
from tools.benchmark import peers
from tools.benchmark.measuring import Cost, measure

# A model of about the median length, which only its package's __init__.py imports.
LEAF = "timm/models/edgenext.py"
MODELS = "torchvision/models"
# A run of under a second is easily disturbed, and cheap to repeat.
SHORT_REPEATS = 7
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
    def cold(self) -> Cost:
        return self._best("timm, cold", lambda: self._cold(self._timm, "timm"))

    def cold_with_jobs(self, jobs: int) -> Cost:
        label, option = f"timm, cold, --jobs {jobs}", f"--jobs={jobs}"
        cost = self._best(label, lambda: self._cold(self._timm, "timm", option))
        return self._agreeing(cost)

    @cached_property
    def warm(self) -> Cost:
        self._fill_cache()
        cost = self._best("timm, warm", lambda: self._warm("timm"), SHORT_REPEATS)
        return self._agreeing(cost)

    @cached_property
    def edited_leaf(self) -> Cost:
        self._fill_cache()
        path = self._timm / LEAF
        original = path.read_bytes()

        def edit_and_check() -> Cost:
            path.write_bytes(path.read_bytes() + b"EDITED = True\n")
            return self._warm(LEAF)

        cost = self._best("one edited file", edit_and_check, SHORT_REPEATS)
        path.write_bytes(original)
        return cost

    @cached_property
    def models(self) -> Cost:
        folder = pinned.folder("torchvision")
        return self._best("torchvision's models, cold", lambda: self._cold(folder, MODELS))

    @cached_property
    def transformers(self) -> Cost:
        folder = pinned.folder("transformers")
        return self._best("transformers, cold", lambda: self._cold(folder, "transformers"), 1)

    @cached_property
    def bare_parse(self) -> Cost:
        command = [sys.executable, "-c", BARE_PARSE]
        return self._best("timm, bare parse", lambda: measure(command, self._timm))

    @cached_property
    def libcst_import(self) -> Cost:
        command = [sys.executable, "-c", "import libcst"]
        return self._best("import libcst", lambda: measure(command, self._timm), SHORT_REPEATS)

    @cached_property
    def empty_python(self) -> Cost:
        command = [sys.executable, "-c", "pass"]
        return self._best("empty Python", lambda: measure(command, self._timm), SHORT_REPEATS)

    @cached_property
    def flake8(self) -> Cost:
        return self._peer("flake8", self._timm, "--isolated", "timm")

    @cached_property
    def flake8_on_leaf(self) -> Cost:
        return self._peer("flake8", self._timm, "--isolated", LEAF, repeats=SHORT_REPEATS)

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

    def _warm(self, path: str) -> Cost:
        return _torchlint(self._timm, self._filled_cache, path)

    def _fill_cache(self) -> None:
        if not self._filled_cache.exists():
            _ = self.cold

    def _peer(self, name: str, folder: Path, *arguments: str, repeats: int | None = None) -> Cost:
        command = [str(peers.executable(name)), *arguments]
        return self._best(f"{name} on {arguments[-1]}", lambda: measure(command, folder), repeats)

    def _agreeing(self, cost: Cost) -> Cost:
        if cost.output != self.cold.output:
            sys.exit("That run's findings differ from the cold run's.")
        return cost

    def _best(self, label: str, run: Callable[[], Cost], repeats: int | None = None) -> Cost:
        best = min((run() for _ in range(repeats or self._repeats)), key=lambda cost: cost.cpu)
        figures = f"{best.cpu:.2f} s CPU, {best.wall:.2f} s wall, {best.memory / 1e6:.0f} MB"
        print(f"{label}: {figures}", file=sys.stderr)
        return best


def _torchlint(folder: Path, cache: Path, *arguments: str) -> Cost:
    options = ["--select=ALL", f"--cache-dir={cache}"]
    return measure([sys.executable, "-m", "torchlint", *options, *arguments], folder)
