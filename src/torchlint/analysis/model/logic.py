"""Guards: formulas over the conditions that the analysis cannot decide.

A guard is a node of a binary decision diagram, so equal formulas are the same int, and "can both
hold?" is exact. That is what keeps `if a:` apart from a later `if not a:`. A formula and its
negation are made together, and differ in the lowest bit.

An operation that would take too long is done on coarser guards instead, in which a doubtful atom
stands for the details. That loses precision, and no run.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Literal

Guard = int
FALSE: Guard = 0
TRUE: Guard = 1

_SELECTOR_BITS = 64
_TRAINING = 2 * _SELECTOR_BITS  # the atom after the selectors
# How many conjunctions one operation may work out.
AMPLE, SCANT = 1_000, 40
_FOR_A_QUESTION = 20_000
_FOR_DETAILS = 5_000
_STEPS_PER_CONJUNCTION = 8  # it takes about as long as looking at that many events
_NO_ATOM = -1
_FEW_ATOMS = 3  # a guard with no more is never made coarser

# free:     a run can go either way (data, configuration)
# preset:   free, but true unless the user changes an option
# unseen:   free, but it may be a setting whose shipped value is out of sight
# doubtful: the analysis lost track, so a finding must hold both ways
# usual:    true by default; a finding may contradict it only inside a branch that does
# given:    true by assumption
Standing = Literal["free", "preset", "unseen", "doubtful", "usual", "given"]
_FREE, _TRUE_AS_SHIPPED = ("free", "preset", "unseen"), ("preset", "usual", "given")


class _TooComplex(Exception):
    """One operation has used its allowance."""


class _Exhausted(Exception):
    """A query has used its budget."""


class Logic:
    def __init__(self) -> None:
        # For each guard: its atom, the guard if that is false, and the guard if it is true. Newer
        # atoms are nearer the root, so that entering a branch costs one node. Arrays are small,
        # and nothing that the garbage collector has to go over.
        self._atoms = array("i", [_NO_ATOM, _NO_ATOM])
        self._lows, self._highs = array("i", [FALSE, TRUE]), array("i", [FALSE, TRUE])
        self.weights = [0, 0]  # for each guard, how many tests it has when written as a tree
        self._unique: dict[int, Guard] = {}
        self._conjunctions: dict[int, Guard] = {}
        self._overlapping: set[int] = set()
        # The oldest atoms tell entries apart. Every path ends in them, so they are never rebuilt.
        self._standings: list[Standing] = ["free"] * (2 * _SELECTOR_BITS)
        # The runs that raise, by an atom without whose answer no run is sure to be among them.
        self._excluded: defaultdict[int, list[Guard]] = defaultdict(list)
        self._answers: dict[tuple[Guard, Guard], bool] = {}  # of `can_happen`
        self._supports: dict[Guard, frozenset[int]] = {}
        self._coarse: dict[Guard, Guard] = {}
        self._blurs: dict[int, Guard] = {}  # the guard whose details each such atom stands for
        self._exact: dict[Guard, Guard] = {}  # blurred guards with their details put back
        self._hulls: dict[Guard, Guard] = {}
        self._shipped = {FALSE: False, TRUE: True}
        self._limit = 0.0
        self._forgotten = 0
        self._deadline = 0  # in steps of work, for the query that is running
        self.allowance = AMPLE
        self.losses = 0  # how many operations were not exact
        self.training = self.atom("given")  # the mode of a module that nothing switched

    @property
    def work(self) -> int:
        return self._forgotten + len(self._conjunctions)

    @property
    def atom_count(self) -> int:
        return len(self._standings)

    @contextmanager
    def query(self, steps: int) -> Iterator[None]:
        """A budget for the code inside. When it is spent, that code ends, and a loss is counted.

        Coarser answers could let a rule report what is not so. No answer at all cannot.
        """
        self._deadline = self.work * _STEPS_PER_CONJUNCTION + steps
        try:
            yield
        except _Exhausted:
            self.losses += 1
        finally:
            self._deadline = 0

    def spend(self, steps: int) -> None:
        """Charge the running query, if there is one. Work on guards charges itself."""
        if self._deadline:
            if self._deadline - steps <= self.work * _STEPS_PER_CONJUNCTION:
                raise _Exhausted
            self._deadline -= steps

    def forget_workings(self) -> None:
        """Drop what only saves working a result out again. Every guard keeps its meaning."""
        self._forgotten = self.work
        self._conjunctions, self._overlapping, self._hulls = {}, set(), {}

    def atom(self, standing: Standing = "free") -> Guard:
        self._standings.append(standing)
        return self._node(len(self._standings) - 1, FALSE, TRUE)

    def selector(self, level: int, number: int) -> Guard:
        """One of the guards that exclude each other, numbered from 1. There are two levels.

        It spells the number in Elias's gamma code, which is prefix-free and keeps small ones short.
        """
        guard = TRUE
        for position, bit in enumerate(f"{number:0{2 * number.bit_length() - 1}b}"):
            low, high = (FALSE, guard) if bit == "1" else (guard, FALSE)
            guard = self._node(level * _SELECTOR_BITS + position, low, high)
        return guard

    def confirm(self, atom: Guard) -> None:
        """Take an atom as given from now on, and for all that came before."""
        self._standings[self._atoms[atom]] = "given"
        self._excluded[_NO_ATOM] += self._excluded.pop(self._atoms[atom], ())
        self._answers.clear()

    def exclude(self, guard: Guard) -> None:
        """Note runs that end in an exception. Dropping them from every path would cost too much.

        If they are all of an entry's, a subclass or a value out of sight must avert it.
        """
        if self._atoms[guard] < _TRAINING:
            return
        self._excluded[self._needed_atom(guard)].append(guard)
        self._answers.clear()

    def _needed_atom(self, guard: Guard) -> int:
        """An atom that is not given, and has the same answer in all of a guard's runs."""
        while guard > TRUE:
            atom, low, high = self._parts(guard)
            if low and high:
                break
            if self._standings[atom] != "given":
                return atom
            guard = low or high
        return _NO_ATOM

    def _node(self, atom: int, low: Guard, high: Guard) -> Guard:
        if low == high:
            return low
        negated = low & 1
        low, high = low ^ negated, high ^ negated
        key = (atom << 32 | low) << 32 | high
        guard = self._unique.get(key)
        if guard is None:
            weights = self.weights
            guard = self._unique[key] = len(weights)
            weight = 1 + weights[low] + weights[high] if atom > _TRAINING else 0
            weights += weight, weight
            self._atoms.fromlist([atom, atom])
            self._lows.fromlist([low, low ^ 1])
            self._highs.fromlist([high, high ^ 1])
        return guard ^ negated

    def _parts(self, guard: Guard) -> tuple[int, Guard, Guard]:
        return self._atoms[guard], self._lows[guard], self._highs[guard]

    def negate(self, guard: Guard) -> Guard:
        return guard ^ 1

    def both(self, a: Guard, b: Guard) -> Guard:
        if a > b:
            a, b = b, a
        if a <= TRUE:
            return b if a else FALSE
        if a ^ b <= 1:
            return b if a == b else FALSE
        known = self._conjunctions.get(a << 32 | b)  # cheaper to make, hash and keep than a tuple
        if known is not None:
            return known
        if self._deadline:
            self.spend(1)
        self._limit = len(self._conjunctions) + self.allowance
        try:
            return self._both(a, b)
        except _TooComplex:
            return self._both(*self._coarser(a, b))

    def overlap(self, a: Guard, b: Guard) -> bool:
        """Whether both can hold. It builds nothing, and stops at the first run in which they do."""
        if self._deadline:
            self.spend(1)
        if a == b or b <= TRUE:
            return bool(a and b)
        self._limit = len(self._conjunctions) + self.allowance
        try:
            return self._overlap(a, b)
        except _TooComplex:
            return self._overlap(*self._coarser(a, b))

    def _both(self, a: Guard, b: Guard) -> Guard:
        if a > b:
            a, b = b, a
        if a <= TRUE or a ^ b <= 1:
            return b if a in (TRUE, b) else FALSE
        pair = a << 32 | b
        result = self._conjunctions.get(pair)
        if result is None:
            if len(self._conjunctions) > self._limit:
                raise _TooComplex
            atom, other = self._atoms[a], self._atoms[b]
            if other > atom:
                a, b, atom, other = b, a, other, atom
            low, high = self._lows[a], self._highs[a]
            if atom > other:
                low = self._both(low, b) if low > TRUE else low and b
                high = self._both(high, b) if high > TRUE else high and b
            else:
                low = low and self._both(low, self._lows[b])
                high = high and self._both(high, self._highs[b])
            result = self._conjunctions[pair] = self._node(atom, low, high)
        return result

    def _overlap(self, a: Guard, b: Guard) -> bool:
        if a > b:
            a, b = b, a
        if a <= TRUE or a ^ b <= 1:
            return a != FALSE and a in (TRUE, b)
        pair = a << 32 | b
        if pair in self._overlapping:
            return True
        known = self._conjunctions.get(pair)
        if known is not None:
            return known != FALSE
        if len(self._conjunctions) > self._limit:
            raise _TooComplex
        atom, other = self._atoms[a], self._atoms[b]
        if other > atom:
            a, b, atom, other = b, a, other, atom
        low, high = self._lows[a], self._highs[a]
        if (high and self._overlap(high, b if atom > other else self._highs[b])) or (
            low and self._overlap(low, b if atom > other else self._lows[b])
        ):
            self._overlapping.add(pair)
            return True
        self._conjunctions[pair] = FALSE
        return False

    def _coarser(self, a: Guard, b: Guard) -> tuple[Guard, Guard]:
        self.losses += 1
        self._limit = inf
        return self._blurred(a), self._blurred(b)

    def _blurred(self, guard: Guard) -> Guard:
        """What a guard says of the oldest atoms, with one doubtful atom for all the others."""
        if guard not in self._coarse:
            coarse = guard
            if sum(atom > _TRAINING for atom in self._support(guard)) > _FEW_ATOMS:
                may, must = self._hull(guard), self._hull(guard ^ 1) ^ 1
                self._blurs[len(self._standings)] = guard
                self._standings.append("doubtful")
                coarse = self._node(len(self._standings) - 1, must, may)
            self._coarse[guard], self._coarse[guard ^ 1] = coarse, coarse ^ 1
        return self._coarse[guard]

    def is_blurred(self, guard: Guard) -> bool:
        """Whether a guard has lost details, so that it may allow runs that do not exist."""
        return bool(self._blurs) and any(atom in self._blurs for atom in self._support(guard))

    def _real_runs(self, context: Guard) -> Guard:
        """The runs of a context that exist. There are none if its details cannot be put back."""
        if not self.is_blurred(context):
            return context
        self._limit = len(self._conjunctions) + _FOR_DETAILS
        try:
            return self._with_details(context)
        except _TooComplex:
            self.losses += 1
            return FALSE

    def _with_details(self, guard: Guard) -> Guard:
        atom, low, high = self._parts(guard)
        if atom < next(iter(self._blurs)):
            return guard
        if guard not in self._exact:
            details = self._blurs.get(atom)
            test = self._with_details(details) if details else self._node(atom, FALSE, TRUE)
            then = self._both(test, self._with_details(high))
            otherwise = self._both(test ^ 1, self._with_details(low))
            self._exact[guard] = self._both(then ^ 1, otherwise ^ 1) ^ 1
        return self._exact[guard]

    def _hull(self, guard: Guard) -> Guard:
        """The answers of the oldest atoms for which a guard can hold, if the given atoms do."""
        atom, low, high = self._parts(guard)
        if atom <= _TRAINING:
            return guard
        if guard not in self._hulls:
            low = FALSE if self._standings[atom] == "given" else self._hull(low)
            self._hulls[guard] = self._both(low ^ 1, self._hull(high) ^ 1) ^ 1
        return self._hulls[guard]

    def either(self, a: Guard, b: Guard) -> Guard:
        return self.both(a ^ 1, b ^ 1) ^ 1

    def without(self, a: Guard, b: Guard) -> Guard:
        return self.both(a, b ^ 1)

    def implies(self, a: Guard, b: Guard) -> bool:
        return not self.overlap(a, b ^ 1)

    def choose(self, test: Guard, then: Guard, otherwise: Guard) -> Guard:
        return self.either(self.both(test, then), self.without(otherwise, test))

    def all_of(self, *guards: Guard) -> Guard:
        result = TRUE
        for guard in guards:
            result = self.both(result, guard)
        return result

    def any_of(self, guards: Iterable[Guard]) -> Guard:
        result = FALSE
        for guard in guards:
            result = self.either(result, guard)
        return result

    def assuming(self, guard: Guard, answers: Guard) -> Guard:
        """What is left of a guard once the atoms of `answers` are as that says."""
        atoms = self._support(answers)
        if atoms.isdisjoint(self._support(guard)):
            return guard
        self._limit = inf
        return self._exists(self._both(guard, answers), atoms.__contains__, {})

    def because_of(self, atoms: range, context: Guard, condition: Guard) -> Guard:
        """The runs of `context` in which the free ones of these atoms suffice for `condition`."""
        free = {a for a in self._support(condition) if a in atoms and self._standings[a] in _FREE}
        if not free:
            return FALSE
        suffices = self._regardless(self.either(context ^ 1, condition), frozenset(free))
        return self.both(context, suffices)

    def can_happen(self, context: Guard, condition: Guard = TRUE) -> bool:
        """Whether some run that gets to `context` is sure to meet `condition`."""
        question = context, condition
        if question not in self._answers:
            self._answers[question] = self.overlap(context, condition) and self._is_sure(
                self._with_defaults(context, condition), condition
            )
        return self._answers[question]

    def _is_sure(self, context: Guard, condition: Guard) -> bool:
        """Whether some run of `context` meets `condition`, whichever way the doubts go."""
        if self.implies(context, condition):
            return self._real_runs(context) != FALSE
        if self.is_blurred(context):
            return False  # the lost details may rule out just the runs that meet it

        def doubtful(atom: int) -> bool:
            return self._standings[atom] == "doubtful"

        failures = self.without(context, condition)
        self._limit = len(self._conjunctions) + _FOR_A_QUESTION
        try:
            escapes = self._exists(failures, doubtful, {})
            return self._overlap(self._exists(context, doubtful, {}), escapes ^ 1)
        except _TooComplex:
            self.losses += 1
            return False

    def must_happen(self, context: Guard, condition: Guard = TRUE) -> bool:
        """Whether every run that gets to `context` meets `condition`."""
        if not self.overlap(context, condition):
            return False
        context = self._with_defaults(context, condition)
        return self.implies(context, condition) and self._real_runs(context) != FALSE

    def is_usual(self, guard: Guard) -> bool:
        """Whether a guard can hold while every default does."""
        for atom in self._support(guard):
            if self._standings[atom] in ("usual", "given"):
                guard = self.both(guard, self._node(atom, FALSE, TRUE))
        return guard != FALSE

    def is_shipped(self, guard: Guard) -> bool:
        """Whether a guard can hold with every default, whatever the unseen settings are."""
        if guard not in self._shipped:
            atom, low, high = self._parts(guard)
            standing, holds = self._standings[atom], self.is_shipped(high)
            if standing not in _TRUE_AS_SHIPPED and holds == (standing == "unseen"):
                holds = self.is_shipped(low)
            self._shipped[guard] = holds
        return self._shipped[guard]

    def by_default(self, guard: Guard) -> bool | None:
        """What a guard comes to while every default holds, if defaults alone decide it."""
        while guard > TRUE:
            atom, _, guard = self._parts(guard)
            if self._standings[atom] not in ("usual", "given") or atom == _TRAINING:
                return None
        return guard == TRUE

    def _with_defaults(self, context: Guard, condition: Guard) -> Guard:
        """The runs of `context` that do not raise, and keep as many defaults as they can."""
        support = self._support(context) | self._support(condition)
        for atom in (_NO_ATOM, *sorted(support)):
            for excluded in self._excluded.get(atom, ()):
                raising = self._regardless(excluded, support)
                if self.overlap(context, raising):
                    context = self.without(context, raising)
        atoms = sorted(support | self._support(context))
        self.spend(len(atoms))
        given = [atom for atom in atoms if self._standings[atom] == "given"]
        usual = [atom for atom in atoms if self._standings[atom] == "usual"]
        context = self.both(context, self._all_true(given))
        if narrowed := self.both(context, self._all_true(usual)):
            return narrowed
        for atom in usual:
            context = self.both(context, self._node(atom, FALSE, TRUE)) or context
        return context

    def _all_true(self, atoms: list[int]) -> Guard:
        """The conjunction of atoms that are sorted, oldest first."""
        guard = TRUE
        for atom in atoms:
            guard = self._node(atom, FALSE, guard)
        return guard

    def _regardless(self, guard: Guard, atoms: frozenset[int]) -> Guard:
        """The runs in which a guard holds whatever the other atoms are, given ones aside."""

        def is_other(atom: int) -> bool:
            return atom not in atoms and self._standings[atom] != "given"

        self._limit = len(self._conjunctions) + _FOR_A_QUESTION
        try:
            return self._exists(guard ^ 1, is_other, {}) ^ 1
        except _TooComplex:
            self.losses += 1
            return FALSE

    def _support(self, guard: Guard) -> frozenset[int]:
        if guard not in self._supports:
            pending, seen = [guard], {guard}
            for part in pending:
                for child in self._lows[part], self._highs[part]:
                    if child not in seen:
                        seen.add(child)
                        pending.append(child)
            self._supports[guard] = frozenset(self._atoms[part] for part in seen) - {_NO_ATOM}
            self.spend(len(seen))
        return self._supports[guard]

    def _exists(
        self, guard: Guard, hides: Callable[[int], bool], done: dict[Guard, Guard]
    ) -> Guard:
        if guard <= TRUE:
            return guard
        if guard not in done:
            atom, low, high = self._parts(guard)
            self.spend(2)
            if not hides(atom):
                low, high = self._exists(low, hides, done), self._exists(high, hides, done)
                done[guard] = self._node(atom, low, high)
            elif high == TRUE or (low := self._exists(low, hides, done)) == TRUE:
                done[guard] = TRUE
            else:
                done[guard] = self._both(low ^ 1, self._exists(high, hides, done) ^ 1) ^ 1
        return done[guard]
