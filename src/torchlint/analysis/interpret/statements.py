"""Execute statements."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torchlint.analysis.interpret import (
    attributes,
    calls,
    classes,
    following,
    items,
    scopes,
    summaries,
    targets,
    temporaries,
)
from torchlint.analysis.interpret.definitions import definitions_in
from torchlint.analysis.interpret.expressions import function_value, operate, test
from torchlint.analysis.model.distribution import Branch
from torchlint.analysis.model.events import Backward, Discarded, Iteration
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.logic import FALSE, TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
    Choice,
    Class,
    ContextManagerCall,
    Function,
    GradMode,
    Instance,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import conditions, containers, loaders, regions, tensors
from torchlint.analysis.semantics.readings import note_use
from torchlint.ir import nodes
from torchlint.knowledge import names


def _assign(m: Machine, node: nodes.Assign) -> None:
    if node.value:
        value = m.evaluate(node.value)
        if type(node.value) is nodes.Binary and type(node.targets[0]) is type(node.value.left):
            if getattr(node.targets[0], "name", 0) == getattr(node.value.left, "name", 1):
                value = _widened(m, value)
        for target in node.targets:
            targets.assign(m, target, value, node)


def _widened(m: Machine, value: Value) -> Value:
    """A number that a loop updates goes through more values than the iterations that are run."""
    if m.sampled_since and conditions.kind_of(value) == "number":
        return Unknown("number", doubtful=True, operands=(value,))
    return value


def _augment(m: Machine, node: nodes.AugAssign) -> None:
    target = node.target
    owner: Value = NONE
    key: Value = NONE
    if type(target) is nodes.Subscript:
        owner, key = m.evaluate(target.value), m.evaluate(target.index)
        lookup = m.here(target)
        lookup.inputs = items.index_inputs(m, target.index, key)
        old = items.get_item(m, owner, key, lookup)
    elif type(target) is nodes.Attribute:
        owner = m.evaluate(target.value)
        old = m.attribute(owner, target.name, target)
    else:
        old = m.evaluate(target)
    operand = m.evaluate(node.value)
    place = m.here(node)
    place.inputs = [(target, old), (node.value, operand)]
    new = _widened(
        m, m.spread(old, lambda option: _updated(m, node.operator, option, operand, place))
    )
    if type(target) is nodes.Subscript:
        place.inputs += lookup.inputs or []
        # Writing to a view has written to the tensor already.
        if not (type(old) is Tensor and old.is_view and tensors.are_tensors(owner)):
            items.set_item(m, owner, key, new, place)
    elif type(target) is nodes.Attribute:
        attributes.set_attribute(m, owner, target.name, new, place)
    else:
        targets.assign(m, target, new)


def _updated(m: Machine, operator: str, old: Value, operand: Value, place: Place) -> Value:
    call = Call(place, [operand], {})
    if _may_be_tensor(old, operand) and operator != "matmul":
        return tensors.call_method(m, old, f"__i{operator}__", call)
    if type(old) is Sequence and old.kind == "list" and operator == "add":
        m.call_method(old, "extend", call)
        return old
    if type(old) is Mapping and operator == "or":
        m.call_method(old, "update", call)
        return old
    if type(old) is Instance and old.children and operator == "add":
        m.call_method(old, "extend", call)
        return old
    return operate(m, operator, old, operand, call)


def _may_be_tensor(old: Value, operand: Value) -> bool:
    """If it is none, nothing has saved it, so taking its update for a write does no harm."""
    if type(old) is not Unknown or old.kind or old.default or type(operand) is Sequence:
        return tensors.are_tensors(old)
    return tensors.is_operand(old) or tensors.are_tensors(operand)


def _discard(m: Machine, node: nodes.Discard) -> None:
    m.evaluate(node.value)
    if m.frame.in_project and type(node.value) is nodes.Call:
        m.journal.add(Discarded(m.here(node.value), m.path, m.clock))


def _return(m: Machine, node: nodes.Return) -> None:
    frame = m.frame
    frame.returns.append((m.path, m.evaluate(node.value) if node.value else NONE))
    frame.scope.born = m.logic.without(frame.scope.born, m.path) or frame.scope.born
    m.path = FALSE


def _jump(m: Machine, node: nodes.Jump) -> None:
    frame = m.frame
    if node.kind == "raise":
        m.logic.exclude(m.path)
        frame.raised = m.logic.either(frame.raised, m.path)
    elif node.kind == "break":
        frame.broken = m.logic.either(frame.broken, m.path)
    else:
        frame.continued = m.logic.either(frame.continued, m.path)
    m.path = FALSE


def _assert(m: Machine, node: nodes.Assert) -> None:
    holds = test(m, node.test)
    can_hold = m.possible(holds)
    # One that is sure to fail may show a fault before it, unless it keeps a model from being made.
    if holds != TRUE and (can_hold or m.frame.constructor):
        m.logic.exclude(m.logic.without(m.path, holds))
    if not can_hold:
        m.path = FALSE


def _if(m: Machine, node: nodes.If) -> None:
    logic, path, frame = m.logic, m.path, m.frame
    holds = test(m, node.test)
    if holds > TRUE and not m.in_own_code:
        holds = following.by_default(m, node, holds)
    if holds <= TRUE:
        m.execute(node.body if holds else node.otherwise)
        return
    branch = Branch(m.here(node), path, m.clock, node.test, holds) if frame.in_project else None
    if branch:
        m.journal.add(branch)
    raised, frame.raised = frame.raised, FALSE
    m.path = entered = logic.both(path, holds)
    if entered:
        m.execute(node.body)
    after_body = m.path
    m.path = skipped = FALSE if entered == path else logic.without(path, holds)
    if skipped:
        m.execute(node.otherwise)
    if after_body == entered and m.path == skipped:
        m.path = path
    elif joined := logic.either(after_body, m.path):
        # Runs that raised go along, which keeps paths simple. Findings leave them out.
        m.path = logic.either(joined, frame.raised)
    else:
        raised = logic.either(raised, frame.raised)
    frame.raised = raised
    if branch:
        branch.after, branch.end = m.path, m.tick()


def _loop(
    m: Machine,
    node: nodes.For | nodes.While,
    iterations: Sequence,
    enter: Callable[[Value], bool],
    source: Value | None = None,
) -> None:
    frame, place = m.frame, m.here(node)
    outer = frame.broken, frame.continued
    frame.broken, is_summarised = FALSE, False

    def run_body(item: Value) -> None:
        nonlocal is_summarised
        if is_summarised:
            return
        frame.continued = FALSE
        _forget_temporaries(frame, node)
        if enter(item):
            event, used = m.journal.add(Iteration(place, m.path, m.tick(), source)), m.budget.used
            m.execute(node.body)
            is_summarised = not iterations.exact and summaries.is_long_and_plain(
                m, event.time, used
            )
            event.end = m.tick()
            if backwards and backwards[-1].time > event.time:
                event.variables = dict(frame.scope.variables)
            m.path = m.logic.either(m.path, frame.continued)
        m.is_repeating |= not iterations.exact

    # The outer loop's first iteration has shown how this one's iterations bear on each other.
    was_repeating = m.is_repeating
    runs_once = was_repeating and not iterations.exact and following.is_plain(iterations)
    if runs_once:
        iterations = replace(iterations, items=iterations.items[:1])
    backwards = m.journal.all(Backward)
    before = len(backwards)
    # Saving and evaluating come after a program's loops, which could use up any budget.
    kept = 0 if frame.forward or frame.constructor else m.budget.reserve()
    containers.for_each(m, iterations, run_body)
    if not (iterations.exact or runs_once) and len(backwards) == before + 1:
        # A backward that only some iterations run needs a second one to meet.
        containers.for_each(m, Sequence("iterator", iterations.items[-1:], exact=False), run_body)
    if is_summarised and not runs_once:
        summaries.note_shortened(m, node)
    m.budget.release(kept)
    broken, m.is_repeating = frame.broken, was_repeating
    frame.broken, frame.continued = outer
    if m.path:
        m.execute(node.otherwise)
    m.path = m.logic.either(m.path, broken)


def _forget_temporaries(frame: Frame, loop: temporaries.Loop) -> None:
    variables = frame.scope.variables
    choices = [name for name, value in variables.items() if type(value) is Choice]
    if choices and frame.function:
        for name in temporaries.of_loops(frame.function.node)[loop].intersection(choices):
            del variables[name]


def _for(m: Machine, node: nodes.For) -> None:
    def enter(item: Value) -> bool:
        targets.assign(m, node.target, item)
        return True

    source = m.evaluate(node.iterable)
    iterations = m.iterate(source, node.iterable)
    note_use(m, source, "loop", m.here(node))
    _loop(m, node, iterations, enter, source)


def _while(m: Machine, node: nodes.While) -> None:
    """A loop that may run is taken to run, unless its last iteration has seen that it is over."""
    logic, start = m.logic, m.logic.atom_count

    def enter(_: Value) -> bool:
        asked_in_loop = range(start, logic.atom_count)
        holds = test(m, node.test)
        if not m.possible(holds):
            return False
        is_over = logic.because_of(asked_in_loop, m.path, logic.negate(holds))
        m.frame.continued, m.path = is_over, logic.without(m.path, is_over)
        return True

    # With a prefetcher, the test is of a batch, as in `while batch is not None:`.
    tested = (m.frame.scope.variables.get(name) for name in sorted(nodes.names_in(node.test)))
    source = next((value for value in tested if value and loaders.behind(value)), None)
    _loop(m, node, m.sequence("iterator", [NONE, NONE], exact=False), enter, source)


def _with(m: Machine, node: nodes.With) -> None:
    if nodes.last_name(getattr(node.manager, "function", None)) in names.EXPECTING_ERRORS:
        return
    grad, catching = m.grad, m.catching
    manager = m.evaluate(node.manager)
    if type(manager) is ContextManagerCall:
        _with_generator(m, node, manager)
        return
    entered: list[Value] = []
    modes = [
        m.logic.both(guard, _grad_inside(m, option, node, entered))
        for guard, option in options_of(manager)
    ]
    m.grad = m.logic.any_of(modes) if type(manager) is Choice else modes[0]
    if m.certain(m.grad) or not m.possible(m.grad):
        m.grad = TRUE if m.possible(m.grad) else FALSE
    if (
        type(manager) is Unknown
        and manager.origin == "contextlib.suppress"
        and type(node.manager) is nodes.Call
    ):
        m.catching += _exception_names(node.manager.arguments)
    inside = m.grad
    if node.target:
        given = entered[0] if entered and type(manager) is Instance else Unknown()
        targets.assign(m, node.target, manager if type(manager) is Unknown else given)
    path = m.path
    region, m.region = m.region, regions.inside(m, manager, node.manager)
    m.execute(node.body)
    m.catching, m.region = catching, region
    if m.grad == inside:
        m.grad = grad
    if type(manager) is Instance and manager.cls:
        if type(classes.find(m, manager.cls, "__exit__")) is Function:
            after, grad, m.path = m.path, m.grad, path
            m.call_method(manager, "__exit__", Call(m.here(node.manager), [NONE] * 3, {}))
            m.path, m.grad = after, grad


def _with_generator(m: Machine, node: nodes.With, manager: ContextManagerCall) -> None:
    frame, entered, finished = m.frame, FALSE, FALSE

    def body(value: Value) -> None:
        nonlocal entered, finished
        inner, path = m.frame, m.path
        m.frame, entered = frame, m.logic.either(entered, path)
        if node.target:
            targets.assign(m, node.target, value)
        m.execute(node.body)
        finished = m.logic.either(finished, m.path)
        m.frame, m.path = inner, path

    if m.budget.allows_call(frame.depth):
        calls.enter(m, manager, body)
    if not entered:
        body(Unknown())
    m.path = finished


def _grad_inside(m: Machine, manager: Value, node: nodes.With, entered: list[Value]) -> int:
    """What an object's `__enter__` returns is added to `entered`."""
    if type(manager) is GradMode:
        return manager.enabled
    if type(manager) is Instance and manager.cls:
        if "torch.no_grad" in classes.library_bases(m, manager.cls):
            return FALSE
        entered.append(m.call_method(manager, "__enter__", Call(m.here(node.manager), [], {})))
    elif type(manager) is ContextManagerCall or (type(manager) is Unknown and not manager.origin):
        return m.logic.both(m.grad, m.fact("an unknown context keeps grad on", "doubtful"))
    return m.grad


def _exception_names(parts: list[Any]) -> tuple[str, ...]:
    found = nodes.walk(*parts)
    return tuple(node.name for node in found if isinstance(node, nodes.Name | nodes.Attribute))


def _try(m: Machine, node: nodes.Try) -> None:
    logic, path, catching = m.logic, m.path, m.catching
    for handler in node.handlers:
        if not (
            handler.body and type(last := handler.body[-1]) is nodes.Jump and last.kind == "raise"
        ):
            m.catching += (
                _exception_names([handler.caught]) if handler.caught else ("BaseException",)
            )
    is_import = all(type(statement) is nodes.Import for statement in node.body)
    # Another file's handlers are for what does not happen by default.
    succeeds = logic.atom("usual") if node.handlers and m.in_own_code and not is_import else TRUE
    m.path = logic.both(path, succeeds)
    m.execute(node.body)
    m.catching = catching
    if m.path:
        m.execute(node.otherwise)
    after, failed = m.path, logic.without(path, succeeds)
    for handler in node.handlers if failed else ():
        chosen = TRUE if handler is node.handlers[-1] else logic.atom()
        m.path, failed = logic.both(failed, chosen), logic.without(failed, chosen)
        m.execute(handler.body)
        after = logic.either(after, m.path)
    m.path = path
    m.execute(node.final)
    m.path = logic.both(m.path, after)


def _function(m: Machine, node: nodes.Function) -> None:
    scopes.store_name(m, node, node.name, function_value(m, node))


def _class(m: Machine, node: nodes.Class) -> None:
    outer = m.frame.scope
    cls = Class(node, Scope(outer.module, outer, m.path, m.clock, {}, definitions_in(node.body)))
    scopes.store_name(m, node, node.name, cls)


def _import(m: Machine, node: nodes.Import) -> None:
    if node.name != "*":
        scopes.store_name(m, node, node.name, scopes.imported(m, node))


def _delete(m: Machine, node: nodes.Delete) -> None:
    targets.delete(m, node.target)


EXECUTORS: dict[type, Callable[[Machine, Any], None]] = {
    nodes.Assign: _assign,
    nodes.AugAssign: _augment,
    nodes.Discard: _discard,
    nodes.Return: _return,
    nodes.Jump: _jump,
    nodes.Assert: _assert,
    nodes.Delete: _delete,
    nodes.Import: _import,
    nodes.If: _if,
    nodes.For: _for,
    nodes.While: _while,
    nodes.With: _with,
    nodes.Try: _try,
    nodes.Function: _function,
    nodes.Class: _class,
}
