"""Which of the project's programs runs into a finding."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from torchlint.analysis.model.events import (
    Configured,
    Event,
    Invocation,
    Journal,
    Load,
    Operation,
    Store,
    node_of,
)
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Class, Function
from torchlint.analysis.plan import definitions
from torchlint.analysis.query import callees
from torchlint.core import reads
from torchlint.core.diagnostics import RUN, Exposure, Fact, Location, Related
from torchlint.ir import nodes
from torchlint.project.layout import is_test
from torchlint.project.modules import LoadedModule
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import Rule

_TOP_LEVEL = ""
_AT_A_NODE: tuple[type[Event], ...] = (Invocation, Operation, Load, Store)


def start_of(module: LoadedModule) -> nodes.Node | None:
    """The main guard, or else the first statement that does work. None if it is no program."""
    path, work = module.source.path, list(_work(module.ir.body))
    if not work or Path(path).stem == "__init__" or is_test(path):
        return None
    return next((node for node in work if type(node) is nodes.Compare), work[0])


def _work(body: list[nodes.Node]) -> Iterator[nodes.Node]:
    for statement in body:
        match statement:
            case nodes.If(test=nodes.Compare(left=nodes.Name(name="__name__")) as guard):
                yield guard
            case nodes.Discard(value=nodes.Call() as call):
                yield call
            case nodes.For():
                yield statement.iterable
            case nodes.While():
                yield statement.test
            case nodes.If() | nodes.Try() | nodes.With():
                yield from _work(statement.body)


class Program:
    """The entry that runs a file's top level."""

    def __init__(self, journal: Journal, module: LoadedModule, start: nodes.Node) -> None:
        self._journal, self._module = journal, module
        self._end = next((time for time, _ in journal.entry_times[1:]), math.inf)
        self._start = Related(module.source.locate(start.start, start.end), "run by this script")

    def leading_to(self, places: list[Place]) -> tuple[Related, ...]:
        """The script, and the configurations that matter. Empty if it is not this entry's."""
        if any(place.time > self._end for place in places):
            return ()
        logic, last = self._journal.logic, max(place.time for place in places)
        paths: dict[str, None] = {}
        for read in self._journal.all(Configured):
            leading = [
                path
                for guard, path in read.files
                if all(logic.overlap(guard, place.guard) for place in places)
            ]
            if read.time < last and (len(leading) < len(read.files) or len(leading) == 1):
                paths |= dict.fromkeys(leading)
        named = (Related(Location(path, 1, 1, 1, 1), "with this configuration") for path in paths)
        return self._start, *named

    def meets(self, finding: Finding, places: list[Place]) -> bool:
        """Whether a finding needs nothing but the defaults, or a shipped configuration."""
        journal, logic = self._journal, self._journal.logic
        events = (e for kind in _AT_A_NODE for e in journal.by(kind, node_of).get(finding.node, ()))
        own = [event.place.guard for event in events if event.time <= self._end]
        is_run = not own or any(map(logic.is_shipped, own))
        return is_run and all(map(logic.is_shipped, (finding.runs, *(p.guard for p in places))))

    def reaches(self) -> Iterator[Fact]:
        """For each file of the project, the functions that run as the program is shipped."""
        ran: dict[LoadedModule, set[nodes.Node]] = defaultdict(set)
        ran[self._module] = set()
        for call in self._journal.all(Invocation):
            if call.time > self._end:
                break
            if not self._journal.logic.is_shipped(call.guard):
                continue
            callee = callees.function(call) or call.callee
            for code in (call.place.function, callee):
                if type(code) is Function:
                    ran[code.scope.module].add(code.node)
                elif type(code) is Class:  # its constructor may have been put off
                    ran[code.scope.module].update(
                        (code.scope.definitions or {}).get("__init__", ())
                    )
        for module, functions in ran.items():
            names = {name for node, name in _functions(module).items() if node in functions}
            script, traits = self._module.source.path, (_TOP_LEVEL, *sorted(names))
            yield Fact(RUN, module.source.path, script, traits, related=(self._start,))


def function_around(module: LoadedModule, node: nodes.Node) -> str:
    """The name, as a RUN fact has it, of the innermost function whose body holds a node."""
    holders = (
        name
        for function, name in reversed(_functions(module).items())
        if function.body and function.start <= node.start <= function.body[-1].end
    )
    return next(holders, _TOP_LEVEL)


@reads.memoized(64)
def _functions(module: LoadedModule) -> dict[nodes.Function, str]:
    with reads.recording():  # only functions that have been met are looked up
        return {
            chain[-1]: ".".join(getattr(node, "name", "") for node in chain)
            for chain in definitions.within(module.ir)
            if type(chain[-1]) is nodes.Function
        }


def of(context: Context, program: Program | None, rule: Rule, finding: Finding) -> Exposure:
    places = [subject for subject, _ in finding.related if isinstance(subject, Place)]
    if not places:
        function = function_around(context.at(finding.node).module, finding.node)
        return Exposure(not rule.is_advice and finding.runs == TRUE, function=function)
    if not program or not (script := program.leading_to(places)):
        return Exposure()
    return Exposure(not rule.is_advice and program.meets(finding, places), script)
