"""The commands that the benchmark times, in the groups that take turns."""

import shutil
import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path

from tools import pinned
from tools.benchmark import peers
from tools.benchmark.measuring import Command, Cost, measure_in_turns

# A model of about the median length, which only its package's __init__.py imports.
LEAF = "timm/models/edgenext.py"
MODELS = "torchvision/models"
# A run of under a second is easily disturbed, and cheap to repeat.
SHORT_RUNS = 30
USES_TRANSFORMERS = """from torch import nn
from transformers import BertModel


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.bert = BertModel.from_pretrained("bert-base-uncased")

    def forward(self, ids):
        pooled = self.bert(ids).pooler_output
        pooled *= 2
        return pooled
"""


def count_lines(library: str) -> int:
    return sum(path.read_bytes().count(b"\n") for path in pinned.folder(library).rglob("*.py"))


class Runs:
    def __init__(self, scratch: Path, repeats: int) -> None:
        self._scratch = scratch
        self.repeats = repeats
        self._cold_timm = partial(self._cold, "timm", "timm")

    def cold_and_flake8(self) -> list[Cost]:
        sides = {
            "timm, cold": self._cold_timm,
            "timm, flake8": lambda: _peer("flake8", self._timm, "--isolated", "timm"),
        }
        return measure_in_turns(sides, self.repeats)

    def models_and_peers(self) -> list[Cost]:
        folder = pinned.folder("torchvision")
        sides = {
            "torchvision's models, cold": lambda: self._cold("torchvision", MODELS),
            "TorchFix on them": lambda: _peer("torchfix", folder, "--select=ALL", MODELS),
            "torch-preflight on them": lambda: _peer("torch-preflight", folder, "check", MODELS),
        }
        return measure_in_turns(sides, self.repeats)

    def cold_and_warm(self) -> list[Cost]:
        sides = {"timm, cold": self._cold_timm, "timm, warm": lambda: self._warm("timm")}
        return _agreeing(measure_in_turns(sides, self.repeats))

    def edit_and_allowance(self) -> list[Cost]:
        """Checking the edited file, flake8 on it, importing LibCST, and starting Python."""
        path = self._timm / LEAF
        original = path.read_bytes()

        def edit_and_check() -> Command:
            command = self._warm(LEAF)
            path.write_bytes(path.read_bytes() + b"EDITED = True\n")
            return command

        sides = {
            "one edited file": edit_and_check,
            "flake8 on it": lambda: _peer("flake8", self._timm, "--isolated", LEAF),
            "import libcst": lambda: self._python("import libcst"),
            "empty Python": lambda: self._python("pass"),
        }
        costs = measure_in_turns(sides, SHORT_RUNS)
        path.write_bytes(original)
        return costs

    def with_libraries_and_without(self) -> list[Cost]:
        folder = self._scratch / "user"
        (folder / ".git").mkdir(parents=True)
        (folder / "model.py").write_text(USES_TRANSFORMERS)
        sides = {}
        for name, packages in (("with transformers", ["transformers"]), ("without", [])):
            site = self._scratch / name / "site-packages"
            site.mkdir(parents=True)
            for package in packages:
                (site / package).symlink_to(pinned.folder(package) / package)
            sides[name] = partial(_torchlint, folder, site.parent / "cache", f"--python={site}")
        reading, without = measure_in_turns(sides, 1)  # fills the caches
        if reading.output == without.output:
            sys.exit("Reading transformers found nothing more.")
        return measure_in_turns(sides, SHORT_RUNS)

    def transformers_and_timm(self) -> list[Cost]:
        sides = {
            "transformers, cold": lambda: self._cold("transformers", "transformers"),
            "timm, cold": self._cold_timm,
        }
        return measure_in_turns(sides, 1)

    def one_job_and_two(self) -> list[Cost]:
        sides = {
            f"timm, cold, {option}": partial(self._cold_timm, option)
            for option in ("--jobs=1", "--jobs=2")
        }
        return _agreeing(measure_in_turns(sides, self.repeats))

    @cached_property
    def _timm(self) -> Path:
        """A copy, as one row edits it."""
        return shutil.copytree(pinned.folder("timm"), self._scratch / "timm")

    @cached_property
    def _filled_cache(self) -> Path:
        cache = self._scratch / "cache"
        measure_in_turns({"filling a cache": lambda: _torchlint(self._timm, cache, "timm")}, 1)
        return cache

    def _cold(self, library: str, *arguments: str) -> Command:
        cache = Path(tempfile.mkdtemp(dir=self._scratch))
        return _torchlint(pinned.folder(library), cache, *arguments)

    def _warm(self, path: str) -> Command:
        return _torchlint(self._timm, self._filled_cache, path)

    def _python(self, code: str) -> Command:
        return Command([sys.executable, "-c", code], self._timm)


def _torchlint(folder: Path, cache: Path, *arguments: str) -> Command:
    options = ["--select=ALL", f"--cache-dir={cache}"]
    return Command([sys.executable, "-m", "torchlint", *options, *arguments], folder)


def _peer(name: str, folder: Path, *arguments: str) -> Command:
    return Command([peers.executable(name), *arguments], folder)


def _agreeing(costs: list[Cost]) -> list[Cost]:
    if len({cost.output for cost in costs}) > 1:
        sys.exit("Those runs' findings differ.")
    return costs
