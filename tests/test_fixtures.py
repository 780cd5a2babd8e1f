"""The programs in tests/fixtures, judged by torch and by the linter. `-k TL101` picks a rule."""

import pytest

from tests import programs
from tests.programs import fixtures
from tests.programs.fixtures import BAD, SOURCES, chosen, headers
from torchlint.rules.registry import RULES

RUNNABLE = [name for name in SOURCES if not headers(name, "not run")]
SEVERAL_FILES = [name for name in BAD if len(programs.files(SOURCES[name])) > 1]
FIXABLE = [name for name in BAD if headers(name, "fix") or headers(name, "raises")]


@pytest.fixture(scope="module")
def errors(request, tmp_path_factory):
    names = chosen(request, test_torch_raises_what_the_program_says)
    return programs.errors(fixtures.write(tmp_path_factory.mktemp("run"), names), names)


@pytest.fixture(scope="module")
def findings(request, tmp_path_factory):
    names = chosen(request, test_reports_are_exactly_the_marked_ones)
    return fixtures.lint(fixtures.write(tmp_path_factory.mktemp("linted"), names))


@pytest.fixture(scope="module")
def findings_alone(request, tmp_path_factory):
    names = chosen(request, test_a_file_alone_gets_the_same_reports)
    paths = {f"{name}/{mark.path}" for name in names for mark in fixtures.marks(name)}
    return fixtures.lint(fixtures.write(tmp_path_factory.mktemp("alone"), names), paths=paths)


@pytest.fixture(scope="module")
def fixes(request, tmp_path_factory):
    """For each program that fixes change: the safety that it takes, and what is wrong after it."""
    names = chosen(request, test_fixes_do_what_the_program_says)
    folder, safeties, left = fixtures.write(tmp_path_factory.mktemp("fixed"), names), {}, {}
    for safety, options in ("safe", ["--fix"]), ("unsafe", ["--fix", "--unsafe-fixes"]):
        if unchanged := [name for name in names if name not in safeties]:
            found = fixtures.lint(folder, *options, paths=unchanged)
            changed = [name for name in unchanged if fixtures.is_changed(folder, name)]
            safeties |= dict.fromkeys(changed, safety)
            left |= {name: found[name] for name in changed}
    cured = [name for name in left if name in RUNNABLE and not left[name]]
    errors = programs.errors(folder, cured) if cured else {}
    return {name: (safeties[name], left[name], errors.get(name, "")) for name in safeties}


@pytest.mark.parametrize("name", SOURCES)
def test_reports_are_exactly_the_marked_ones(name, findings):
    assert findings[name] == fixtures.expected(name)


@pytest.mark.parametrize("name", SEVERAL_FILES)
def test_a_file_alone_gets_the_same_reports(name, findings_alone):
    assert findings_alone[name] == fixtures.expected(name)


@pytest.mark.parametrize("name", RUNNABLE)
def test_torch_raises_what_the_program_says(name, errors):
    if raises := headers(name, "raises"):
        assert raises[0] in errors[name]
    else:
        assert errors[name] == ""


@pytest.mark.parametrize("name", FIXABLE)
def test_fixes_do_what_the_program_says(name, fixes):
    safety, left, error = fixes.get(name, ("none", [], ""))
    if promised := headers(name, "fix"):
        assert ([safety], left) == (promised, [])
    # The meta device stands in for a GPU, so a fix that adds `.cpu()` gets as far as the copy.
    assert not error or "copy out of meta" in error


def test_each_program_is_filed_as_what_it_is():
    for name in SOURCES:
        codes = [mark.code for mark in fixtures.marks(name)]
        if name in BAD:
            assert name.partition("-")[0] in codes, name
        else:
            assert name.endswith(".good") and not codes and not headers(name, "raises"), name


def test_each_static_rule_has_a_bug_and_a_near_miss():
    filed = {(name.partition("-")[0], name in BAD) for name in SOURCES}
    static = [code for code, rule in RULES.items() if rule.check and not code.startswith("TL0")]
    assert [code for code in static if not {(code, True), (code, False)} <= filed] == []
