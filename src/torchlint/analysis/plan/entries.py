"""Run a file from each place where a program could enter it.

The top level runs as a script. Each class is constructed, and a module's forward is assumed to be
followed by a backward. Then each function and method that has not run yet does. A class
whose faults depend on its layers runs again as builders make it.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from torchlint.analysis.interpret import calls, classes, instances
from torchlint.analysis.model.events import Definition, Journal
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Class, Const, Function, Instance, Unknown, Value
from torchlint.analysis.plan import (
    builders,
    configurations,
    definitions,
    objectives,
    signatures,
)
from torchlint.analysis.plan.frameworks import lightning, trainer
from torchlint.analysis.plan.isolation import Entries, Harness
from torchlint.analysis.semantics import functions, losses, networks
from torchlint.analysis.semantics.conditions import changeable
from torchlint.ir import nodes
from torchlint.knowledge import libraries, names
from torchlint.project.modules import LoadedModule, Project

Waiting = dict[nodes.Function, Callable[[], None]]


def analyse(module: LoadedModule, project: Project, only: frozenset[str] | None = None) -> Journal:
    """`only` names the classes and functions to run, in place of the whole file."""
    entries = Entries(module, project)
    tops = [top for top in definitions.at_top(module.ir) if only is None or top.name in only]
    with entries.fresh(module.ir) as m:
        m.execute(definitions.script(m) if only is None else [])
    waiting: Waiting = {}
    for top in tops:
        if type(top) is nodes.Function:
            waiting[top] = partial(_enter_function, entries, top)
        for *around, node in [(top,), *definitions.within(top, top)]:
            if type(node) is nodes.Class:
                waiting |= _enter_class(entries, around, node)
    _enter_uncalled(entries, waiting)
    entries.renew_budget()  # or a model would get only what its helpers have left
    holders = {n.name for n in tops if not entries.open_to_builders.isdisjoint([n, *n.body])}
    for harness in builders.harnesses(entries, tops, holders) if holders else ():
        harness.enter(module.ir, partial(_train, harness.instance, "forward"))
    entries.journal.losses_in_entries = entries.journal.logic.losses
    return entries.journal


def _enter_uncalled(entries: Entries, waiting: Waiting) -> None:
    """Callers go before what they may call, wherever they stand in the file."""
    mentions = {node: nodes.names_in(*node.body) for node in waiting if node not in entries.visited}
    while mentions:
        callers = Counter(name for node in mentions for name in mentions[node] - {node.name})
        for node in [node for node in mentions if not callers[node.name]] or list(mentions):
            del mentions[node]
            waiting[node]()
        mentions = {node: found for node, found in mentions.items() if node not in entries.visited}


def _enter_function(entries: Entries, node: nodes.Function) -> None:
    with entries.fresh(node) as m:
        if type(function := definitions.define(m, [], node)) is Function:
            m.is_speculative, m.budget.only_builds = True, signatures.returns_module(m, node)
            call = signatures.call_of(m, function, skip=0)
            if losses.is_loss(result := m.call(function, call)):
                objectives.assume_backward(m, call, result)


def _enter_class(entries: Entries, around: list[nodes.Node], node: nodes.Class) -> Waiting:
    """Run a class's constructor and training methods. Gives the entries for its others."""
    methods = [method for method in node.body if type(method) is nodes.Function]
    if not methods:
        return {}
    with entries.fresh(node) as m:
        cls = definitions.define(m, around, node)
        instance = _construct(m, cls) if type(cls) is Class else None
    if instance is None:
        return {}
    harness = Harness(entries, m, instance)
    written = {method.name: method for method in methods}
    for name in sorted(names.TRAINED_METHODS & {"forward", *written}) if instance.network else ():
        is_fitted = name == "training_step" and lightning.is_fitted(m, instance)
        work = partial(lightning.fit, instance) if is_fitted else partial(_train, instance, name)
        harness.enter(written.get(name, node), work, is_forward=name == "forward")
    for name in trainer.STEPS if trainer.is_subclass(m, instance) else ():
        if name in written:
            harness.enter(written[name], partial(trainer.train, instance, name))
    for inherited in _mixed_in(m, instance) if instance.network else ():
        if inherited.node not in m.visited:
            harness.enter(node, partial(_call_method, instance, inherited))
    own = (Function(method, cls.scope, cls) for method in methods if type(cls) is Class)
    return {f.node: partial(harness.enter, f.node, partial(_call_method, instance, f)) for f in own}


def _mixed_in(m: Machine, instance: Instance) -> Iterator[Function]:
    """Inherited methods that use layers which their own class has no constructor to make."""
    layers = {name for name, value in instance.attributes.items() if networks.is_module(value)}
    assert instance.cls
    for base in instance.cls.project_mro[1:]:
        home = base.scope.module
        is_read = m.is_project_module(home) and not libraries.unread_module(home.source.path)
        for node in base.node.body if is_read and not classes.find(m, base, "__init__") else ():
            if type(node) is nodes.Function and not layers.isdisjoint(classes.mentions(node)):
                method = classes.find(m, instance.cls, node.name)
                if type(method) is Function and method.node is node:
                    yield method


def _construct(m: Machine, cls: Class) -> Instance | None:
    if "torch.autograd.Function" in classes.library_bases(m, cls):
        if type(forward := classes.find(m, cls, "forward")) is Function:
            takes_context = classes.find(m, cls, "setup_context") is None
            functions.apply(m, cls, signatures.call_of(m, forward, skip=int(takes_context)))
        return None
    call = Call(m.here(cls.node), [], {}, [Unknown()], more_keywords=True)
    if type(constructor := classes.find(m, cls, "__init__")) is Function:
        call = signatures.call_of(m, constructor, skip=1)
        call.place = m.here(cls.node)
        for given in call.values():
            if type(given) is Unknown and not given.kind:
                configurations.give_defaults(m, cls, constructor, given)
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


def _train(instance: Instance, name: str, m: Machine) -> None:
    if type(method := instance.cls and classes.find(m, instance.cls, name)) is Function:
        call = signatures.call_of(m, method, skip=1)
        is_activation = objectives.let_input_need_grad(m, call)
        result = m.call_method(instance, name, call)
        objectives.assume_backward(m, call, result)
        if objectives.is_fed_activations(m, call, result):
            m.logic.confirm(is_activation)


def _call_method(instance: Instance, method: Function, m: Machine) -> None:
    cls, m.is_speculative = instance.cls, True
    decorators = classes.decorators(m, method)
    receiver: Value | None = cls if "classmethod" in decorators else instance
    receiver = None if "staticmethod" in decorators else receiver
    call = signatures.call_of(m, method, skip=int(receiver is not None))
    arguments = [receiver, *call.positional] if receiver else call.positional
    result = calls.run(m, method, call.passing(arguments), receiver)
    is_training = instance.network and m.possible(networks.training_mode(m, instance))
    if is_training or losses.is_loss(result):
        objectives.assume_backward(m, call, result, presumed=method)
