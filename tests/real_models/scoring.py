"""Draw labelled edits, and see which of them torchlint reports."""

import os
import random
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.random_models.labelling import Label

from .edits import Edit, edits_in
from .labelling import label, lines_that_run

FINDING = re.compile(r"(?m)^(.+?):(\d+):\d+: (TL[01]\d\d) ")
LIBRARIES = ("torchvision", "transformers")


@dataclass(frozen=True)
class Sample:
    model: str
    path: Path
    edit: Edit
    fails: bool

    @property
    def library(self):
        return next(folder for folder in self.path.parents if folder.name in LIBRARIES)

    @property
    def file(self):
        return self.path.relative_to(self.library.parent)

    @property
    def copy(self):
        """The edited file. It stands beside the original, so that its imports resolve."""
        return self.file.with_stem(f"{self.file.stem}_{self.edit.kind}_{self.edit.line}")

    def __str__(self):
        return f"{self.file.as_posix()}:{self.edit.line} ({self.model}): {self.edit.code.strip()}"


def draw_samples(seed, count, models):
    """Up to `count` edits, of which half fail. The kinds take turns while each has some left."""
    chance, runs = random.Random(seed), defaultdict(lambda: defaultdict(list))
    for name in models:
        for path, lines in lines_that_run(name).items():
            for line in lines:
                runs[path][line].append(name)
    by_kind = defaultdict(list)
    for path in sorted(runs):
        for edit in edits_in(path.read_text("utf-8")):
            if names := runs[path].get(edit.line):
                by_kind[edit.kind].append((names, path, edit))
    turns = {
        turn + chance.random(): candidate
        for candidates in by_kind.values()
        for turn, candidate in enumerate(chance.sample(candidates, len(candidates)))
    }
    wanted, samples = {Label.FAILING: count // 2, Label.WORKING: count - count // 2}, []
    for _, (names, path, edit) in sorted(turns.items()):
        if len(samples) == count:
            break
        # A shared layer works only if it does in every model that runs it.
        verdicts = {name: label(name, path, edit) for name in names}
        name = min(verdicts, key=lambda each: verdicts[each] is not Label.FAILING)
        if wanted.get(verdicts[name]):
            wanted[verdicts[name]] -= 1
            samples.append(Sample(name, path, edit, verdicts[name] is Label.FAILING))
    return samples


def reported(samples, folder):
    """The samples with a TL1 report that the unedited file lacks. `folder` gets the project."""
    for library in {sample.library for sample in samples}:
        shutil.copytree(library, folder / library.name, ignore=_not_source)
    (folder / "pyproject.toml").touch()
    for sample in samples:
        source = sample.edit.apply(sample.path.read_text("utf-8"))
        (folder / sample.copy).write_text(source, "utf-8")
    files = sorted({str(file) for sample in samples for file in (sample.file, sample.copy)})
    command = [sys.executable, "-m", "torchlint", "--select", "TL1", *files]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    found = defaultdict(set)
    for file, line, code in FINDING.findall(run.stdout):
        found[Path(file)].add((line, code))
    is_unchecked = any(code.startswith("TL0") for each in found.values() for _, code in each)
    # Python also exits with 1 when it crashes or cannot find the package.
    if run.returncode != bool(found) or is_unchecked:
        raise RuntimeError(f"torchlint exited with {run.returncode}:\n{run.stdout}{run.stderr}")
    return [sample for sample in samples if found[sample.copy] - found[sample.file]]


def _not_source(folder, names):
    return [
        name
        for name in names
        if name == "__pycache__"
        or not (name.endswith(".py") or os.path.isdir(os.path.join(folder, name)))
    ]
