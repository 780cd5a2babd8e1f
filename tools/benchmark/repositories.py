"""Ordinary research repositories: the first run on each, and a hook's run after an edit."""

import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

from tools.benchmark import edits
from tools.benchmark.commands import counting, peer, torchlint
from tools.benchmark.measuring import Cost, measure, measure_in_turns

# Each line has a repository on GitHub and a commit.
LIST = Path(__file__).with_name("repositories.txt")
# Sources, configurations, settings and requirements.
PROJECT_FILE = re.compile(r"(\.py|\.toml|\.ya?ml|Pipfile|setup\.cfg|requirements[^/]*\.txt)$")
EDITED_MODELS = 3


@dataclass
class Repository:
    name: str
    folder: Path
    cache: Path

    @cached_property
    def cold_and_flake8(self) -> list[Cost]:
        sides = {
            f"{self.name}, cold": counting(self.folder, self.cache, "."),
            "flake8 on it": peer("flake8", self.folder, "--isolated", "-j1", ".", turn=0.25),
        }
        return measure_in_turns(sides)

    def hook(self) -> float:
        """The median CPU time to check a model alone after an edit, with the cold run's cache."""
        _ = self.cold_and_flake8
        return median(map(self._check_edited, edits.spread(self._models(), EDITED_MODELS)))

    def _models(self) -> list[Path]:
        """The files that define a `forward`, by size."""
        found = []
        for path in sorted(self.folder.rglob("*.py")):
            with suppress(SyntaxError, UnicodeError):
                found += [path] if edits.statements(path.read_text(), "forward") else []
        return sorted(found, key=lambda path: path.stat().st_size)

    def _check_edited(self, path: Path) -> float:
        original, text = path.read_bytes(), path.read_text()
        [middle] = edits.spread(edits.statements(text, "forward"), 1)
        path.write_text(edits.inserted(text, "edited = True", middle))
        cache = shutil.copytree(self.cache, self.cache.with_suffix(".edited"))
        name = str(path.relative_to(self.folder))
        cost = measure(name, torchlint(self.folder, cache, "--jobs=1", "--force-exclude", name))
        shutil.rmtree(cache)
        path.write_bytes(original)
        return cost.cpu


def export_all(clones: Path, scratch: Path) -> list[Repository]:
    found = []
    for name, commit in map(str.split, LIST.read_text().splitlines()):
        clone = clones / name.partition("/")[2]
        if not clone.is_dir():
            sys.exit(f"First run: git clone https://github.com/{name} {clone}")
        found.append(Repository(name, scratch / name / "files", scratch / name / "cache"))
        _export(clone, commit, found[-1].folder)
    return found


def _export(clone: Path, commit: str, into: Path) -> None:
    (into / ".git").mkdir(parents=True)
    git = ["git", "-C", str(clone)]
    listing = subprocess.check_output([*git, "ls-tree", "-rz", "--name-only", commit], text=True)
    for name in filter(PROJECT_FILE.search, listing.split("\0")):
        content = subprocess.check_output([*git, "cat-file", "blob", f"{commit}:{name}"])
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        (into / name).write_bytes(content)
