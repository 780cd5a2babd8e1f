"""The programs in tests/fixtures, judged by torch and by the linter.

A `.bad.py` program raises the error on its first line, and `# expect:` marks the lines where a
report of that family may sit. A `.good.py` program runs clean and gets no TL1, TL2 or TL3 report.
"""

import re
from pathlib import Path

import pytest

from tests import programs

SOURCES = {
    path.stem: path.read_text()
    for path in sorted((Path(__file__).parent / "fixtures").glob("*.py"))
}
BAD = [name for name in SOURCES if name.endswith(".bad")]
GOOD = [name for name in SOURCES if name.endswith(".good")]
FAMILIES = ("--select", "TL1,TL2,TL3")
KNOWN_MISSES = {
    "maml-inner-update-in-place.bad": "the graph of a gradient is not followed into the forward's",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return programs.write(tmp_path_factory.mktemp("fixtures"), SOURCES)


@pytest.fixture(scope="module")
def errors(folder):
    return programs.errors(folder, list(SOURCES))


@pytest.fixture(scope="module")
def findings(folder):
    return programs.lint(folder, *FAMILIES)


@pytest.mark.parametrize("name", BAD)
def test_failing_program_is_reported_on_a_marked_line(name, errors, findings):
    lines = SOURCES[name].splitlines()
    assert lines[0].removeprefix("# raises: ") in errors[name]
    marked = {
        (number, match[1])
        for number, line in enumerate(lines, 1)
        if (match := re.search(r"# expect: (TL\d)$", line))
    }
    reported = {(line, code[:3]) for line, code, _ in findings[name]}
    assert bool(reported & marked) == (name not in KNOWN_MISSES), findings[name]


@pytest.mark.parametrize("name", GOOD)
def test_working_program_is_not_reported(name, errors, findings):
    assert errors[name] == ""
    assert findings[name] == []


@pytest.mark.parametrize("options", [["--fix"], ["--fix", "--unsafe-fixes"]], ids=" ".join)
def test_fixed_programs_run_clean(options, tmp_path, findings):
    folder = programs.write(tmp_path, {name: SOURCES[name] for name in BAD})
    left = programs.lint(folder, *FAMILIES, *options)
    fixed = [name for name in BAD if findings[name] and not left[name]]
    assert len(fixed) > len(BAD) / 3
    assert {name: error for name, error in programs.errors(folder, fixed).items() if error} == {}
