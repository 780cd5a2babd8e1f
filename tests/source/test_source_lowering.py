import ast
import inspect
from pathlib import Path

import libcst
import pytest

import torchlint
from torchlint.core.limits import Limits
from torchlint.ir import expressions, lowering, nodes, serialization
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile
from torchlint.source.parsing import parse

SOURCES = sorted(Path(torchlint.__file__).parent.glob("ir/*.py"))
RARE_SYNTAX = """
import a.b as c, d
from .. import *
lazy import e
lazy from f import g as h
merged = {**i for i in j}
type Pair[T: int = int, *Ts, **P] = tuple[T, T]
@(e)
async def f[T](g, /, h=1, *, i: int, **j) -> None:
    global k
    async with (l as m, n):
        async for o in p:
            yield (await q)
        else:
            raise r from s
    try:
        del t[1:2, ::3, ...], u[v,]
    except* (A, B) as w:
        assert x, y
    finally:
        z = lambda *a, b=2: {**a, 1: -b}, {c for c in d if c}, (e := 1j), f"{a!r:>{b}} c" "d"
class C(D, metaclass=E):
    match a:
        case [1, *b] | {"c": d, **e} | C(f, g=None) as h if i:
            pass
        case _:
            pass
"""


def lower(text):
    return lowering.lower(libcst.parse_module(text), text)


def test_rare_syntax_keeps_its_offsets_and_survives_the_cache():
    module = lower(RARE_SYNTAX)
    names = [node for node in nodes.walk(module) if type(node) is nodes.Name]
    written = [node for node in names if node.name != "<subject>"]
    assert len(written) > 40
    assert [RARE_SYNTAX[node.start : node.end] for node in written] == [n.name for n in written]
    stored = serialization.dump(module)
    assert serialization.dump(serialization.load(stored)) == stored


@pytest.mark.parametrize("path", SOURCES[1:], ids=lambda path: path.stem)
def test_calls_span_what_python_says(path):
    text = path.read_text()
    lines = text.splitlines(keepends=True)

    def offset(line, column):
        return sum(map(len, lines[: line - 1])) + column

    tree = ast.parse(text)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    spans = {
        (offset(call.lineno, call.col_offset), offset(call.end_lineno, call.end_col_offset))
        for call in calls
    }
    assert spans == {(n.start, n.end) for n in nodes.walk(lower(text)) if type(n) is nodes.Call}


def test_all_the_syntax_that_libcst_reads_is_lowered():
    bases = (libcst.Module, libcst.BaseExpression, libcst.BaseSmallStatement, libcst.BaseStatement)
    kinds = {
        kind
        for name, kind in inspect.getmembers(libcst, inspect.isclass)
        if issubclass(kind, bases) and not name.startswith("Base")
    }
    assert kinds == {*expressions._METHODS, *lowering._VISITS}


@pytest.mark.parametrize(
    ("table", "kind", "place"),
    [(lowering._VISITS, libcst.Del, (2, 1)), (expressions._METHODS, libcst.Subscript, (2, 5))],
    ids=["statement", "expression"],
)
def test_syntax_of_a_later_libcst_is_refused_by_name(table, kind, place, monkeypatch):
    monkeypatch.delitem(table, kind)
    with pytest.raises(SourceError, match=kind.__name__) as refusal:
        lower("a = 1\ndel b[a]\n")
    assert (refusal.value.line, refusal.value.column) == place


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("last", ["", "type T = int"])
def test_indentation_may_mix_tabs_and_spaces(newline, last):
    lines = ["if a:", "        \tif b:", "\t            f('''", "\t''')", last]
    text = newline.join(lines)
    module = lowering.lower(parse(SourceFile("", text), Limits()), text)
    [call] = [node for node in nodes.walk(module) if type(node) is nodes.Call]
    assert text[call.start : call.end] == f"f('''{newline}\t''')"
