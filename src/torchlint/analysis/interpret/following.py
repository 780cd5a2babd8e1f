"""Which calls are followed. One that is not gives an unknown result."""

from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Choice,
    Class,
    Condition,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Unknown,
    Value,
)
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.ir.bindings import bound_in
from torchlint.knowledge import libraries

_DEEPEST_CONTAINER = 8
_DEEPEST_SECTION = 3


def is_followed(m: Machine, function: Function, call: Call) -> bool:
    if _recurs(m.frame, function, call):
        if m.frame.forward and not all(map(is_plain, call.values())):
            m.budget.note(f"`{function.node.name}` runs within itself too often")
        return False
    return not _keeps_books(m, function) and m.budget.allows_call(m.frame.depth)


def is_left_to_its_own_entry(m: Machine, function: Function, node: nodes.Call) -> bool:
    """Whether a function's entry just ends by handing plain data to another file's function.

    The arguments are not even evaluated, as they may be whole tables of configurations.
    """
    if function.scope.module is m.module or not ends_entry(m, node):
        return False
    variables, parts = m.frame.scope.variables, list(nodes.walk(*node.arguments))
    if not all(
        is_plain(variables.get(part.name, NONE))
        if type(part) is nodes.Name
        else type(part) is not nodes.Function
        and (type(part) is not nodes.Call or type(part.function) is nodes.Name)
        for part in parts
    ):
        return False
    # That entry takes any arguments, so only what is known of these ones is lost.
    given = (variables.get(nodes.last_name(argument.value)) for argument in node.arguments)
    if any(type(value) is not Unknown and not _is_passed_on(value) for value in given):
        m.cut_file_off(f"it leaves a call of `{function.node.name}` to that function's own file")
    return True


def _is_passed_on(value: Value | None) -> bool:
    """Whether a value is the `*args` or `**kwargs` of a caller that is out of sight."""
    if type(value) is Sequence:
        return all(type(item) is Unknown for _, item in value.items)
    return type(value) is Mapping and all(type(item) is Unknown for item in value.slots.values())


def ends_entry(m: Machine, site: nodes.Node) -> bool:
    """Whether a call is a tail call of a function's entry, so that no code sees its effects."""
    frame = m.frame
    if not m.is_speculative or frame.receiver:
        return False
    while frame.called_at:
        if not (frame.function and site in _last_calls(frame.function.node)):
            return False
        site, frame = frame.called_at.node, frame.called_at.frame
    return type(site) is nodes.Function  # and not a global's definition, which runs on first use


@memoized(1024)
def _last_calls(function: nodes.Function) -> set[nodes.Node | None]:
    """The expressions whose results a function returns at once."""
    found = {node.value for node in nodes.find(nodes.Return, *function.body)}
    match function.body[-2:]:
        case [nodes.Assign(targets=[nodes.Name(name=name)], value=value), nodes.Return() as end]:
            if type(end.value) is nodes.Name and end.value.name == name:
                found.add(value)
    return found


@memoized(64)
def returns_its_argument(function: nodes.Function) -> bool:
    """Whether a function returns nothing but its first parameter, which it never rebinds."""
    if not function.parameters:
        return False
    name = function.parameters[0].name
    return name not in bound_in(*function.body) and all(
        type(node.value) is nodes.Name and node.value.name == name
        for node in nodes.find(nodes.Return, *function.body)
    )


def _keeps_books(m: Machine, function: Function) -> bool:
    """A library's loading, logging and caching is entered, but not followed any further."""
    caller = m.frame.scope.module
    if caller is m.module or not libraries.unread_module(caller.source.path):
        return False
    is_special = function.node.name in ("__getitem__", "__init__", "forward")
    return not is_special and bool(libraries.unread_module(function.scope.module.source.path))


def _recurs(frame: Frame, function: Function, call: Call) -> bool:
    """Whether the function is already running twice, or once for nothing but plain data."""
    running = 0
    while frame.called_at:
        running += frame.function is function
        frame = frame.called_at.frame
    if running and any(
        type(given) is Mapping and given.is_configuration for given in call.values()
    ):
        return running > _DEEPEST_SECTION  # a builder calls itself for each section in a section
    return running > 1 or (running == 1 and all(map(is_plain, call.values())))


def is_plain(value: Value, depth: int = 0) -> bool:
    """Whether a value holds no module, no optimizer and no tensor that is known."""
    match value:
        case Unknown():
            return not (value.network or (value.tensor and value.tensor.history.node))
        case Choice():
            parts = [option for _, option in value.options]
        case Sequence():
            parts = [item for _, item in value.items]
        case Mapping():
            parts = list(value.slots.values())
        case Instance() if not value.network:
            parts = value.pending.values() if value.pending else list(value.attributes.values())
        case Partial():
            parts = [value.function, *value.call.values()]
        case _:
            return isinstance(value, Const | Condition | Class | Function | External)
    return depth < _DEEPEST_CONTAINER and all(is_plain(part, depth + 1) for part in parts)


def takes_every_branch(function: nodes.Function, scope: Scope) -> bool:
    """Whether no constant argument decides a test, so that the function needs no entry."""
    given = [each for each in function.parameters if type(scope.variables.get(each.name)) is Const]
    return not any(
        parameter.name in _tested_names(function)
        for parameter in given
        if not _is_flag_at_default(parameter, scope.variables[parameter.name])
    )


def may_test_a_text(function: nodes.Function, call: Call) -> bool:
    """Whether a call gives a constant text to a function that tests one of its parameters."""
    has_text = any(type(given) is Const and type(given.value) is str for given in call.values())
    return has_text and any(each.name in _tested_names(function) for each in function.parameters)


def _is_flag_at_default(parameter: nodes.Parameter, value: Value) -> bool:
    """An entry takes such a flag for granted too."""
    default = parameter.default
    if type(default) is not nodes.Literal or type(default.value) is not bool:
        return False
    return type(value) is Const and value.value is default.value


@memoized(1024)
def _tested_names(function: nodes.Function) -> set[str]:
    """The names that decide a branch, or the device on which a tensor is made."""
    deciding: list[nodes.Node] = []
    for node in nodes.walk(*function.body):
        if type(node) is nodes.If:
            deciding.append(node.test)
        elif type(node) is nodes.Argument and node.keyword == "device":
            deciding.append(node.value)
    return nodes.names_in(*deciding)


def by_default(m: Machine, branch: nodes.If, test: Guard) -> Guard:
    """Another file's branch is not entered if only a changed default leads there.

    A finding may contradict a default only in a branch of the entry's file that does, and the
    calls in that branch do enter it. What the other branch computes is uncertain for such runs.
    """
    answer = m.logic.by_default(test)
    usual = test if answer else m.logic.negate(test)
    if answer is None or not m.possible(usual) or m.frame.function is None:
        return test
    match (branch.body if answer else branch.otherwise)[-1:]:
        case [nodes.Jump(kind="raise")]:
            return test  # the runs that go on have changed the default
    m.frame.took_defaults = m.logic.both(m.frame.took_defaults, usual)
    return int(answer)
