"""Leaving out the calls into other files that a function or a script makes with plain data.

If the checked code does nothing with their results but hand them on, what goes wrong in them is
for the other files to report. Otherwise the entry runs again, and follows them.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from torchlint.analysis.interpret.following import is_plain
from torchlint.analysis.model.events import (
    Backward,
    Discarded,
    Invocation,
    Operation,
    Store,
    Write,
)
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import NONE, Builtin, External, Function, Unknown, Value
from torchlint.analysis.plan.isolation import Entries
from torchlint.analysis.semantics import networks
from torchlint.ir import nodes


def enter(entries: Entries, node: nodes.Node, work: Callable[[Machine], None]) -> None:
    with entries.fresh(node) as m:
        deferral = _Deferral(m)
        with suppress(_Mattered):
            work(m)
            if not deferral.may_have_mattered():
                return
        m.journal.forget_since(deferral.start)
    with entries.fresh(node) as m:
        work(m)


class _Mattered(Exception):
    """Ends a run that is sure to be repeated."""


class _Deferral:
    def __init__(self, m: Machine) -> None:
        self._m, self.start, self._path = m, m.tick(), m.path
        self._results: set[Value] = set()
        self._passes: Counter[Value] = Counter()
        self._is_repeated = False
        m.defer = self._defer

    def _defer(self, function: Function, node: nodes.Call) -> Value | None:
        """The arguments are not even evaluated, as they may be whole tables of configurations."""
        m = self._m
        if self._results and self._has_computed():
            raise _Mattered
        is_near = function.scope.module is m.module
        if is_near or m.frame.scope.module is not m.module or m.frame.constructor:
            return None
        variables, given = m.frame.scope.variables, set()
        for part in nodes.walk(*node.arguments):
            if type(part) is nodes.Name:
                given.add(variables.get(part.name, NONE))
            elif type(part) is nodes.Function or (
                type(part) is nodes.Call and type(part.function) is not nodes.Name
            ):
                return None
        if not all(map(is_plain, given)):
            return None
        self._passes.update(given & self._results)
        self._is_repeated |= m.repeats > 1
        self._results.add(result := Unknown())
        return result

    def may_have_mattered(self) -> bool:
        m, since = self._m, self._m.journal.since
        return bool(self._results) and (
            self._is_repeated
            or any(count > 1 for count in self._passes.values())
            or self._has_computed()
            or any(map(self._uses_torch_or_a_result, since(self.start, Invocation)))
            or any(
                ("grad" in store.name or store.name == "forward") and self._is_result(store.owner)
                for store in since(self.start, Store)
            )
            or any(
                dropped.value in self._results and dropped.guard != self._path
                for dropped in since(self.start, Discarded)
            )
            or any(map(m.was_asked_about, self._results))
        )

    def _has_computed(self) -> bool:
        since = self._m.journal.since
        return any(any(since(self.start, kind)) for kind in (Operation, Write, Backward))

    def _uses_torch_or_a_result(self, call: Invocation) -> bool:
        callee = call.callee
        if type(callee) is External:
            return callee.name.startswith("torch.")
        return self._is_result(callee.receiver if type(callee) is Builtin else callee)

    def _is_result(self, value: Value) -> bool:
        return not self._results.isdisjoint(networks.holders(value))
