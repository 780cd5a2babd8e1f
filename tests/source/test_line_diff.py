from hypothesis import given, settings
from hypothesis import strategies as st

from torchlint.fixes.line_diff import LineMatcher

LINES = st.lists(st.sampled_from("abc"), max_size=20)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(LINES, LINES)
def test_the_changes_turn_one_text_into_the_other(before, after):
    rebuilt = []
    for tag, old_start, old_end, new_start, new_end in LineMatcher(before, after).get_opcodes():
        rebuilt += before[old_start:old_end] if tag == "equal" else after[new_start:new_end]
    assert rebuilt == after


def test_repeated_lines_between_two_changes_are_not_compared_with_each_other():
    comparisons = 0

    class Line(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            nonlocal comparisons
            comparisons += 1
            return str.__eq__(self, other)

    def text(first, last):
        return [Line(line) for line in (*first, *(n * n % 257 for n in range(5000)), *last)]

    opcodes = LineMatcher(text("a", "b"), text("AA", "")).get_opcodes()
    assert opcodes == [
        ("replace", 0, 1, 0, 2),
        ("equal", 1, 5001, 2, 5002),
        ("delete", 5001, 5002, 5002, 5002),
    ]
    assert comparisons < 3 * 5000
