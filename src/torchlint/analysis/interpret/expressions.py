"""Evaluate expressions."""

from collections.abc import Callable, Iterable
from typing import Any

from torchlint.analysis.interpret import following, items, registries, scopes
from torchlint.analysis.interpret.targets import assign
from torchlint.analysis.model.frames import Scope
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Choice,
    Class,
    Const,
    External,
    Function,
    Mapping,
    Sequence,
    Slice,
    Unknown,
    Value,
    any_doubtful,
)
from torchlint.analysis.semantics import (
    collections,
    conditions,
    containers,
    placements,
    tensors,
    texts,
)
from torchlint.analysis.semantics.conditions import as_bool, truth
from torchlint.ir import nodes

_TENSOR_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})


def test(m: Machine, node: nodes.Node) -> Guard:
    """The runs in which an expression is true."""
    if type(node) is not nodes.Boolean:
        return truth(m, m.evaluate(node))
    logic, path = m.logic, m.path
    left = test(m, node.left)
    m.path = logic.both(path, left) if node.operator == "and" else logic.without(path, left)
    right = test(m, node.right) if m.path else FALSE
    m.path = path
    return logic.both(left, right) if node.operator == "and" else logic.either(left, right)


def _literal(m: Machine, node: nodes.Literal) -> Value:
    return NONE if node.value is None else Const(node.value)


def _opaque(m: Machine, node: nodes.Opaque) -> Value:
    values = [m.evaluate(part) for part in node.parts]
    if node.kind == "field":
        spec = "".join(str(conditions.constant(m, value)) for value in values[1:])
        return texts.formatted(m, Const(f"{{{spec}}}"), "format", values[:1])
    if node.kind != "text":
        return Unknown("slice" if node.kind == "ellipsis" else "")
    parts = [conditions.settled(m, value) for value in values]
    if 0 < len(parts) < 5 and all(
        type(part) is Const and isinstance(part.value, int | str) for part in parts
    ):
        return Const("".join(str(part.value) for part in parts if type(part) is Const)[:100])
    # Names such as f"layer{i}" come out the same wherever they are built from the same parts.
    key = ("text", *map(conditions.key_of, parts))
    doubtful = any_doubtful(parts)
    prefix = str(parts[0].value) if parts and type(parts[0]) is Const else ""
    return m.texts.setdefault(
        key, Unknown("text", doubtful=doubtful, name=prefix, operands=tuple(values))
    )


def _attribute(m: Machine, node: nodes.Attribute) -> Value:
    return m.attribute(m.evaluate(node.value), node.name, node)


def _subscript(m: Machine, node: nodes.Subscript) -> Value:
    owner, key = m.evaluate(node.value), m.evaluate(node.index)
    place = m.here(node)
    if m.frame.in_project:
        place.inputs = [(node.value, owner), *items.index_inputs(m, node.index, key)]
    place.result = items.get_item(m, owner, key, place)
    return place.result


def _slice(m: Machine, node: nodes.Slice) -> Value:
    return Slice([m.evaluate(bound) if bound else NONE for bound in node.bounds])


def _call(m: Machine, node: nodes.Call) -> Value:
    function = node.function
    subject_node = function.value if type(function) is nodes.Attribute else function
    subject = m.evaluate(subject_node)
    if type(subject) is Function and following.is_left_to_its_own_entry(m, subject, node):
        return Unknown()
    inputs, positional, keywords, is_starred = [(subject_node, subject)], [], {}, False
    for argument in node.arguments:
        value = m.evaluate(argument.value)
        inputs.append((argument.value, value))
        if not argument.keyword:
            positional.append(value)
        else:
            keywords[argument.keyword] = value
            is_starred = is_starred or argument.keyword[0] == "*"
    if is_starred:
        call = _starred_call(m, node, [value for _, value in inputs[1:]])
    else:
        call = Call(m.here(node), positional, keywords)
    if m.frame.in_project:
        call.place.inputs = inputs
    if type(function) is nodes.Attribute:
        result = m.call_method(subject, function.name, call)
    else:
        result = m.call(subject, call)
    call.place.result = result
    return result


def _starred_call(m: Machine, node: nodes.Call, values: list[Value]) -> Call:
    call, arguments = Call(m.here(node), [], {}), list(zip(node.arguments, values, strict=True))
    for argument, value in arguments:
        if not argument.keyword:
            (call.positional if call.unplaced is None else call.unplaced).append(value)
        elif argument.keyword == "*":
            _unpack(m, call, m.iterate(value, argument))
        elif argument.keyword == "**":
            _unpack_keywords(m, call, value)
        else:
            call.keywords[argument.keyword] = value
    if call.unplaced is not None:
        parts = [
            m.iterate(value, given) if given.keyword else m.sequence("tuple", [value])
            for given, value in arguments
            if given.keyword in ("", "*")
        ]
        call.spelled = containers.joined(m, "tuple", *parts)
    return call


def _unpack(m: Machine, call: Call, sequence: Sequence) -> None:
    values = containers.exact_values(m, sequence)
    if values is not None and call.unplaced is None:
        call.positional += values
    else:
        rest = [item for _, item in containers.live_items(m, sequence)]
        call.unplaced = [*(call.unplaced or ()), *rest] or [Unknown()]


def _unpack_keywords(m: Machine, call: Call, mapping: Value) -> None:
    if type(mapping) is Choice and all(type(option) is Mapping for _, option in mapping.options):
        options, mapping = mapping.options, Mapping({}, m.path, m.tick())
        for option in m.cases(options):
            collections.update(m, mapping, option, call.place.node)
    if type(mapping) is not Mapping:
        call.more_keywords = True
        call.keywords["**"] = mapping  # no name matches it, but its tensors reach the callee
        return
    call.more_keywords |= not mapping.exact
    for guard, key, value in containers.pairs(m, mapping):
        if type(key) is Const and type(key.value) is str:
            absent = (m.logic.negate(guard), Unknown(doubtful=True))
            call.keywords[key.value] = (
                value if m.certain(guard) else m.merge([(guard, value), absent])
            )
        elif placements.tensor_of(value):
            call.keywords.setdefault("**", value)


def operate(m: Machine, name: str, left: Value, right: Value, call: Call) -> Value:
    """A binary operator."""
    if tensors.is_operand(left) or tensors.is_operand(right):
        if type(left) is not Sequence and (
            type(right) is not Sequence or name not in ("add", "mul")
        ):
            return tensors.binary(m, name, left, right, call)
    if name == "mod" and type(left) is Const and type(left.value) is str:
        if type(right) is Const or conditions.kind_of(right) in ("number", "text"):
            return texts.formatted(m, left, "__mod__", [right])
    if conditions.kind_of(left) == "number" == conditions.kind_of(right):
        return conditions.calculate(name, left, right)
    if type(left) is Choice:
        return m.spread(left, lambda option: operate(m, name, option, right, call))
    if type(right) is Choice:
        return m.spread(right, lambda option: operate(m, name, left, option, call))
    if name == "or" and all(map(_is_class, (left, right))):  # as `isinstance` takes them
        return m.sequence("union", [left, right])
    if isinstance(left, Sequence | Mapping) or type(right) is Sequence:
        return collections.binary(m, name, left, right, call.place.node)
    return conditions.calculate(name, left, right)


def _is_class(value: Value) -> bool:
    if type(value) is External:
        return conditions.is_definite(value)
    return type(value) is Class or (type(value) is Sequence and value.kind == "union")


def _binary(m: Machine, node: nodes.Binary) -> Value:
    left, right = m.evaluate(node.left), m.evaluate(node.right)
    place = m.here(node)
    if m.frame.in_project:
        place.inputs = [(node.left, left), (node.right, right)]
    place.result = operate(m, node.operator, left, right, Call(place, [], {}))
    return place.result


def _unary(m: Machine, node: nodes.Unary) -> Value:
    if node.operator == "not":
        return as_bool(m.logic.negate(test(m, node.operand)))
    operand = m.evaluate(node.operand)
    if tensors.is_operand(operand):
        return tensors.call_method(m, operand, f"__{node.operator}__", Call(m.here(node), [], {}))
    return m.spread(operand, lambda option: conditions.calculate(node.operator, option))


def _boolean(m: Machine, node: nodes.Boolean) -> Value:
    left = m.evaluate(node.left)
    holds = truth(m, left)
    goes_on = holds if node.operator == "and" else m.logic.negate(holds)
    return m.branch(goes_on, lambda: m.evaluate(node.right), lambda: m.narrow(left))


def _compare(m: Machine, node: nodes.Compare) -> Value:
    left, right = m.evaluate(node.left), m.evaluate(node.right)
    if node.operator in _TENSOR_COMPARISONS and right is not NONE:
        if tensors.are_tensors(left) or tensors.are_tensors(right):
            return tensors.compared(m, node.operator, left, right, m.here(node))
    return as_bool(conditions.compare(m, node.operator, left, right))


def _conditional(m: Machine, node: nodes.Conditional) -> Value:
    holds = test(m, node.test)
    return m.branch(holds, lambda: m.evaluate(node.then), lambda: m.evaluate(node.otherwise))


def _starred(m: Machine, node: nodes.Starred) -> Value:
    return m.iterate(m.evaluate(node.value), node)


def _display(m: Machine, node: nodes.Display) -> Value:
    result = Sequence(node.kind, [], True, m.tick())
    for item in node.items[: containers.LONGEST + 1]:
        value = m.evaluate(item)
        if type(item) is nodes.Starred and type(value) is Sequence:
            result.items += value.items
            result.exact &= value.exact
        else:
            result.items.append((TRUE, value))
    if len(result.items) > containers.LONGEST:
        _note_left_out(m, node.items, (item for _, item in result.items))
        result.items[2:], result.exact = [(TRUE, Unknown(doubtful=True))], False
    return containers.distinct(result)


def _dict(m: Machine, node: nodes.DictDisplay) -> Value:
    result = Mapping({}, m.path, m.tick(), len(node.keys) <= 2 * containers.LONGEST)
    result.is_registry = not node.keys and registries.is_made_on_import(m.frame)
    for key, value in zip(node.keys[: 2 * containers.LONGEST], node.values, strict=False):
        if key is None:
            collections.update(m, result, m.evaluate(value), node)
        else:
            containers.set_value(m, result, m.evaluate(key), m.evaluate(value))
    if left_out := node.values[2 * containers.LONGEST :]:
        _note_left_out(m, left_out, result.slots.values())
    return result


def _note_left_out(m: Machine, items: list[nodes.Node], sample: Iterable[Value]) -> None:
    """In a model, the calls in a long display may be layers. Elsewhere its first values tell."""
    containers.note_dropped(m, sample)
    if (m.frame.constructor or m.frame.forward) and nodes.Call in map(type, items):
        m.budget.note("it has a very long list or dict")


def _comprehension(m: Machine, node: nodes.Comprehension) -> Value:
    kind = "iterator" if node.kind == "generator" else node.kind
    result = Sequence(kind, [], True, m.tick())
    mapping = Mapping({}, m.path, m.clock)

    def produce() -> None:
        if node.key:
            containers.set_value(m, mapping, m.evaluate(node.key), m.evaluate(node.element))
        else:
            result.items.append((TRUE if m.path == start else m.path, m.evaluate(node.element)))

    frame, start = m.frame, m.path
    outer = frame.scope
    frame.scope = Scope(outer.module, outer, start, m.clock)
    _run_clauses(m, node.clauses, result, produce)
    frame.scope, m.path = outer, start
    mapping.exact &= result.exact
    if node.key:
        return mapping
    bounded = containers.joined(m, kind, result)
    bounded.reading = result.reading
    return bounded


def _run_clauses(
    m: Machine, clauses: list[nodes.Clause], result: Sequence, produce: Callable[[], None]
) -> None:
    if not clauses:
        produce()
        return
    source = m.iterate(m.evaluate(clauses[0].iterable), clauses[0].iterable)
    m.spend(len(source.items) // 4)  # nested clauses multiply
    result.exact &= source.exact
    result.reading = result.reading or source.reading

    def run_body(item: Value) -> None:
        path = m.path
        if type(target := clauses[0].target) is nodes.Name:
            m.frame.scope.variables.pop(
                target.name, None
            )  # no other iteration's value is read again
        assign(m, target, item)
        for condition in clauses[0].tests:
            m.path = m.path and m.logic.both(m.path, test(m, condition))
        if m.path:
            _run_clauses(m, clauses[1:], result, produce)
        m.path = path

    containers.for_each(m, source, run_body)


def _yield(m: Machine, node: nodes.Yield) -> Value:
    value = m.evaluate(node.value)
    many = (
        value.items
        if type(node.value) is nodes.Starred and type(value) is Sequence
        else [(TRUE, value)]
    )
    m.frame.yields += [(m.logic.both(m.path, guard), item) for guard, item in many]
    if m.frame.on_yield:
        m.frame.on_yield(value)
    return Unknown()


def function_value(m: Machine, node: nodes.Function) -> Function:
    scope = m.frame.scope
    function = Function(node, scope)
    if scope.definitions is None or node.name not in scope.definitions:
        for parameter in node.parameters:
            if parameter.default:
                function.defaults[parameter.name] = m.evaluate(parameter.default)
    return function


def _named(m: Machine, node: nodes.Assign) -> Value:
    value = m.evaluate(node.value) if node.value else Unknown()
    assign(m, node.targets[0], value)
    return value


EVALUATORS: dict[type, Callable[[Machine, Any], Value]] = {
    nodes.Name: scopes.load_name,
    nodes.Literal: _literal,
    nodes.Opaque: _opaque,
    nodes.Attribute: _attribute,
    nodes.Subscript: _subscript,
    nodes.Slice: _slice,
    nodes.Call: _call,
    nodes.Binary: _binary,
    nodes.Unary: _unary,
    nodes.Boolean: _boolean,
    nodes.Compare: _compare,
    nodes.Conditional: _conditional,
    nodes.Starred: _starred,
    nodes.Display: _display,
    nodes.DictDisplay: _dict,
    nodes.Comprehension: _comprehension,
    nodes.Yield: _yield,
    nodes.Function: function_value,
    nodes.Assign: _named,
}
