"""What must hold on any library."""

import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import rewrites

REPORT = re.compile(r"(?m)^(.+?:\d+:\d+: TL\d+) (.*)$")
FILES_CHECKED_ALONE = 12  # with findings, and as many without
REWRITES = {
    "stripping comments and docstrings": rewrites.strip_docstrings,
    "appending a note": rewrites.append_note,
    "reordering definitions": rewrites.reverse_definitions,
}


def findings(folder: Path, *arguments: str) -> dict[str, str]:
    """The message for each `path:line:column: CODE`."""
    command = [sys.executable, "-m", "torchlint", "--no-cache", *arguments]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode not in (0, 1):
        raise RuntimeError(run.stderr)
    return dict(REPORT.findall(run.stdout))


def _sources(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in sorted(folder.rglob("*.py"))}


def faults_of_fixing(folder: Path) -> list[str]:
    """After --fix, every changed file compiles and a second --fix changes nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "copy")))
        before = _sources(copy)
        left = findings(copy, "--fix", ".")
        once = _sources(copy)
        findings(copy, "--fix", ".")
        twice = _sources(copy)
    faults = [f"{place} {message}" for place, message in left.items() if " TL00" in place]
    changed = [path for path in before if once[path] != before[path]]
    print(f"--fix changed {len(changed)} files")
    for path in changed:
        try:
            compile(once[path], path, "exec")
        except SyntaxError as error:
            faults.append(f"{path} does not compile after --fix: {error}")
    return faults + [
        f"{path} changes in a second --fix" for path in once if twice[path] != once[path]
    ]


def _sample(folder: Path, found: dict[str, str], size: int) -> list[str]:
    """A seeded choice of this many files with findings, and as many without."""
    reported = {place.partition(":")[0] for place in found}
    others = {path.as_posix() for path in _sources(folder)} - reported
    return [
        path
        for group in (sorted(reported), sorted(others))
        for path in random.Random(0).sample(group, min(len(group), size))
    ]


def disagreements(folder: Path, together: dict[str, str]) -> list[str]:
    """A file gets the same findings alone as with the whole folder."""
    faults = []
    for path in _sample(folder, together, FILES_CHECKED_ALONE):
        expected = {place: text for place, text in together.items() if place.startswith(f"{path}:")}
        if findings(folder, path) != expected:
            faults.append(f"{path} gets other findings when it is checked alone")
    return faults


def effects_of_rewrites(folder: Path, found: dict[str, str], size: int) -> list[str]:
    """Files get the same findings after changes that do not alter what they do."""
    # A rewrite drops the comments, so none may silence a finding before it either.
    texts = {
        path: re.sub("(?i)noqa", "", (folder / path).read_text(encoding="utf-8"))
        for path in _sample(folder, found, size)
    }
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, "copy")))
        before = _findings_after(copy, texts, rewrites.unchanged)
        for name, change in REWRITES.items():
            after = _findings_after(copy, texts, partial(rewrites.rewrite, changes=[change]))
            faults += [f"{place} goes after {name}" for place in before - after]
            faults += [f"{place} comes after {name}" for place in after - before]
    print(f"rewrote {len(texts)} files with {before.total()} findings")
    return faults


def _findings_after(
    copy: Path, texts: dict[str, str], rewrite: Callable[[str], rewrites.Rewritten]
) -> Counter[str]:
    """Each is named by its code and by where its statement stands in the library."""
    versions = {path: rewrite(text) for path, text in texts.items()}
    for path, version in versions.items():
        (copy / path).write_text(version.text, encoding="utf-8")
    found: Counter[str] = Counter()
    for place in findings(copy, *versions):
        path, line, column, code = place.split(":")
        origin = versions[path].origin(int(line), int(column))
        found[f"{path}:{origin[0]}:{origin[1]}:{code}"] += 1
    return found
