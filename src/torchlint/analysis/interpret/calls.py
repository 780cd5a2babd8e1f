"""Calls: dispatch on what is called, and run the project's own functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeGuard

from torchlint.analysis.interpret import (
    by_name,
    classes,
    following,
    instances,
    scopes,
    skipping,
    summaries,
)
from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.logic import FALSE, TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Builtin,
    Choice,
    Class,
    Const,
    ContextManagerCall,
    External,
    Function,
    Instance,
    Mapping,
    Optimizer,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
    is_constant,
)
from torchlint.analysis.semantics import (
    checkpointing,
    collections,
    containers,
    externals,
    functions,
    modules,
    networks,
    regions,
    tensors,
    training,
    transformers,
)
from torchlint.analysis.semantics.conditions import settled
from torchlint.analysis.semantics.registry import MODELS
from torchlint.ir import nodes
from torchlint.knowledge import libraries


def call(m: Machine, callee: Value, call_: Call) -> Value:
    if type(callee) is Choice:
        # A chain of `elif` may leave it unbound, and such runs raise here.
        if unbound := m.logic.without(m.path, m.logic.any_of(g for g, _ in callee.options)):
            m.logic.exclude(unbound)
        return m.spread(callee, lambda option: call(m, option, call_))
    m.journal.add(Invocation(call_.place, m.path, m.clock, callee, call_, m.segment, m.grad))
    if "return_tensors" in call_.keywords and (encoding := transformers.encode(callee, call_)):
        return encoding
    match callee:
        case External():
            return externals.call(m, callee.name, call_)
        case Builtin():
            return _call_builtin(m, callee, call_)
        case Instance():
            return _call_instance(m, callee, call_)
        case Bound():
            arguments = call_.passing([callee.receiver, *call_.positional])
            return run(m, callee.function, arguments, callee.receiver)
        case Function():
            is_method = callee.owner and call_.positional and type(call_.positional[0]) is Instance
            return run(m, callee, call_, call_.positional[0] if is_method else None)
        case Class():
            return instances.instantiate(m, callee, call_)
        case Partial():
            bound = callee.call
            merged = call_.passing(
                bound.positional + call_.positional, bound.keywords | call_.keywords
            )
            merged.more_keywords |= bound.more_keywords
            if bound.unplaced:
                merged.positional, merged.unplaced = (
                    bound.positional,
                    bound.unplaced + call_.positional,
                )
            return call(m, callee.function, merged)
        case Unknown():
            networks.network_of(m, callee).is_called = True
            return networks.opaque_call(
                m, callee.name or "layer", call_.values(), call_.place, callee
            )
    return Unknown()


def call_method(m: Machine, receiver: Value, name: str, call_: Call) -> Value:
    if type(receiver) is Tensor:
        return tensors.call_method(m, receiver, name, call_)
    if type(receiver) is Choice:
        # One backward for all options, so that a finding must hold for each of them.
        if name == "backward" and tensors.is_operand(receiver):
            return training.backward(m, receiver, call_)
        if tensors.are_tensors(receiver) and name not in tensors.SPECIAL_METHODS:
            return tensors.call_method(m, receiver, name, call_)
        return m.spread(receiver, lambda option: call_method(m, option, name, call_))
    if type(receiver) is Unknown and isinstance(receiver.members.get(name), Unknown | None):
        return call(m, Builtin(receiver, name), call_)
    callee = m.attribute(
        receiver,
        name,
        call_.place.node.function if type(call_.place.node) is nodes.Call else call_.place.node,
    )
    if type(callee) is Unknown and (result := training.call_framework(m, receiver, name, call_)):
        return result
    return call(m, callee, call_)


def _call_builtin(m: Machine, method: Builtin, call_: Call) -> Value:
    receiver, name = method.receiver, method.name
    match receiver:
        case Unknown():
            return externals.call_unknown_method(m, receiver, name, call_)
        case Tensor():
            return tensors.call_method(m, receiver, name, call_)
        case Instance() if receiver in m.contexts:
            return functions.call_context(m, receiver, name, call_)
        case Instance() if receiver.network:
            return modules.call_method(m, receiver, name, method.base, call_)
        case Instance(children=Mapping() as table) if name == "__getitem__" and call_.positional:
            return m.spread(call_.positional[0], lambda key: containers.value_at(m, table, key))
        case Instance(cls=Class() as cls) if name == "get" and classes.find(m, cls, "__getitem__"):
            # As `collections.abc.Mapping` provides it.
            return m.call_method(receiver, "__getitem__", call_.passing(call_.positional[:1]))
        case Sequence() | Mapping() | Const():
            return collections.call_method(m, receiver, name, call_)
        case Optimizer():
            return training.call_optimizer(m, receiver, name, call_)
        case Class() if name == "apply" and method.base == "torch.autograd.Function":
            return functions.apply(m, receiver, call_)
        case Class() if name == "from_pretrained":
            return instances.instantiate(m, receiver, Call(call_.place, [], {}, [Unknown()], True))
        case Function() if call_.positional:  # `function.__get__(instance)`
            return Bound(receiver, call_.positional[0])
    return networks.opaque_call(m, name, call_.values(), call_.place)


def _call_instance(m: Machine, instance: Instance, call_: Call) -> Value:
    if m.step_over and instance.network and (result := m.step_over(instance, call_)):
        instance.network.is_called = True
        return result
    custom = instance.cls and classes.find(m, instance.cls, "__call__")
    if type(custom) is Function:
        return run(m, custom, call_.passing([instance, *call_.positional]), instance)
    if instance.network:
        return modules.call_module(m, instance, call_)
    return networks.opaque_call(m, "call", call_.values(), call_.place)


def run(m: Machine, function: Function, call_: Call, receiver: Value | None) -> Value:
    """Run a function of the project, if it can matter. `call_` includes the receiver."""
    if function.node.decorators:
        if function.node.is_generator and "contextmanager" in classes.decorators(m, function):
            return ContextManagerCall(function, call_, receiver)
        if checkpointed := _checkpointed(m, function):
            return call(m, checkpointed, call_)
        function, call_ = _decorated(m, function), by_name.configure(m, function, call_)
    is_module = type(receiver) is Instance and receiver.network is not None
    is_forward = is_module and _is_forward(function)
    library = libraries.unread_module(function.scope.module.source.path)
    if library and function.scope.module is not m.module:
        if model := MODELS.get(f"{library}.{function.node.name}"):
            return model(m, call_)
    if following.is_followed(m, function, call_):
        follow = partial(_run, m, function, call_, receiver, is_forward)
        return summaries.run(m, function, call_, receiver, follow)
    layer = receiver if is_forward and type(receiver) is Instance else None
    if m.budget.allows_call(m.frame.depth):
        return networks.opaque_call(m, function.node.name, call_.values(), call_.place, layer)
    return skipping.skip(m, function, call_, layer)


def _checkpointed(m: Machine, function: Function) -> Value | None:
    """What a lone `@checkpoint(...)` of torch's makes of a function."""
    written, *others = function.node.decorators
    if (
        others
        or type(written) is not nodes.Call
        or classes.decorators(m, function) != {"checkpoint"}
    ):
        return None
    bare = replace(function, decorators=frozenset())
    bare.wrapper = bare
    frame = Frame(function.scope, True, depth=m.frame.depth)
    with scopes.in_frame(m, frame, function.scope.born):
        decorator = m.evaluate(written)
        return (
            call(m, decorator, Call(m.here(written), [bare], {}))
            if checkpointing.is_curried(decorator)
            else None
        )


def _decorated(m: Machine, function: Function) -> Function:
    """Apply a lone decorator that the project defines. Others are taken to change nothing."""
    if function.wrapper is None:
        function.wrapper = function
        written, *others = function.node.decorators
        name, module, found = getattr(written, "function", written), function.scope.module, None
        if type(name) is nodes.Name and not others and m.is_project_module(module):
            with scopes.in_frame(m, Frame(scopes.module_scope(m, module), True), TRUE):
                found = scopes.load_name(m, name)
        if type(found) is Function and m.is_project_module(found.scope.module):
            bare = replace(function, decorators=frozenset())
            bare.wrapper = bare
            with scopes.in_frame(
                m, Frame(function.scope, True, depth=m.frame.depth), function.scope.born
            ):
                decorator = m.evaluate(written)
                if type(decorator) is Function and following.returns_its_argument(decorator.node):
                    return function  # a registry runs it when that is asked for the function
                wrapper = call(m, decorator, Call(m.here(written), [bare], {}))
            if type(wrapper) is Function and wrapper is not bare:
                function.wrapper = wrapper
    return function.wrapper


def enter(m: Machine, manager: ContextManagerCall, body: Callable[[Value], None]) -> None:
    """Run a `contextmanager` function, with the body of the `with` in place of its `yield`."""
    _run(m, manager.function, manager.call, manager.receiver, False, body)


def _is_forward(function: Function) -> bool:
    owner = function.owner
    is_alias = owner is not None and owner.scope.variables.get("forward") is function
    return function.node.name == "forward" or is_alias


def _run(
    m: Machine,
    function: Function,
    call_: Call,
    receiver: Value | None,
    is_forward: bool,
    on_yield: Callable[[Value], None] | None = None,
) -> Value:
    caller, node = m.frame, function.node
    # A class's names are not in scope in its methods.
    outer = function.scope
    outer = outer.parent if outer.parent and outer.definitions is not None else outer
    scope = Scope(outer.module, outer, m.path, m.tick())
    frame = Frame(
        scope,
        m.is_project_module(outer.module),
        function,
        receiver,
        call_.place,
        caller.depth + 1,
        m.path,
    )
    cls = receiver.cls if type(receiver) is Instance and frame.in_project else None
    frame.is_own = outer.module is m.module or bool(cls and cls.scope.module is m.module)
    frame.forward = frame if is_forward else caller.forward
    frame.constructor = frame if node.name == "__init__" else caller.constructor
    frame.on_yield, frame.outer_names = on_yield, node.outer
    _bind(m, function, call_, scope)
    if node not in m.visited and (not frame.is_own or following.takes_every_branch(node, scope)):
        m.visited.add(node)

    path, grad, region = m.path, m.grad, m.region
    if node.decorators:
        decorators = classes.decorators(m, function)
        if "no_grad" in decorators or "enable_grad" in decorators:
            m.grad = FALSE if "no_grad" in decorators else TRUE
        m.region = regions.decorated(m, function, call_.place)
    m.frame, inner_grad = frame, m.grad
    kept = m.budget.reserve()
    m.execute(node.body)
    m.region = region
    m.budget.release(kept)
    if m.path:
        frame.returns.append((m.path, NONE))
    m.frame, m.path, call_.place.is_followed = caller, path, True
    is_generator = node.is_generator
    if inner_grad != grad or is_generator:
        m.grad = grad
    if not is_generator:
        result = m.merge(frame.returns)
        if frame.took_defaults == TRUE or result is NONE:
            return result
        if not m.in_own_code:
            caller.took_defaults = m.logic.both(caller.took_defaults, frame.took_defaults)
            return result
        return m.branch(frame.took_defaults, lambda: result, lambda: Unknown(doubtful=True))
    return containers.joined(m, "iterator", Sequence("iterator", frame.yields, exact=False))


def _bind(m: Machine, function: Function, call_: Call, scope: Scope) -> None:
    variables, positional, keywords = scope.variables, call_.positional, dict(call_.keywords)
    # The parts of a model are built for its default sizes and names. Flags and rates stay open.
    unplaced, is_building = call_.unplaced, m.frame.constructor is not None
    is_foreign = scope.module is not m.module
    for position, parameter in enumerate(function.node.parameters):
        kind, name = parameter.kind, parameter.name
        value: Value
        if kind == "*":
            value = m.sequence("tuple", positional[position:] + (unplaced or []), not unplaced)
        elif kind == "**":
            value = Mapping(dict(keywords.items()), m.path, m.clock, not call_.more_keywords)
            value.holds_keywords = True
        elif not kind and position < len(positional):
            value = positional[position]
        elif name in keywords:
            value = keywords.pop(name)
        elif not kind and unplaced:
            value = unplaced[0] if position == len(positional) else Unknown(name=name)
        elif parameter.default:
            value = default_of(m, function, parameter.name, parameter.default)
            if "**" in keywords and is_constant(value, None):
                value = Unknown(doubtful=True)  # `model(**batch)` may supply it
        else:
            value = Unknown(name=name)
        if is_building and type(value) is Unknown and _is_size_or_name(value.default):
            value = value.default
        elif is_foreign and type(value) is Unknown and value.default_is_given:
            value = settled(m, value)  # no finding may contradict it
        variables[name] = value


def _is_size_or_name(default: Const | None) -> TypeGuard[Const]:
    return default is not None and type(default.value) in (int, str)


def default_of(m: Machine, function: Function, name: str, node: nodes.Node) -> Value:
    if type(node) is nodes.Literal:
        return Const(node.value)
    if name not in function.defaults:
        frame = Frame(function.scope, in_project=False, depth=m.frame.depth)
        with scopes.in_frame(m, frame, function.scope.born):
            function.defaults[name] = m.evaluate(node)
    return function.defaults[name]
