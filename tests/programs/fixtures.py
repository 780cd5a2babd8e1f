"""The programs in tests/fixtures/CODE/, each a bug of that rule or a near miss of it.

A `.bad.py` program marks its reports (see `markers`), and a `.good.py` program has none. The text
is `model.py`, which torch runs, up to a line `# file: PATH`, which begins another file of the
project, of any type. Comments at the top say the rest:

    # raises: TEXT      torch fails with this. Without the line, the program runs clean.
    # fix: SAFETY       Its best fix is `safe` or `unsafe`, and cures it. Or it gets `none`.
    # not run: WHY      It is not whole, or needs a GPU, several ranks or another torch.
    # setting: TOML     A line for its `[tool.torchlint]`.
    # missed: WHY       The marks are right, but torchlint does not report them.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tests import programs
from tests.programs.markers import marked

FOLDER = Path(__file__).parents[1] / "fixtures"
SOURCES = {
    f"{path.parent.name}-{path.stem}": path.read_text() for path in sorted(FOLDER.glob("TL*/*.py"))
}
BAD = [name for name in SOURCES if name.endswith(".bad")]
# These report what breaks, so they are silent on every working program, whichever rule it is for.
ALWAYS_SELECTED = ("TL0", "TL1", "TL2", "TL3")
REPORT = re.compile(r"(?m)^([^/\n]+)/(\S+):(\d+):\d+: (TL\d+) ")


class Report(NamedTuple):
    path: str
    line: int
    code: str


def headers(name, key):
    return re.findall(rf"(?m)^# {key}: (.*)$", SOURCES[name])


def marks(name):
    texts = programs.files(SOURCES[name])
    return sorted(Report(path, *mark) for path, text in texts.items() for mark in marked(text))


def expected(name):
    return [] if headers(name, "missed") else marks(name)


def settings_of(name):
    code = name.partition("-")[0]
    selected = [*ALWAYS_SELECTED, code[:3], code, *sorted({mark.code for mark in marks(name)})]
    return "\n".join([f"select = {selected}", *headers(name, "setting")])


def chosen(request, test):
    """The programs that this run puts to `test`, so that `-k` saves the work on the others."""
    items = (item for item in request.session.items if item.function is test)
    return sorted({item.callspec.params["name"] for item in items})


def write(folder, names, sources=SOURCES):
    """Make each of these fixtures, or a rewritten form of it, a project of its own."""
    chosen = {name: sources[name] for name in names}
    return programs.write(folder, chosen, {name: settings_of(name) for name in names})


def lint(folder, *options, paths=(".",)):
    """The reports in all files of each fixture, in order."""
    found = defaultdict(list)
    printed = programs.output(folder, "--no-cache", *options, paths=paths)
    for name, path, line, code in REPORT.findall(printed):
        found[name].append(Report(path, int(line), code))
    return defaultdict(list, {name: sorted(reports) for name, reports in found.items()})


def is_changed(folder, name):
    texts = programs.files(SOURCES[name])
    return any((folder / name / path).read_text() != text for path, text in texts.items())
