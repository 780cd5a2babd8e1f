"""A fixture's findings survive changes that do not alter what it does."""

import ast
import re
from collections import Counter

import pytest

from tests import programs
from tests.programs import fixtures
from tools import rewrites

# Made together, since each further run over the fixtures takes seconds.
CHANGES = [
    rewrites.rename_variables,
    rewrites.strip_docstrings,
    rewrites.reverse_definitions,
    rewrites.add_neighbours,
    rewrites.append_helpers,
    rewrites.append_note,
]
REPORT = re.compile(r"(?m)^([^/\n]+)/model\.py:(\d+):(\d+): (TL\d+) ")


def without_script(source):
    """The program up to its last class, as a library would hold it."""
    body = ast.parse(source).body
    ends = [node.end_lineno for node in body if isinstance(node, ast.ClassDef)]
    return "".join(source.splitlines(keepends=True)[: max(ends, default=0)])


def findings(folder, versions):
    texts = {name: version.text for name, version in versions.items()}
    programs.write(folder, texts, {name: fixtures.settings_of(name) for name in versions})
    return Counter(
        (name, code, versions[name].origin(int(line), int(column)))
        for name, line, column, code in REPORT.findall(programs.output(folder))
    )


@pytest.mark.parametrize("is_whole", [True, False], ids=["whole", "without their scripts"])
def test_rewritten_fixtures_get_the_same_findings(is_whole, tmp_path):
    sources = fixtures.SOURCES
    if not is_whole:
        sources = {name: text for name in fixtures.BAD if (text := without_script(sources[name]))}
    before = {name: rewrites.unchanged(text) for name, text in sources.items()}
    after = {name: rewrites.rewrite(text, CHANGES, True) for name, text in sources.items()}
    expected = findings(tmp_path / "before", before)
    assert len(expected) > 50
    found = findings(tmp_path / "after", after)
    gone, new = expected - found, found - expected
    assert (list(gone), list(new)) == ([], [])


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
