"""Guards agree with truth tables."""

from hypothesis import given, settings
from hypothesis import strategies as st

from torchlint.analysis.model.logic import FALSE, TRUE, Logic

ATOMS = 4
RUNS = frozenset(range(2**ATOMS))
FORMULAS = st.recursive(
    st.integers(0, ATOMS - 1),
    lambda parts: (
        st.tuples(st.sampled_from(["both", "either", "without"]), parts, parts)
        | st.tuples(st.just("negate"), parts)
    ),
    max_leaves=12,
)
ON_RUNS = {
    "both": frozenset.intersection,
    "either": frozenset.union,
    "without": frozenset.difference,
    "negate": RUNS.difference,
}


def build(logic, atoms, formula):
    """The guard, and the runs in which it holds."""
    if isinstance(formula, int):
        return atoms[formula], frozenset(run for run in RUNS if run >> formula & 1)
    name, *parts = formula
    guards, runs = zip(*(build(logic, atoms, part) for part in parts), strict=True)
    return getattr(logic, name)(*guards), ON_RUNS[name](*runs)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(FORMULAS, FORMULAS)
def test_questions_are_answered_exactly(first, second):
    logic = Logic()
    logic.allow(10_000)
    atoms = [logic.atom() for _ in range(ATOMS)]
    (a, a_runs), (b, b_runs) = build(logic, atoms, first), build(logic, atoms, second)
    assert (a == b, a == FALSE, a == TRUE) == (a_runs == b_runs, not a_runs, a_runs == RUNS)
    assert logic.overlap(a, b) == bool(a_runs & b_runs)
    assert logic.implies(a, b) == (a_runs <= b_runs)
    # What those two have remembered must not mislead this.
    assert (logic.both(a, b) != FALSE) == bool(a_runs & b_runs)
