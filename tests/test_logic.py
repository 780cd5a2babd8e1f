"""Guards agree with truth tables."""

import pytest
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
STANDINGS = st.lists(
    st.sampled_from(["free", "doubtful", "usual", "given"]), min_size=ATOMS, max_size=ATOMS
)


def logic_with(standings):
    logic = Logic()
    return logic, [logic.atom(standing) for standing in standings]


def runs_with(atom):
    return frozenset(run for run in RUNS if run >> atom & 1)


def build(logic, atoms, formula):
    """The guard, and the runs in which it holds."""
    if isinstance(formula, int):
        return atoms[formula], runs_with(formula)
    name, *parts = formula
    guards, runs = zip(*(build(logic, atoms, part) for part in parts), strict=True)
    return getattr(logic, name)(*guards), ON_RUNS[name](*runs)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(FORMULAS, FORMULAS)
def test_questions_are_answered_exactly(first, second):
    logic, atoms = logic_with(["free"] * ATOMS)
    (a, a_runs), (b, b_runs) = build(logic, atoms, first), build(logic, atoms, second)
    assert (a == b, a == FALSE, a == TRUE) == (a_runs == b_runs, not a_runs, a_runs == RUNS)
    assert logic.overlap(a, b) == bool(a_runs & b_runs)
    assert logic.implies(a, b) == (a_runs <= b_runs)
    # What those two have remembered must not mislead this.
    assert (logic.both(a, b) != FALSE) == bool(a_runs & b_runs)


@settings(deadline=None, derandomize=True, max_examples=100)
@given(FORMULAS, FORMULAS)
def test_guards_and_the_count_of_work_outlast_forgetting(first, second):
    logic, atoms = logic_with(["free"] * ATOMS)
    (a, a_runs), (b, b_runs) = build(logic, atoms, first), build(logic, atoms, second)
    work = logic.work
    logic.forget_workings()
    assert logic.work == work
    assert build(logic, atoms, first)[0] == a
    assert logic.overlap(a, b) == bool(a_runs & b_runs)


def atoms_of(runs):
    """The atoms that decide whether a run is one of these."""
    return {atom for atom in range(ATOMS) if {run ^ 1 << atom for run in runs} != runs}


def alike(run, mask):
    """The runs that differ from this one only in the atoms of the mask."""
    return {other for other in RUNS if other | mask == run | mask}


def by_truth_table(standings, context, condition):
    """Whether `condition` can happen in `context`, and whether it must."""
    having = {s: [atom for atom in range(ATOMS) if standings[atom] == s] for s in standings}
    for atom in having.get("given", ()):
        context &= runs_with(atom)
    for atom in having.get("usual", ()):
        context = context & runs_with(atom) or context
    doubts = sum(1 << atom for atom in having.get("doubtful", ()))
    # Runs that differ only in what is doubtful cannot be told apart.
    can = any(alike(run, doubts) & context <= condition for run in context)
    return can, bool(context) and context <= condition


@settings(deadline=None, derandomize=True, max_examples=400)
@given(STANDINGS, FORMULAS, FORMULAS, st.lists(FORMULAS, max_size=2))
def test_what_can_and_must_happen_agrees_with_truth_tables(standings, first, second, exclusions):
    logic, atoms = logic_with(standings)
    (context, reached), (condition, met) = build(logic, atoms, first), build(logic, atoms, second)
    asked_about = atoms_of(reached) | atoms_of(met)
    others = sum(1 << a for a in range(ATOMS) if a not in asked_about and standings[a] != "given")
    for guard, runs in (build(logic, atoms, formula) for formula in exclusions):
        logic.exclude(guard)
        # A run is out only if it raises whichever way the other conditions go, and not all do.
        if guard != TRUE:
            reached -= {run for run in runs if alike(run, others) <= runs}
    answers = logic.can_happen(context, condition), logic.must_happen(context, condition)
    assert answers == by_truth_table(standings, reached, met)


CAN, MUST, CANNOT = (True, False), (True, True), (False, False)


@pytest.mark.parametrize(
    ("standing", "holds", "fails", "fails_in_its_own_branch"),
    [
        ("free", CAN, CAN, MUST),
        ("doubtful", CANNOT, CANNOT, MUST),
        ("usual", MUST, CANNOT, MUST),
        ("given", MUST, CANNOT, CANNOT),
    ],
)
def test_what_a_standing_means(standing, holds, fails, fails_in_its_own_branch):
    logic, [atom] = logic_with([standing])
    opposite = logic.negate(atom)
    answers = [
        (logic.can_happen(*question), logic.must_happen(*question))
        for question in [(TRUE, atom), (TRUE, opposite), (opposite, opposite)]
    ]
    assert answers == [holds, fails, fails_in_its_own_branch]


def test_a_confirmed_atom_counts_as_given():
    logic, [atom] = logic_with(["doubtful"])
    assert not logic.can_happen(TRUE, atom)
    logic.confirm(atom)
    assert logic.must_happen(TRUE, atom)


def test_runs_that_raise_do_not_count():
    logic, [a, b] = logic_with(["free", "free"])
    logic.exclude(logic.both(a, b))
    assert not logic.can_happen(a, b)
    assert logic.must_happen(a, logic.negate(b))
    # `b` may still be false.
    assert logic.can_happen(TRUE, a)


@settings(deadline=None, derandomize=True, max_examples=100)
@given(FORMULAS, FORMULAS)
def test_a_coarse_conjunction_loses_no_run_and_keeps_entries_apart(first, second):
    logic = Logic()
    entry, other_entry = logic.selector(0, 1), logic.selector(0, 2)
    atoms = [logic.atom() for _ in range(ATOMS)]
    (a, a_runs), (b, b_runs) = build(logic, atoms, first), build(logic, atoms, second)
    a = logic.both(a, entry)
    logic.allowance = -1
    coarse = logic.both(a, b)
    assert coarse != FALSE or not a_runs & b_runs
    assert not logic.overlap(coarse, other_entry)


def test_only_free_atoms_of_the_range_count_as_a_cause():
    logic = Logic()
    earlier = logic.atom()
    start = logic.atom_count
    later, doubtful = logic.atom(), logic.atom("doubtful")
    causes = range(start, logic.atom_count)
    assert logic.because_of(causes, TRUE, logic.any_of([earlier, later, doubtful])) == later
    assert logic.because_of(causes, TRUE, logic.both(earlier, later)) == FALSE
    assert logic.because_of(causes, earlier, later) == logic.both(earlier, later)


def test_an_answer_is_worked_out_again_after_a_raise():
    logic, [a, b] = logic_with(["free", "free"])
    assert logic.can_happen(a, b)
    logic.exclude(logic.both(a, b))
    assert not logic.can_happen(a, b)


def test_a_raise_under_an_atom_counts_once_that_is_confirmed():
    logic, [a, b] = logic_with(["free", "doubtful"])
    logic.exclude(logic.both(a, b))
    assert logic.can_happen(TRUE, a)
    logic.confirm(b)
    assert not logic.can_happen(TRUE, a)


def test_a_question_does_no_work_for_raises_that_it_is_not_about():
    logic, [a, b, *others] = logic_with(["free"] * 500)
    for other in others:
        logic.exclude(logic.both(a, other))
    with logic.query(100):
        assert logic.can_happen(a, b)
    assert logic.losses == 0


def test_a_query_ends_when_its_budget_is_spent_and_the_next_has_its_own():
    logic, [first, *atoms] = logic_with(["free"] * 500)
    answers = []
    with logic.query(1000):
        answers += (logic.can_happen(first, atom) for atom in atoms)
    assert 0 < len(answers) < len(atoms)
    assert all(answers)
    assert logic.losses == 1
    with logic.query(1000):
        assert logic.can_happen(first, atoms[-1])
    assert logic.losses == 1
