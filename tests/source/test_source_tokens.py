import re

import pytest

from torchlint.source.lexical import COMMENT, STRING
from torchlint.source.tokens import tokens


@pytest.mark.parametrize(
    "string",
    [
        'f"{d["#"]}"',
        'Rf"}}{{{d["#"]:#>{e["#"]}}"',
        'f"{f"{f"{"#"}"}"}"',
        "f'{x:\"^9}'",
        "f'{ {'a': '}'}['a'] }'",
        "f'{(lambda: '#')()!r}'",
        "f'''{x  # it's\n}'#'''",
        r"f'\'{{\{x}'",
        "'{'",
    ],
)
def test_a_string_ends_where_python_ends_it(string):
    text = f"x = {string}  # the comment's }}"
    spans = tokens(re.compile(f"{STRING}|{COMMENT}"), text, 0, len(text))
    assert [text[start:end] for start, end in spans] == [string.lstrip("Rf"), "# the comment's }"]
