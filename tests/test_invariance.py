"""A fixture's findings survive changes that do not alter what it does. `-k TL101` picks a rule."""

import ast
import re
from collections import Counter
from sys import maxsize

import pytest

from tests import programs
from tests.programs import fixtures, layouts, renames
from tests.programs.fixtures import BAD, SOURCES
from tools import rewrites

# Made together, since each further run over the fixtures takes seconds.
CHANGES = [
    rewrites.strip_docstrings,
    rewrites.reverse_definitions,
    rewrites.add_neighbours,
    rewrites.append_helpers,
    rewrites.append_note,
]
LAYOUTS = {
    "split": [layouts.base_classes, layouts.arithmetic_helpers, layouts.engine, layouts.stars],
    "indirect": [layouts.registry, layouts.compat_module, layouts.evaluators],
}
LAID_OUT = [name for name, source in SOURCES.items() if layouts.can_be_laid_out(source)]


def modules_of(program):
    return {path: text for path, text in programs.files(program).items() if path.endswith(".py")}


def rewritten(program):
    modules = modules_of(program)
    changes = [renames.tempting_names(modules.values()), *CHANGES]
    return {path: rewrites.rewrite(text, changes, True) for path, text in modules.items()}


def unchanged(program):
    return {path: rewrites.unchanged(text) for path, text in modules_of(program).items()}


def traced(reports, versions):
    """Each report is named by the line on which its statement stood."""
    return Counter(
        (path, versions[path].origin(at, maxsize)[0], code) for path, at, code in reports
    )


def findings(folder, sources, change):
    versions = {name: change(program) for name, program in sources.items()}
    texts = {
        name: programs.joined(programs.files(sources[name]) | {p: v.text for p, v in files.items()})
        for name, files in versions.items()
    }
    found = fixtures.lint(fixtures.write(folder, texts, texts))
    return {name: traced(found[name], versions[name]) for name in sources}


def without_script(program):
    """The program up to its last class, as a library would hold it."""
    source = programs.files(program)["model.py"]
    ends = [node.end_lineno for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    return "".join(source.splitlines(keepends=True)[: max(ends, default=0)])


@pytest.fixture(scope="module")
def after_rewrites(request, tmp_path_factory):
    names = fixtures.chosen(request, test_rewrites_and_tempting_names_change_no_report)
    return findings(tmp_path_factory.mktemp("rewritten"), {n: SOURCES[n] for n in names}, rewritten)


@pytest.fixture(scope="module", params=LAYOUTS)
def after_layout(request, tmp_path_factory):
    names = fixtures.chosen(request, test_a_layout_changes_no_verdict)
    sources = {name: layouts.lay_out(SOURCES[name], LAYOUTS[request.param]) for name in names}
    return fixtures.lint(fixtures.write(tmp_path_factory.mktemp(request.param), names, sources))


@pytest.mark.parametrize("name", SOURCES)
def test_rewrites_and_tempting_names_change_no_report(name, after_rewrites):
    assert after_rewrites[name] == traced(fixtures.expected(name), unchanged(SOURCES[name]))


def test_rewrites_change_no_report_in_a_library(tmp_path):
    sources = {name: text for name in BAD if (text := without_script(SOURCES[name]))}
    expected = findings(tmp_path / "before", sources, unchanged)
    assert sum(map(bool, expected.values())) > 50
    assert findings(tmp_path / "after", sources, rewritten) == expected


@pytest.mark.parametrize("name", LAID_OUT)
def test_a_layout_changes_no_verdict(name, after_layout):
    codes = {report.code for report in after_layout[name] if report.path not in layouts.EVALUATORS}
    assert codes == {report.code for report in fixtures.expected(name)}


def test_names_become_tempting_alike_in_all_files():
    texts = ["class A:\n    def run(self, x):\n        self.own = x.sum()", "A().run(1).own"]
    change = renames.tempting_names(texts)
    defining, using = (rewrites.rewrite(text, [change]).text for text in texts)
    cls, method, member = re.findall(r"[A-Za-z_]+", using)
    assert {method, member} <= set(renames.MEMBERS.split()) and cls in renames.CLASSES.split()
    assert re.search(
        rf"(?s)class {cls}:.*def {method}\(self, (\w+).*\.{member} = \1\.sum", defining
    )


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("class A: pass\nclass B: pass\ndef C(): return A", "CBA"),
        ("class A: pass\nclass B(A): pass\nclass C: pass", "CAB"),
        ("class A: pass\ndef B(): return A\nclass C: made = B()", "BAC"),
        ("class A(B): pass\nclass B: pass", "AB"),
        ("class A: pass\nkept = A()\nclass B: pass\nclass C: pass", "ACB"),
    ],
)
def test_only_independent_definitions_change_places(text, order):
    rewritten = rewrites.rewrite(text, [rewrites.reverse_definitions]).text
    assert "".join(re.findall(r"(?:class|def) (\w)", rewritten)) == order
