"""Lint whole programs, and run them under real torch."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
REPORT = re.compile(r"(?m)^([^/\n]+)/model\.py:(\d+):\d+: (TL\d+) (.*)$")
NEXT_FILE = re.compile(r"(?m)^# file: (\S+)\n")


def files(program):
    """The text of each file by its path: `model.py`, then one for each line `# file: PATH`."""
    first, *rest = NEXT_FILE.split(program)
    return {"model.py": first, **dict(zip(rest[::2], rest[1::2], strict=True))}


def joined(texts):
    """The program that has these files."""
    others = (f"# file: {path}\n{text}" for path, text in texts.items() if path != "model.py")
    return texts["model.py"] + "".join(others)


def write(folder, programs, settings=None):
    """Make each program a project of its own, with its own `[tool.torchlint]` if one is given."""
    for name, source in programs.items():
        config = (settings or {}).get(name, "")
        texts = {"pyproject.toml": f"[tool.torchlint]\n{config}\n", **files(source)}
        for path, text in texts.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_text(text)
    return folder


def output(folder, *options, paths=(".",)):
    """What torchlint prints about the programs."""
    command = [sys.executable, "-m", "torchlint", *options, *paths]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode in (0, 1), run.stderr
    return run.stdout.replace("\\", "/")


def lint(folder, *options):
    """The line, code and message of each finding in `model.py`, by program."""
    found = defaultdict(list)
    for name, line, code, message in REPORT.findall(output(folder, *options)):
        found[name].append((int(line), code, message))
    return found


def read(folder):
    return {path.parent.name: path.read_text() for path in folder.glob("*/model.py")}


def errors(folder, names):
    """What each program raises, or "" if it runs clean."""
    return {name: error for name, (error, _) in outcomes(folder, names).items()}


def outcomes(folder, names):
    """What each program raises, and what it prints."""
    paths = [str(folder / name / "model.py") for name in names]
    command = [sys.executable, "-m", "tests.programs", *paths]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return dict(zip(names, json.loads(run.stdout), strict=True))
