import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import libcst
import pytest

from torchlint.ir import serialization
from torchlint.ir.lowering import lower
from torchlint.source import light_trees
from torchlint.source.light_trees import light_tree

SOURCES = sorted(Path(light_trees.__file__).parent.parent.glob("analysis/interpret/*.py"))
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


@pytest.fixture
def alone(monkeypatch):
    """The test runner may have threads of its own."""
    monkeypatch.setattr(light_trees, "_is_alone", lambda: True)


def test_lowering_is_the_same_as_from_libcsts_own_tree(alone):
    for text in [RARE_SYNTAX, *(path.read_text() for path in SOURCES)]:
        light, full = light_tree(text), libcst.parse_module(text)
        assert not isinstance(light, libcst.Module | None)
        assert serialization.dump(lower(light, text)) == serialization.dump(lower(full, text))


@pytest.mark.parametrize("text", ["(", "try: a\nexcept: b\nexcept C: d\n"])
def test_invalid_text_is_left_for_libcst_to_explain(alone, text):
    assert light_tree(text) is None
    assert sys.modules["libcst"] is libcst
    with pytest.raises((libcst.ParserSyntaxError, libcst.CSTValidationError)):
        libcst.parse_module(text)


def test_libcst_is_left_alone_while_a_host_has_threads():
    with ThreadPoolExecutor() as host:
        host.submit(int).result()
        assert light_tree("a = 1") is None
