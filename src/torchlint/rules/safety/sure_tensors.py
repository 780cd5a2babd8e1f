"""Which expressions are tensors whoever calls their function.

A journal holds only some of a function's callers, so a value that was seen proves nothing. What
counts is what made it, how its function uses it, and its annotation.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from torchlint.analysis.model.events import Invocation, Journal, Load, Operation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    External,
    Function,
    Instance,
    Sequence,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.assignments import sources
from torchlint.analysis.query.statements import always_evaluated, parents_in
from torchlint.ir import nodes
from torchlint.ir.bindings import bound_in
from torchlint.ir.nodes import Node, last_name
from torchlint.knowledge import operands, operators
from torchlint.rules.safety.aliases import is_tensor
from torchlint.rules.safety.liveness import SIMPLE_STATEMENTS

# The variables that are bound to tensors at some point. None if no run gets there.
Known = frozenset[str] | None
Scope = nodes.Function | nodes.Module

_EXITS = (nodes.Return, nodes.Jump, nodes.Assert, nodes.Yield)


class SureTensors:
    def __init__(self, journal: Journal) -> None:
        self._places: defaultdict[Node, list[Place]] = defaultdict(list)
        self._callees: defaultdict[Node, list[Value]] = defaultdict(list)
        self._operations: dict[Node, Operation] = {}
        self._loads: defaultdict[Node, list[Value]] = defaultdict(list)
        for call in journal.all(Invocation):
            self._places[call.place.node].append(call.place)
            if type(call.callee) is not Builtin:
                self._callees[call.place.node].append(call.callee)
        for operation in journal.all(Operation):
            self._places[operation.place.node].append(operation.place)
            self._operations.setdefault(operation.place.node, operation)
        for load in journal.all(Load):
            self._loads[load.place.node].append(load.value)
        self._flows: dict[tuple[Node, frozenset[str]], _Flow] = {}

    def holds(self, place: Place, subject: Node | str, is_imported: bool) -> bool:
        """Whether an expression of a place's statement, or a variable before it, is a tensor.

        Unless its file `is_imported`, the calls of a function that are written there are all.
        """
        function, given = place.function, frozenset[str]()
        if function and not is_imported:
            given = self._always_given(place.module.ir, function)
        flow = self._flow(place.code, given)
        statement = flow.statement_of(place.node)
        known = flow.known_at(statement)
        if isinstance(subject, str):
            return subject in known
        if type(statement) is nodes.Assign and statement.value is subject:
            if any(_variable(target) in flow.used_after[statement] for target in statement.targets):
                return True
        if isinstance(place.node, nodes.Binary | nodes.AugAssign):
            return self._is_usable(subject, known)
        return subject in self.demands(place.node) or self.gives_tensor(subject, known)

    def _flow(self, scope: Scope, given: frozenset[str] = frozenset()) -> "_Flow":
        if (scope, given) not in self._flows:
            self._flows[scope, given] = _Flow(self, scope, given)
        return self._flows[scope, given]

    def _always_given(self, module: nodes.Module, function: Function) -> frozenset[str]:
        """The parameters that get a tensor wherever a file names the function."""
        parents, name = parents_in(module), function.node.name
        # A string may be for `getattr`, and counts as a mention that is no call.
        mentions = [n for n in parents if name in (last_name(n), getattr(n, "value", None))]
        if not mentions or function.node.decorators or name == "forward" or name.endswith("__"):
            return frozenset()
        parameters = function.node.parameters[bool(function.owner) :]
        found = {parameter.name for parameter in parameters if not parameter.kind}
        for mention in mentions:
            call = scope = parents[mention]
            if type(call) is not nodes.Call or call.function is not mention:
                return frozenset()
            while not isinstance(scope, Scope):
                scope = parents[scope]
            flow = self._flow(scope)
            known = flow.known_at(flow.statement_of(call))
            placed = takewhile(lambda argument: not argument.keyword, call.arguments)
            pairs = zip(parameters, placed, strict=False)
            found &= {p.name for p, argument in pairs if self.gives_tensor(argument.value, known)}
        return frozenset(found)

    def demands(self, node: Node) -> list[Node]:
        """The parts of an operation that can be nothing but tensors."""
        if type(node) is not nodes.Call:
            return []
        found, callees = [], self._callees.get(node, [])
        called = [callee.name for callee in callees if type(callee) is External]
        if type(method := node.function) is nodes.Attribute and not callees:
            called = [f"Tensor.{method.name}"]
            if method.name in operands.SHARED_METHODS:
                return []
            found += [method.value] if operators.operator(called[0]) else []
        operation = self._operations.get(node)
        if operation and not any(map(_takes_other_data, callees)):
            facts = filter(None, map(operators.operator, called))
            numbers = {name for each in facts for form in each.forms for name in form.scalars}
            required = [operation.arguments.get(name) for name in operands.REQUIRED - numbers]
            given = (operation.place.inputs or [])[1:]
            found += [part for part, value in given if value in required and is_tensor(value)]
        return found

    def gives_tensor(self, node: Node | None, known: frozenset[str]) -> bool:
        match node:
            case nodes.Name():
                return node.name in known
            case nodes.Binary() | nodes.Compare() if node.operator not in (
                "is",
                "is not",
                "in",
                "not in",
            ):
                return self._is_usable(node.left, known) or self._is_usable(node.right, known)
            case nodes.Unary() if node.operator != "not":
                return self.gives_tensor(node.operand, known)
            case nodes.Conditional():
                return all(self.gives_tensor(arm, known) for arm in (node.then, node.otherwise))
            case nodes.Subscript():
                position = node.index.value if type(node.index) is nodes.Literal else None
                return self._is_usable(node.value, known) or (
                    type(position) is int and self.gives_item(node.value, position, known)
                )
            case nodes.Attribute():
                return node.name in operands.VIEW_PROPERTIES and self._is_usable(node.value, known)
            case nodes.Call():
                results = self._results(node, known)
                return bool(results) and all(map(is_tensor, results))
        return False

    def _is_usable(self, node: Node | None, known: frozenset[str]) -> bool:
        """Whether a node is a tensor unless None. Nothing else replaces a parameter or buffer."""
        held = [queries.known_tensor(value) for value in self._loads.get(node, ())] if node else []
        is_registered = bool(held) and all(tensor and tensor.storage.role for tensor in held)
        return is_registered or self.gives_tensor(node, known)

    def gives_item(self, node: Node | None, position: int, known: frozenset[str]) -> bool:
        """Whether an item of a tuple or a list is a tensor."""
        if type(node) is nodes.Display:
            is_placed = nodes.Starred not in map(type, node.items) and position < len(node.items)
            return is_placed and self.gives_tensor(node.items[position], known)
        if self.gives_tensor(node, known):
            return True
        results = self._results(node, known) if type(node) is nodes.Call else []
        return bool(results) and all(
            type(result) is Sequence
            and bool(
                items := result.items[position : position + 1] if result.exact else result.items
            )
            and all(is_tensor(item) for _, item in items)
            for result in results
        )

    def _results(self, call: nodes.Call, known: frozenset[str]) -> list[Value | None]:
        """What a call was seen to give, if it gives every caller the same kind of thing."""
        places, callees = self._places.get(call, []), self._callees.get(call, [])
        receiver = call.function.value if type(call.function) is nodes.Attribute else None
        if not callees:
            is_settled = receiver in self.demands(call) or self._is_usable(receiver, known)
        else:
            has_sure_inputs = all(
                self.gives_tensor(part, known)
                for place in places[:1]
                for part, value in (place.inputs or [])[1:]
                if queries.tensors(value)
            )
            is_module = type(callees[0]) is Instance
            is_settled = not _is_injected(call, places[0], callees[0]) and all(
                _is_settled(each, has_sure_inputs, is_module) for each in callees
            )
        # How many arguments it gets may decide what it gives, as with `torch.max`.
        is_spread = call.keyword("*") or call.keyword("**")
        is_tuple_at_times = is_spread and last_name(call.function) in operands.TUPLE_WITH_DIM
        return [place.result for place in places] if is_settled and not is_tuple_at_times else []


def _takes_other_data(callee: Value) -> bool:
    return type(callee) is Instance and callee.layer in operands.TAKE_OTHER_DATA


def _is_injected(call: nodes.Call, place: Place, callee: Value) -> bool:
    """Whether a caller decides what is called, as an argument here or to a constructor."""
    root = call.function
    while isinstance(root, nodes.Attribute | nodes.Subscript):
        root = root.value
    parameters = [given.name for given in place.function.node.parameters] if place.function else []
    if _variable(root) not in parameters:
        return type(callee) is Unknown
    if place.receiver is None or _variable(root) != parameters[0]:
        return True
    if type(callee) is not Instance or callee is place.receiver:
        return type(callee) is Unknown
    makers = [each.receiver for each in callee.made.stack()]
    return place.receiver not in makers and not any(map(queries.is_module, filter(None, makers)))


def _is_settled(callee: Value, has_sure_inputs: bool, is_module: bool) -> bool:
    """Whether the type of a callee's result depends neither on its flags nor on unknown data."""
    function = callee.function if type(callee) is Bound else callee
    if type(function) is Function and not _returns_one_kind(function.node):
        return False
    is_torch = type(callee) is External and callee.name.startswith("torch.")
    return has_sure_inputs or is_torch or (is_module and not _takes_other_data(callee))


def _returns_one_kind(function: nodes.Function) -> bool:
    returns = list(nodes.find(nodes.Return, function))
    kinds = [type(each) for node in returns for each in sources(node.value, function, ())]
    others = (type(None), nodes.Literal, nodes.Display, nodes.DictDisplay)
    is_rebound = any(  # a parameter may be what it was given
        type(node.value) is nodes.Name and node.value.name in [p.name for p in function.parameters]
        for node in returns
    )
    is_single = len(kinds) == 1 and not is_rebound
    return _ends_in_return(function.body) and (is_single or set(kinds).isdisjoint(others))


def _ends_in_return(block: list[Node]) -> bool:
    last = block[-1] if block else None
    if type(last) is nodes.If:
        return _ends_in_return(last.body) and _ends_in_return(last.otherwise)
    if type(last) is nodes.With:
        return _ends_in_return(last.body)
    return isinstance(last, nodes.Return | nodes.Jump)


class _Flow:
    """The variables that hold tensors before each statement of one function."""

    def __init__(self, tensors: SureTensors, scope: Scope, given: frozenset[str]) -> None:
        self._tensors, self._parents = tensors, parents_in(scope)
        self.before: dict[Node, frozenset[str]] = {}
        # Those that the code after a statement is sure to use as only a tensor can be.
        self.used_after: defaultdict[Node, frozenset[str]] = defaultdict(frozenset)
        self._shared = {name for node in nodes.walk(scope) for name in getattr(node, "outer", ())}
        self._lost: defaultdict[Node, frozenset[str]] = defaultdict(frozenset)
        self._jumps: list[Known] = []
        parameters = getattr(scope, "parameters", ())
        self._block(scope.body, given | {p.name for p in parameters if _is_declared(p)})

    def statement_of(self, node: Node) -> Node:
        while node not in self.before and node in self._parents:
            node = self._parents[node]
        return node

    def known_at(self, statement: Node) -> frozenset[str]:
        return self.before.get(statement, frozenset()) - _bound_within(statement)

    def _block(self, block: list[Node], known: Known, ahead: frozenset[str] = frozenset()) -> Known:
        """`ahead` are the variables that the code after the block uses as tensors."""
        used: dict[Node, frozenset[str]] = {}
        for statement in reversed(block):
            self.used_after[statement] = ahead
            may_leave = any(isinstance(node, _EXITS) for node in nodes.walk(statement))
            ahead = frozenset() if may_leave else ahead - bound_in(statement)
            used[statement] = ahead = ahead | self._used_by(statement)
        for statement in block:
            if known is None:
                break
            self.before[statement] = known = (known | used[statement]) - self._shared
            known = self._after(statement, known)
        return known

    def _used_by(self, statement: Node) -> frozenset[str]:
        head = statement if isinstance(statement, SIMPLE_STATEMENTS) else None
        head = head or getattr(statement, "test", None) or getattr(statement, "iterable", None)
        parts = always_evaluated(head) if head else ()
        demanded = (_variable(part) for node in parts for part in self._tensors.demands(node))
        return frozenset(filter(None, demanded)) - _bound_within(statement)

    def _after(self, statement: Node, known: frozenset[str]) -> Known:
        known -= _bound_within(statement)
        match statement:
            case nodes.Assign(value=value) if value:
                gained = {
                    n for target in statement.targets for n in self._set(target, value, known)
                }
                return (known - bound_in(statement)) | gained
            case nodes.Assign() | nodes.AugAssign():
                return known
            case nodes.Return():
                return None
            case nodes.Jump():
                self._jumps.append(None if statement.kind == "raise" else known)
                return None
            case nodes.If():
                arms = (statement.body, statement.otherwise)
                return _common(
                    *(self._block(arm, known, self.used_after[statement]) for arm in arms)
                )
            case nodes.With():
                known -= nodes.bound_by(statement.target)
                return self._block(statement.body, known, self.used_after[statement])
            case nodes.For() | nodes.While():
                return self._loop(statement, known)
            case nodes.Try():
                self._block(statement.body, known)
                known -= bound_in(statement)
                handlers = (handler.body for handler in statement.handlers)
                for block in (*handlers, statement.otherwise, statement.final):
                    self._block(block, known)
        return known - bound_in(statement)

    def _set(self, target: Node, value: Node, known: frozenset[str]) -> Iterator[str]:
        if type(target) is nodes.Name and self._tensors.gives_tensor(value, known):
            yield target.name
        elif type(target) is nodes.Display and nodes.Starred not in map(type, target.items):
            for position, item in enumerate(target.items):
                if type(item) is nodes.Name and self._tensors.gives_item(value, position, known):
                    yield item.name

    def _loop(self, loop: nodes.For | nodes.While, known: frozenset[str]) -> Known:
        target, gained = None, frozenset[str]()
        if type(loop) is nodes.For:
            target = loop.target
            if type(target) is nodes.Name and self._tensors.gives_tensor(loop.iterable, known):
                gained = frozenset({target.name})
        outer = self._jumps
        while True:
            # What an earlier pass lost stays lost, or nested loops would take exponential time.
            start, self._jumps = known - self._lost[loop], []
            end = self._block(loop.body, (start - nodes.bound_by(target)) | gained)
            kept = _common(start, end, *self._jumps) or frozenset()
            if kept == start:
                break
            self._lost[loop] |= start - kept
        self._jumps = outer
        return _common(start, self._block(loop.otherwise, start))


def _common(*states: Known) -> Known:
    reached = [state for state in states if state is not None]
    return frozenset.intersection(*reached) if reached else None


def _is_declared(parameter: nodes.Parameter) -> bool:
    written = last_name(parameter.annotation) if parameter.annotation else ""
    is_single = parameter.kind not in ("*", "**") and parameter.default is None
    return is_single and written in operands.TENSOR_TYPES


def _variable(node: Node) -> str:
    return node.name if type(node) is nodes.Name else ""


def _bound_within(statement: Node) -> frozenset[str]:
    """The variables that a statement's expressions bind, in a comprehension or with `:=`."""
    parts = (getattr(statement, field, None) for field in ("value", "test", "iterable", "manager"))
    return bound_in(*(part for part in parts if isinstance(part, Node)))
