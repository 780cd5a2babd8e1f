"""What must hold on any library."""

import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPORT = re.compile(r"(?m)^(.+?:\d+:\d+: TL\d+) (.*)$")
FILES_CHECKED_ALONE = 12  # with findings, and as many without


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


def disagreements(folder: Path, together: dict[str, str]) -> list[str]:
    """A seeded sample of files gets the same findings alone as with the whole folder."""
    reported = {place.partition(":")[0] for place in together}
    others = {path.as_posix() for path in _sources(folder)} - reported
    faults = []
    for group in (sorted(reported), sorted(others)):
        for path in random.Random(0).sample(group, min(len(group), FILES_CHECKED_ALONE)):
            expected = {
                place: text for place, text in together.items() if place.startswith(f"{path}:")
            }
            if findings(folder, path) != expected:
                faults.append(f"{path} gets other findings when it is checked alone")
    return faults
