"""Run a file from each place where a program could enter it.

The top level runs as a script. Each class is constructed with its defaults, and a module's
forward is assumed to be followed by a backward. Then each function that has not run yet does.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from torchlint.analysis.interpret import calls, classes, instances, scopes, triage
from torchlint.analysis.interpret.interpreter import Interpreter
from torchlint.analysis.model import effort
from torchlint.analysis.model.events import Backward, Definition, Journal
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import FALSE, TRUE, Exhausted, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    Class,
    Const,
    External,
    Function,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import autograd, functions, networks
from torchlint.analysis.semantics.conditions import changeable
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.project.modules import LoadedModule, Project

_MOST_RERUNS = 3
_KINDS = {"int": "number", "float": "number", "str": "text", "Size": "shape"}
_SEQUENCES = frozenset({"tuple", "list", "sequence"})


def analyse(module: LoadedModule, project: Project) -> Journal:
    m = Interpreter(module, project)
    if triage.runs_backward(module.source.text):
        m.effort.budget = effort.THOROUGH
    if len(module.source.text) < effort.SMALL_FILE or m.effort.budget is effort.THOROUGH:
        m.effort.free_steps = effort.FREE_STEPS
    scope = scopes.module_scope(m, module)
    definitions, defined = scope.definitions or {}, []
    with _entry(m, TRUE):
        _run_script(m, definitions)
    with _entry(m, TRUE):
        for name, statements in definitions.items():
            if any(isinstance(statement, nodes.Function | nodes.Class) for statement in statements):
                defined.append(scopes.member(m, scope, name))
    entries = _Entries(m, TRUE, level=0, count=len(defined) + len(m.classes))
    constructed = [_enter_class(m, entries, cls) for cls in list(m.classes)]
    # Callers usually come after what they call, which then needs no run of its own.
    for function in reversed(defined):
        if (
            type(function) is Function
            and function.node not in m.visited
            and triage.is_worth_entering(m, function.node)
        ):
            with entries.entry(is_speculative=True):
                m.call(function, _entry_call(m, function, skip=0))
    for cls, instance, its_entries in filter(None, constructed):
        _enter_methods(m, its_entries, cls, instance)
    m.logic.allow(effort.QUERY_LOGIC)
    return m.journal


def _run_script(m: Machine, definitions: scopes.Definitions) -> None:
    # What has one definition is defined when it is first read.
    lazy = (nodes.Import, nodes.Function, nodes.Class)
    script = [
        s for s in m.module.ir.body if not isinstance(s, lazy) or len(definitions[s.name]) > 1
    ]
    m.effort.follows_imports = any(triage.mentions_training(m, [statement]) for statement in script)
    m.execute(script)


@contextmanager
def _entry(m: Machine, path: Guard, is_speculative: bool = False) -> Iterator[None]:
    if m.logic.work > effort.FILE_LOGIC:
        m.effort.budget = effort.ORDINARY
    m.logic.allow(m.effort.budget.logic)
    m.effort.begin_entry(follows_imports=not is_speculative)
    m.is_speculative, m.in_backward_of = is_speculative, None
    frame = Frame(scopes.module_scope(m, m.module), checked=True)
    with suppress(Exhausted), scopes.out_of_turn(m, frame, path):
        yield


@dataclass
class _Entries:
    """Runs up to `count` entries on one state, under guards that exclude each other."""

    m: Machine
    within: Guard
    level: int
    count: int
    used: int = 0

    def entry(self, is_speculative: bool = False) -> AbstractContextManager[None]:
        logic = self.m.logic
        logic.allow(effort.CALL_LOGIC)
        self.used += 1
        path = logic.both(self.within, logic.selector(self.level, self.used, self.count))
        return _entry(self.m, path, is_speculative)


def _enter_class(
    m: Machine, entries: _Entries, cls: Class
) -> tuple[Class, Instance, _Entries] | None:
    instance = None
    with entries.entry():
        m.path = m.logic.both(m.path, cls.scope.born)
        if "torch.autograd.Function" in classes.library_bases(m, cls):
            if type(forward := classes.find(m, cls, "forward")) is Function:
                takes_context = classes.find(m, cls, "setup_context") is None
                functions.apply(m, cls, _entry_call(m, forward, skip=int(takes_context)))
        elif any(
            type(node) is nodes.Function
            and (classes.is_module_class(m, cls) or triage.is_worth_entering(m, node))
            for node in cls.node.body
        ):
            m.effort.is_calm = triage.is_calm(m, cls)
            instance = _construct(m, cls)
    if instance is None:
        return None
    its_entries = _Entries(m, instance.born, level=1, count=len(cls.node.body) + 2 * _MOST_RERUNS)
    written = [getattr(node, "name", "") for node in cls.node.body]
    for name in (
        sorted(names.TRAINED_METHODS.intersection(["forward", *written]))
        if instance.network
        else ()
    ):
        for _ in range(_MOST_RERUNS):
            demanded = len(m.effort.demanded)
            with its_entries.entry():
                _train(m, cls, instance, name)
            if len(m.effort.demanded) == demanded:
                break
    return cls, instance, its_entries


def _train(m: Machine, cls: Class, instance: Instance, name: str) -> None:
    if type(method := classes.find(m, cls, name)) is Function:
        call, before = _entry_call(m, method, skip=1), m.effort.disturbances
        roots = autograd.edges_to(m, autograd.tensors_in(m, m.call_method(instance, name, call)))
        m.journal.add(Backward(call.place, m.path, m.tick(), "assumed", roots, FALSE))
        if m.effort.disturbances == before:
            m.effort.quiet.add(cls)


def _construct(m: Machine, cls: Class) -> Instance | None:
    constructor = classes.find(m, cls, "__init__")
    call = Call(m.here(cls.node), [], {}, [Unknown()], more_keywords=True)
    if type(constructor) is Function:
        call = _entry_call(m, constructor, skip=1)
        call.place = m.here(cls.node)
    instance = instances.instantiate(m, cls, call)
    if type(instance) is not Instance:
        return None
    m.build(instance)
    # Anyone may flip a flag or fill in a None afterwards.
    for name, value in instance.attributes.items():
        if type(found := m.narrow(value)) is Const:
            instance.attributes[name] = changeable(found)
    m.journal.add(Definition(call.place, m.path, m.clock, cls, instance))
    return instance


def _enter_methods(m: Machine, entries: _Entries, cls: Class, instance: Instance) -> None:
    for node in reversed(cls.node.body):
        if (
            type(node) is nodes.Function
            and node not in m.visited
            and (triage.is_worth_entering(m, node) or triage.calls_a_loss(m, node, instance))
        ):
            with entries.entry(is_speculative=True):
                method = Function(node, cls.scope, cls)
                decorators = classes.decorators(m, method)
                receivers: list[Value] = [cls if "classmethod" in decorators else instance]
                receivers = [] if "staticmethod" in decorators else receivers
                call = _entry_call(m, method, skip=len(receivers))
                calls.run(
                    m,
                    method,
                    call.passing(receivers + call.positional),
                    next(iter(receivers), None),
                )


def _entry_call(m: Machine, function: Function, skip: int) -> Call:
    """A call with what the signature says of each argument, and nothing more."""
    call = Call(m.here(function.node), [], {})
    for parameter in function.node.parameters[skip:]:
        if parameter.kind == "*":
            call.unplaced = [Unknown(), Unknown()]
        elif parameter.kind == "**":
            call.more_keywords = True
        elif parameter.kind:
            call.keywords[parameter.name] = _argument(m, function, parameter)
        else:
            call.positional.append(_argument(m, function, parameter))
    return call


def _argument(m: Machine, function: Function, parameter: nodes.Parameter) -> Value:
    value: Value = Unknown()
    if parameter.default:
        default = calls.default_of(m, function, parameter.name, parameter.default)
        # A flag that is off by default often selects code that is only meant for inference.
        is_switch = (
            function.node.name != "__init__"
            and type(default) is Const
            and type(default.value) is bool
        )
        value = changeable(default, is_switch)
    if type(value) is Unknown and not value.parent:
        value.name = value.name or parameter.name
        if parameter.annotation:
            return _annotated(m, function, value, parameter.annotation)
    return value


def _annotated(m: Machine, function: Function, value: Unknown, annotation: nodes.Node) -> Value:
    written = [
        node for node in nodes.walk(annotation) if isinstance(node, nodes.Name | nodes.Attribute)
    ]
    outer = [node for node in written if node.name not in ("Optional", "typing", "torch", "nn")]
    words = {node.name for node in outer}
    if len(words) == 1 and outer[0].name in _KINDS and not value.default:
        is_optional = len(list(nodes.walk(annotation))) > 2
        value.kind = "" if is_optional else _KINDS[outer[0].name]
    elif len(words) == 2 and outer[0].name.lower() in _SEQUENCES and not value.default:
        if outer[1].name == "int":
            value.kind = "shape"
        elif _names_torch(m, function, outer[1], "Tensor"):
            return m.sequence(
                "tuple" if outer[0].name.lower() == "tuple" else "list",
                [_tensor(), _tensor()],
                exact=False,
            )
    elif len(words) == 1 and _names_torch(m, function, outer[0], "Tensor"):
        autograd.as_tensor(value).storage.is_tensor = True
    elif len(words) == 1 and _names_torch(m, function, outer[0], "Module"):
        networks.confirm_module(m, value)
    return value


def _tensor() -> Value:
    tensor = autograd.as_tensor(Unknown())
    tensor.storage.is_tensor = True
    return tensor


def _names_torch(
    m: Machine, function: Function, node: nodes.Name | nodes.Attribute, suffix: str
) -> bool:
    if not node.name.endswith(suffix):
        return False
    with scopes.out_of_turn(m, Frame(function.scope, checked=False), TRUE):
        value = m.evaluate(node)
    return type(value) is External and value.name.startswith("torch.")
