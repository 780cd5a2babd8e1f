"""Where the analysis has seen a model moved to a device, or cast to a dtype."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from torchlint.analysis.model.distribution import Branch
from torchlint.analysis.model.events import (
    Event,
    Invocation,
    Journal,
    Operation,
    frame_of,
    grouped,
    time_of,
)
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import FALSE, Guard
from torchlint.analysis.model.placement import Placement
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, Choice, External, Network, Value
from torchlint.analysis.query import callees, queries
from torchlint.analysis.semantics import casts
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.knowledge import names
from torchlint.knowledge import placement as facts


class Cast(NamedTuple):
    place: Place
    dtype: str  # "" if it is not known


class Moves:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._by_model: dict[Value | None, list[Invocation]] = {}

    def off_cpu(self, placement: Placement, use: Event) -> Place | None:
        """The call that has put a tensor, or the model that it follows, on what may be a GPU."""
        if placement.device != "model":
            return placement.device_from if placement.device in ("accelerator", "chosen") else None
        for method, call in self._before(placement.owner, use):
            target = call.call.get(0, "device")
            if method in facts.DEVICE_METHODS:
                return None if method == "cpu" else call.place
            if method == "to" and target and not casts.is_dtype(target):
                is_device = casts.is_device(target) or "device" in call.call.keywords
                is_chosen = self._journal.logic.overlap(use.guard, casts.off_cpu_if(target))
                is_gpu = is_device and is_chosen and self._may_be_gpu(target, call)
                return call.place if is_gpu else None
        return None

    def is_as_built(self, placement: Placement, use: Event) -> bool:
        """Whether a tensor follows a model that nothing has moved so far."""
        return placement.device == "model" and not any(self._before(placement.owner, use))

    def _may_be_gpu(self, device: Value, move: Invocation) -> bool:
        """`x.device` is wherever `x` is by then."""
        if source := casts.placement_source(device, "device"):
            if source.device == "model" and callees.receiver(move) in _holders(source.owner):
                return False  # a model goes back to where it was
            return source.device == "input" or self.off_cpu(source, move) is not None
        return casts.device_named(device) != "cpu"

    def cast(self, placement: Placement, use: Event) -> Cast | None:
        """The latest call that may have changed the dtype of the model that a tensor follows."""
        for method, call in self._before(placement.owner, use):
            if dtype := facts.DTYPES.get(f"torch.{method}"):
                return Cast(call.place, dtype)
            for given in filter(casts.is_dtype, call.call.values()):
                if type(given) is Choice:  # a default or a configuration may decide it
                    can_happen = self._journal.logic.can_happen
                    usual = [each for guard, each in given.options if can_happen(use.guard, guard)]
                    given = usual[0] if len(usual) == 1 else given
                return Cast(call.place, facts.DTYPES[given.name] if type(given) is External else "")
            if method == "type" or "dtype" in call.call.keywords or len(call.call.positional) > 1:
                return Cast(call.place, "")
        return None

    def _before(self, model: Value | None, use: Event) -> Iterator[tuple[str, Invocation]]:
        """The moves of a model and of what holds it, newest first."""
        if model not in self._by_model:
            networks = (
                {_network(parent) for parent in queries.with_parents(model)} if model else set()
            )
            calls = [call for net in networks if net for call in self._by_network.get(net, ())]
            self._by_model[model] = sorted(calls, key=time_of, reverse=True)
        built = _built_since(model, use.place) if use.place.in_constructor else 0
        for call in self._by_model[model]:
            if built <= call.time < use.time and self._journal.logic.overlap(call.guard, use.guard):
                yield callees.name(call), call

    @cached_property
    def _by_network(self) -> dict[Network | None, list[Invocation]]:
        calls = callees.calls(self._journal, *(f".{name}" for name in sorted(names.MOVES)))
        moves = (call for call in calls if type(call.callee) is Builtin)
        return grouped(moves, lambda call: _network(callees.receiver(call)))


def may_move_to_gpu(place: Place) -> bool:
    """Whether a call of `to`, `cuda` or the like may put a tensor or a module on a GPU."""
    node = place.node
    if type(node) is not nodes.Call or nodes.last_name(node.function) != "to":
        return True
    given = zip(node.arguments, (place.inputs or [])[1:], strict=False)
    targets = [value for argument, (_, value) in given if argument.keyword in ("", "device")]
    return any(not casts.is_dtype(one) and casts.device_named(one) != "cpu" for one in targets[:1])


def _built_since(part: Value | None, place: Place) -> int:
    """When the running constructor of a model began. One that was put off precedes any move."""
    frames = (caller.frame.constructor for caller in place.stack())
    holders = _holders(part)
    return max((f.scope.time for f in frames if f and f.receiver in holders), default=0)


def _holders(part: Value | None) -> list[Value]:
    return list(queries.with_parents(part)) if part else []


def _network(module: Value) -> Network | None:
    return getattr(module, "network", None)


class _Branch(NamedTuple):
    """An `if` that asks about a device or a dtype, or moves something to the GPU."""

    node: nodes.Node
    tests_device: bool
    tests_dtype: bool
    moves_to_gpu: bool


def allows_for_dtypes(place: Place) -> bool:
    """Whether a branch in a place's function, or around a call of it, tests a dtype.

    Such code allows for several, in a way that the guards do not relate.
    """
    return any(
        branch.tests_dtype and (caller is place or branch.node.holds(caller.node))
        for caller in place.stack()
        for branch in _branches_around(caller)
    )


def runs_on_gpu(journal: Journal, place: Place, runs: Guard) -> Guard:
    """Those of some runs that are on a GPU, as far as the branches on the way to a place tell.

    The guards do not relate one test of the device to another. So a finding must hold where each
    branch has made its moves, and whichever way a branch without any goes.
    """
    for caller in place.stack():
        for branch in _branches_around(caller):
            is_inside = branch.node.holds(caller.node)
            if (branch.tests_device and (caller is place or is_inside)) or (
                branch.moves_to_gpu and (caller is place or caller.in_forward) and not is_inside
            ):
                runs = runs and _through(journal, caller.frame, branch.node, runs)
    return runs


def _through(journal: Journal, frame: Frame, branch: nodes.Node, runs: Guard) -> Guard:
    logic = journal.logic
    moves = [
        event.guard
        for event in journal.derived(_cuda_calls).get(frame, ())
        if branch.holds(event.place.node)
    ]
    if moves:
        return logic.both(runs, logic.any_of(moves))
    tests = [e for e in journal.by(Branch, frame_of).get(frame, ()) if e.place.node is branch]
    arms = (arm for test in tests for arm in (test.holds, logic.negate(test.holds)))
    return runs if tests and all(logic.overlap(runs, arm) for arm in arms) else FALSE


def _cuda_calls(journal: Journal) -> dict[Frame, list[Event]]:
    return grouped((event for event, _ in transfers(journal, "cuda")), frame_of)


def transfers(journal: Journal, *methods: str) -> Iterator[tuple[Event, Value]]:
    """The calls of methods such as `to` on anything, each with its receiver."""
    for call in callees.calls(journal, *(f".{name}" for name in methods)):
        yield call, callees.receiver(call)
    for operation in journal.all(Operation):
        if operation.name in methods:
            yield operation, operation.arguments["input"]


def _branches_around(place: Place) -> list[_Branch]:
    """The branches of a place's function, or of its statement at the top level."""
    if place.function:
        return _branches_in(place.function.node)
    around = (top for top in place.module.ir.body if top.holds(place.node))
    return [branch for top in around for branch in _branches_in(top)]


@memoized(256)
def _branches_in(root: nodes.Node) -> list[_Branch]:
    copies = [
        (each.name, each.since, each.value)
        for each in bindings(root)
        if each.value and not any(nodes.find(nodes.Call, each.value))
    ]
    found = []
    for node in nodes.walk(root):
        if not isinstance(node, nodes.If | nodes.Conditional):
            continue
        # A test may go by a variable that is set before it, as by `before = x.dtype`.
        tested = nodes.variables_in(node.test)
        values = [value for name, end, value in copies if name in tested and end <= node.start]
        test = [] if _names_devices(node) else [node.test, *values]
        arms = [part for part in nodes.children(node) if part is not node.test]
        moves_to_gpu = not nodes.attributes_in(*arms).isdisjoint(facts.DEVICE_TESTS)
        tests_dtype = not nodes.attributes_in(*test).isdisjoint(("dtype", "is_floating_point"))
        branch = _Branch(node, _asks_for_device(test), tests_dtype, moves_to_gpu)
        if branch.tests_device or branch.tests_dtype or branch.moves_to_gpu:
            found.append(branch)
    return found


def _asks_for_device(test: list[nodes.Node]) -> bool:
    """Whether a test reads a device's attribute or has its name, as `where != "cpu"` does."""
    texts = (node.value for node in nodes.find(nodes.Literal, *test))
    return not nodes.attributes_in(*test).isdisjoint(("device", *facts.DEVICE_TESTS)) or any(
        type(text) is str and facts.DEVICE_NAME.fullmatch(text) for text in texts
    )


def _names_devices(branch: nodes.If | nodes.Conditional) -> bool:
    """Whether a branch only chooses a device, as `"cuda" if available else "cpu"` does."""
    return type(branch) is nodes.Conditional and type(branch.otherwise) is nodes.Literal
