"""The programs in tests/fixtures/CODE/, each a bug of that rule or a near miss of it.

A `.bad.py` program marks its reports (see `markers`), and a `.good.py` program has none. Comments
at the top of either say the rest:

    # raises: TEXT      torch fails with this. Without the line, the program runs clean.
    # fix: SAFETY       Fixes cure it: `safe` ones, or only with the `unsafe` ones too.
    # not run: WHY      It needs a GPU, several ranks or another torch.
    # setting: TOML     A line for its `[tool.torchlint]`.
    # missed: WHY       The marks are right, but torchlint does not report them.
"""

import re
from pathlib import Path

from tests import programs

FOLDER = Path(__file__).parents[1] / "fixtures"
SOURCES = {
    f"{path.parent.name}-{path.stem}": path.read_text() for path in sorted(FOLDER.glob("TL*/*.py"))
}
BAD = [name for name in SOURCES if name.endswith(".bad")]
# These report what breaks, so they are silent on every working program, whichever rule it is for.
ALWAYS_SELECTED = ("TL1", "TL2", "TL3")


def headers(name, key):
    return re.findall(rf"(?m)^# {key}: (.*)$", SOURCES[name])


def settings_of(name):
    code = name.partition("-")[0]
    selected = [*ALWAYS_SELECTED, code[:3], code]
    return "\n".join([f"select = {selected}", *headers(name, "setting")])


def write(folder, names):
    """Make each of these fixtures a project of its own."""
    sources = {name: SOURCES[name] for name in names}
    return programs.write(folder, sources, {name: settings_of(name) for name in names})
