import json

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.apply import apply_fixes
from torchlint.source.decoding import decode
from torchlint.source.magics import masked

# All that JSON escapes, and nothing that IPython would take for its own.
TEXT = st.text('au"\\\n\r\f模😀', max_size=8)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(TEXT, min_size=1), TEXT, st.booleans(), st.sampled_from([None, 1]), st.data())
def test_an_edit_changes_only_its_characters(strings, new, is_ascii, indent, data):
    def cell(source):
        return {"outputs": [{"source": strings}], "cell_type": "code", "source": source}

    text = "".join(strings)
    assume(text)
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    edited = text[:start] + new + text[end:]
    assume(edited)
    content = {"cells": [cell(strings), cell("x")]}
    before = json.dumps(content, ensure_ascii=is_ascii, indent=indent).encode()
    fix = Fix("", (Edit(start, end, new),), safe=True)
    first, second = json.loads(apply_fixes(before, decode("/n.ipynb", before), [fix]))["cells"]
    assert "".join(first["source"]) == edited
    assert (first, second) == (cell(first["source"]), cell("x"))


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*"%!?\\\n\r ()'#=x", "%time ", "%%", "pip x"])).map("".join))
def test_masking_keeps_every_offset_and_line(cell):
    code = masked(cell)
    assert [char in "\r\n" for char in code] == [char in "\r\n" for char in cell]
