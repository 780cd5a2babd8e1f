"""Run torchlint over labelled random models, as a user would, and score what it did."""

import itertools
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .generator import generate
from .labelling import Label, label, means_the_same

FINDING = re.compile(r"(?m)^(.+?):\d+:\d+: TL1\d\d (.*)")
# cuDNN saves more than the CPU's kernels do, so the labels say nothing of these reports.
GPU_ONLY = " on a GPU"


@dataclass(frozen=True)
class Sample:
    name: str
    source: str
    fails: bool


@dataclass(frozen=True)
class Score:
    failing: int
    working: int
    missed: list[str]
    false_alarms: list[str]
    uncured: list[str]
    changed: list[str]

    @property
    def found_rate(self):
        return 1 - len(self.missed) / max(self.failing, 1)

    @property
    def false_alarm_rate(self):
        return len(self.false_alarms) / max(self.working, 1)

    @property
    def cured_rate(self):
        return 1 - len(self.uncured) / max(self.failing, 1)


def draw_samples(seed, count):
    """`count` valid models. A file's name holds the seed that `generate` rebuilds it from."""
    samples = []
    for model_seed in itertools.count(seed * 1_000_000):
        if len(samples) >= count:
            return samples
        source = generate(model_seed)
        if (verdict := label(source)) is not Label.INVALID:
            name = f"{verdict.value}_{model_seed}.py"
            samples.append(Sample(name, source, verdict is Label.FAILING))


def lint(samples, folder, *options):
    """Write the samples as a project and return the messages for each file reported."""
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").touch()
    for sample in samples:
        (folder / sample.name).write_text(sample.source)
    command = [sys.executable, "-m", "torchlint", "--select", "TL1", *options, str(folder)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    reported = {}
    for path, message in FINDING.findall(run.stdout):
        reported.setdefault(Path(path).name, []).append(message)
    # Python also exits with 1 when it crashes or cannot find the package.
    if run.returncode != bool(reported) or "Traceback" in run.stderr:
        raise RuntimeError(f"torchlint exited with {run.returncode}:\n{run.stdout}{run.stderr}")
    return reported


def score(samples, folder):
    """Leaves the models in `folder/original` and their fixed forms in `folder/fixed`."""
    reported = lint(samples, folder / "original")
    lint(samples, folder / "fixed", "--fix")
    cured, changed = set(), []
    for sample in samples:
        fixed = (folder / "fixed" / sample.name).read_text()
        if fixed == sample.source:
            continue
        works = label(fixed) is Label.WORKING
        if not means_the_same(sample.source, fixed) or not (works or sample.fails):
            changed.append(sample.name)
        elif works:
            cured.add(sample.name)
    failing = [sample.name for sample in samples if sample.fails]
    working = [sample.name for sample in samples if not sample.fails]
    return Score(
        failing=len(failing),
        working=len(working),
        missed=[name for name in failing if name not in reported],
        false_alarms=[
            name for name in working if any(GPU_ONLY not in text for text in reported.get(name, ()))
        ],
        uncured=[name for name in failing if name not in cured],
        changed=changed,
    )
