"""The measurements, in groups whose sides take turns. A long run serves several rows."""

import sys
from collections.abc import Collection
from contextlib import closing
from functools import cached_property
from pathlib import Path
from statistics import median

from tools import pinned
from tools.benchmark import edits
from tools.benchmark.commands import counting, peer, steps_of, torchlint
from tools.benchmark.measuring import Cost, measure, measure_in_turns
from tools.benchmark.repositories import Repository, export_all

ALL = "--select=ALL"
EDITED = "timm/models/resnet.py"
MODELS = "torchvision/models"
# For each repeat. A run of under a second is easily disturbed, and cheap to repeat.
SHORT_RUNS = 5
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
    def __init__(
        self, scratch: Path, rows: Collection[str], repeats: int, clones: Path | None
    ) -> None:
        self._scratch, self._rows, self.repeats, self.clones = scratch, rows, repeats, clones
        self.steps: dict[str, int] = {}  # of the cold runs in one process

    @cached_property
    def libraries(self) -> dict[str, Cost]:
        """The cold run on timm, and the side that each chosen row compares it with."""
        timm, caches, two = pinned.folder("timm"), self._scratch, "--jobs=2"
        sides = {"timm": torchlint(timm, caches / "timm", ALL, two, "timm")}
        if "cold" in self._rows:
            sides["flake8"] = peer("flake8", timm, "--isolated", two, "timm", turn=0.4)
        if "cores" in self._rows:
            sides["one process"] = counting(timm, caches / "one", ALL, "timm", turn=2)
        if "scale" in self._rows:
            name = "transformers"
            sides[name] = torchlint(pinned.folder(name), caches / name, ALL, two, name, turn=10)
        costs = dict(zip(sides, measure_in_turns(sides), strict=True))
        if alone := costs.get("one process"):
            _must_agree(costs["timm"], alone)
            self.steps["timm"] = steps_of(alone)
        return costs

    def warm(self) -> Cost:
        cold = self.libraries["timm"]
        command = torchlint(pinned.folder("timm"), self._scratch / "timm", ALL, "timm")
        cost = measure("timm, warm", command, SHORT_RUNS * self.repeats)
        _must_agree(cold, cost)
        return cost

    def models_and_peers(self) -> list[Cost]:
        folder, cache = pinned.folder("torchvision"), self._scratch / "torchvision"
        sides = {
            "torchvision's models, cold": torchlint(folder, cache, ALL, MODELS, turn=0.25),
            "TorchFix on them": peer("torchfix", folder, ALL, MODELS, turn=2),
            "torch-preflight on them": peer("torch-preflight", folder, "check", MODELS, turn=2),
        }
        return measure_in_turns(sides)

    def edit_and_flake8(self) -> tuple[float, float]:
        """Median wall times until the server shows an edit's finding, and of flake8."""
        folder = pinned.folder("timm")
        server = torchlint(folder, self._scratch / "server", ALL, "--server")
        flake8 = peer("flake8", folder, "--isolated", EDITED)
        statements = edits.statements((folder / EDITED).read_text())
        ours, theirs = [], []
        with closing(edits.Editor(server, folder / EDITED)) as editor:
            for statement in reversed(edits.spread(statements, SHORT_RUNS * self.repeats)):
                ours.append(editor.seconds_to_show(statement))
                label = f"line {statement.lineno} shown in {ours[-1]:.2f} s; flake8"
                theirs.append(measure(label, flake8).wall)
        return median(ours), median(theirs)

    @cached_property
    def repositories(self) -> list[Repository]:
        assert self.clones
        found = export_all(self.clones, self._scratch)
        self.steps["the repositories"] = sum(steps_of(each.cold_and_flake8[0]) for each in found)
        return found

    def start_up(self) -> Cost:
        """A run that has to load everything, and has next to nothing to check."""
        folder = self._project("empty", "import torch\n")
        command = torchlint(folder, self._scratch, "--no-cache")
        return measure("start-up", command, SHORT_RUNS * self.repeats)

    def with_libraries_and_without(self) -> list[Cost]:
        folder = self._project("user", USES_TRANSFORMERS)
        sides = {}
        for name, packages in (("with transformers", ["transformers"]), ("without", [])):
            site = self._scratch / name / "site-packages"
            site.mkdir(parents=True)
            for package in packages:
                (site / package).symlink_to(pinned.folder(package) / package)
            sides[name] = torchlint(folder, site.parent / "cache", ALL, f"--python={site}")
        reading, without = measure_in_turns(sides)  # fills the caches
        if reading.output == without.output:
            sys.exit("Reading transformers found nothing more.")
        return measure_in_turns(sides, SHORT_RUNS * self.repeats)

    def _project(self, name: str, text: str) -> Path:
        folder = self._scratch / name
        (folder / ".git").mkdir(parents=True)
        (folder / "model.py").write_text(text)
        return folder


def _must_agree(one: Cost, other: Cost) -> None:
    if one.output != other.output:
        sys.exit("Those runs' findings differ.")
