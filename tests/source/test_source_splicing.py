import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.apply import apply_fixes, compatible
from torchlint.source.decoding import decode
from torchlint.source.errors import SourceError

TEXT = st.text("ab \t\r\n模型", max_size=10)


def fix(*edits):
    return Fix("", tuple(Edit(*edit) for edit in edits), safe=True)


@settings(deadline=None, derandomize=True)
@given(st.sampled_from(["utf-8", "utf-8-sig", "gbk", "cp932"]), TEXT, TEXT, TEXT, TEXT)
def test_only_the_edited_bytes_change(encoding, before, old, new, after):
    before = f"# coding: {encoding.removesuffix('-sig')}\n{before}"
    data = (before + old + after).encode(encoding)
    edit = (len(before), len(before + old), new)
    fixed = apply_fixes(data, decode("/m.py", data), [fix(edit)])
    assert fixed == (before + new + after).encode(encoding)


def test_fix_waits_if_any_of_its_edits_touches_an_earlier_fix():
    first, apart = fix((2, 4, "a"), (10, 10, "b")), fix((5, 9, "c"))
    touching = [fix((0, 1, ""), (3, 3, "")), fix((4, 5, "")), fix((10, 10, "b")), fix((0, 20, ""))]
    assert compatible([first, *touching, apart]) == [first, apart]


def test_insertions_at_one_place_keep_their_order():
    assert apply_fixes(b"x", decode("/m.py", b"x"), [fix((0, 0, "f"), (0, 0, "("))]) == b"f(x"


@pytest.mark.parametrize("edits", [[(0, 2, ""), (1, 3, "")], [(2, 1, "")], [(0, 9, "")]])
def test_impossible_edits_are_refused(edits):
    with pytest.raises(SourceError, match="not fixed"):
        apply_fixes(b"abc", decode("/m.py", b"abc"), [fix(*edits)])
