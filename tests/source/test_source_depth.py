import libcst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchlint.core.limits import Limits
from torchlint.source.depth import estimate_depth, tree_depth
from torchlint.source.file import SourceFile
from torchlint.source.parsing import parse

WRAPPERS = [
    "[@, 0]",
    "[0, @].a.b + c + d",
    "f(a, k=@)",
    "(@)[a:b == c]",
    "(lambda a, b: lambda c, d: @)",
    "[a for a, b in c for d, e in (@)]",
    "(a if (@) else not b)",
    "{')': @, # ]\n}",
    'f"""{ (@) }"""',
]


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WRAPPERS), max_size=40))
def test_estimate_is_never_far_too_low(wrappers):
    text = "x"
    for wrapper in wrappers:
        text = wrapper.replace("@", text)
    assert 3 * estimate_depth(text) >= tree_depth(libcst.parse_module(text))


@pytest.mark.parametrize(
    "text",
    [
        "z = [" + "-1.5, f(a.b), " * 2_000 + "]",
        "z = '" + "([{." * 30_000 + "'",
        "# " + "(" * 30_000,
        "z = a.b + c\n" * 2_000,
        "z = f'" + "{a.b}. " * 2_000 + "'",
        "if a:\n    pass\nelif b:\n    pass\n" * 1_100,
        "z = " + " + ".join(["a.b.c * d.e()"] * 400),
        " " * 30_000,
    ],
    ids=["table", "string", "comment", "lines", "f-string", "short chains", "terms", "spaces"],
)
def test_long_but_shallow_code_is_parsed(text):
    assert type(parse(SourceFile("/m.py", text), Limits())).__name__ == "Module"
