from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import libcst
import pytest

from torchlint.source import interning


@pytest.fixture
def alone(monkeypatch):
    """The test runner may have threads of its own."""
    monkeypatch.setattr(interning, "_is_alone", lambda: True)


def shares_tokens():
    product = libcst.parse_expression("a * a")
    return product.left is product.right


def test_tree_is_the_same(alone):
    text = Path(interning.__file__).read_text()
    with interning.tokens_interned():
        tree = libcst.parse_module(text)
    assert tree.deep_equals(libcst.parse_module(text))


def test_later_trees_share_nothing_even_after_an_error(alone):
    with pytest.raises(libcst.ParserSyntaxError), interning.tokens_interned():
        assert shares_tokens()
        libcst.parse_module("(")
    assert not shares_tokens()


def test_libcst_is_left_alone_while_a_host_has_threads():
    with ThreadPoolExecutor() as host:
        host.submit(int).result()
        with interning.tokens_interned():
            assert not host.submit(shares_tokens).result()
