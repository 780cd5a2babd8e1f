"""The programs in tests/fixtures, judged by torch and by the linter. `-k TL101` picks a rule."""

import pytest

from tests import programs
from tests.programs import fixtures
from tests.programs.fixtures import BAD, SOURCES, headers
from tests.programs.markers import marked, reported

RUNNABLE = [name for name in SOURCES if not headers(name, "not run")]
RAISING = [name for name in SOURCES if headers(name, "raises")]


def chosen(request, test):
    """The programs that this run puts to `test`, so that `-k` saves the work on the others."""
    return [item.callspec.params["name"] for item in request.session.items if item.function is test]


@pytest.fixture(scope="module")
def errors(request, tmp_path_factory):
    names = chosen(request, test_torch_raises_what_the_program_says)
    return programs.errors(fixtures.write(tmp_path_factory.mktemp("run"), names), names)


@pytest.fixture(scope="module")
def findings(request, tmp_path_factory):
    names = chosen(request, test_reports_are_exactly_the_marked_ones)
    return programs.lint(fixtures.write(tmp_path_factory.mktemp("linted"), names))


@pytest.mark.parametrize("name", SOURCES)
def test_reports_are_exactly_the_marked_ones(name, findings):
    expected = [] if headers(name, "missed") else marked(SOURCES[name])
    assert reported(findings[name]) == expected, findings[name]


@pytest.mark.parametrize("name", RUNNABLE)
def test_torch_raises_what_the_program_says(name, errors):
    if name in RAISING:
        assert headers(name, "raises")[0] in errors[name]
    else:
        assert errors[name] == ""


def test_each_program_is_filed_as_what_it_is():
    for name, source in SOURCES.items():
        codes = [code for _, code in marked(source)]
        if name in BAD:
            assert name.partition("-")[0] in codes, name
        else:
            assert name.endswith(".good") and not codes and name not in RAISING, name


@pytest.mark.parametrize(
    ("options", "safeties"),
    [(["--fix"], {"safe"}), (["--fix", "--unsafe-fixes"], {"safe", "unsafe"})],
    ids=["safe", "unsafe"],
)
def test_fixed_programs_run_clean(options, safeties, tmp_path):
    names = [name for name in RAISING if name in RUNNABLE]
    left = programs.lint(fixtures.write(tmp_path, names), *options)
    changed = [name for name, source in programs.read(tmp_path).items() if source != SOURCES[name]]
    fixed = [name for name in changed if not left[name]]
    promised = {name for name in names if safeties.intersection(headers(name, "fix"))}
    assert promised and promised - set(fixed) == set()
    # The meta device stands in for a GPU, so a fix that adds `.cpu()` gets as far as the copy.
    failed = {name: error for name, error in programs.errors(tmp_path, fixed).items() if error}
    assert {name: error for name, error in failed.items() if "copy out of meta" not in error} == {}
