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


def script_alone(source):
    library = without_script(source)
    imports = [n for n in ast.parse(library).body if isinstance(n, ast.Import | ast.ImportFrom)]
    return "\n".join([*map(ast.unparse, imports), "from model import *", source[len(library) :]])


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


def test_fixtures_keep_their_verdict_when_the_script_is_another_file(tmp_path):
    names = [name for name, text in fixtures.SOURCES.items() if without_script(text)]
    verdicts = []
    for side, keep in ("whole", str), ("split", without_script):
        texts = {name: keep(fixtures.SOURCES[name]) for name in names}
        programs.write(tmp_path / side, texts, {name: fixtures.settings_of(name) for name in names})
        for name in names if side == "split" else ():
            (tmp_path / side / name / "train.py").write_text(script_alone(fixtures.SOURCES[name]))
        reports = re.findall(r"(?m)^([^/\n]+)/\S+ (TL\d+) ", programs.output(tmp_path / side))
        verdicts.append({name for name, code in reports if name.startswith(code)})
    assert verdicts[0] == verdicts[1]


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
