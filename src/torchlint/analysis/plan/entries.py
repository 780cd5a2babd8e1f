"""Run a file from each place where a program could enter it.

The top level runs as a script. Each class is constructed, and a module's forward is assumed to be
followed by a backward. Then each function and method that has not run yet does. What these
leave open is put to the builders in the file, and to the callers in other files.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

from torchlint.analysis.interpret import calls, classes, instances
from torchlint.analysis.model.events import Definition, Journal, Write
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Class, Const, Function, Instance, Unknown, Value
from torchlint.analysis.plan import (
    builders,
    callers,
    configurations,
    deferral,
    definitions,
    objectives,
    signatures,
    uses,
)
from torchlint.analysis.plan.frameworks import lightning, trainer
from torchlint.analysis.plan.isolation import Entries, Specimen
from torchlint.analysis.semantics import autograd, functions, networks
from torchlint.analysis.semantics.conditions import changeable
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.project.modules import LoadedModule, Project

Waiting = dict[nodes.Function, Callable[[], None]]


def analyse(module: LoadedModule, project: Project) -> Journal:
    entries = Entries(module, project)
    _enter_file(entries, definitions.at_top(module.ir), with_script=True)
    if entries.open_to_builders or entries.open_to_callers or entries.open_to_wrappers:
        _settle_open_questions(entries)
    entries.journal.losses_in_entries = entries.journal.logic.losses
    return entries.journal


def _enter_file(entries: Entries, chosen: list[uses.Definition], with_script: bool) -> None:
    if with_script:
        deferral.enter(entries, entries.home.ir, lambda m: m.execute(definitions.script(m)))
    waiting: Waiting = {}
    for top in chosen:
        if type(top) is nodes.Function:
            waiting[top] = partial(deferral.enter, entries, top, partial(_call_function, top))
        for *around, node in [(top,), *definitions.within(top, top)]:
            if type(node) is nodes.Class:
                waiting |= _enter_class(entries, around, node)
    _enter_uncalled(entries, waiting)


def _settle_open_questions(entries: Entries) -> None:
    """Run the open code again as the file's builders make it, and as other files use it."""
    module, top = entries.module, definitions.at_top(entries.module.ir)

    def holders(open_nodes: set[nodes.Node]) -> set[str]:
        return {node.name for node in top if open_nodes.intersection([node, *node.body])}

    own = uses.Uses(top)
    for specimen in builders.specimens(entries, own, holders(entries.open_to_builders)):
        specimen.enter(module.ir, partial(_train, specimen.instance, "forward"))
    for_callers = own.ways_to(holders(entries.open_to_callers), module.ir)
    for_wrappers = own.ways_to(holders(entries.open_to_wrappers), module.ir)
    for_callers |= callers.used_beside_wrappers(module, entries.project, for_wrappers - for_callers)
    for caller, chosen, with_script in callers.users(module, entries.project, for_callers):
        entries.home = caller
        _enter_file(entries, chosen, with_script)


def _enter_uncalled(entries: Entries, waiting: Waiting) -> None:
    """Callers go before what they may call, wherever they stand in the file."""
    mentions = {node: nodes.names_in(*node.body) for node in waiting if node not in entries.visited}
    while mentions:
        callers = Counter(name for node in mentions for name in mentions[node] - {node.name})
        for node in [node for node in mentions if not callers[node.name]] or list(mentions):
            del mentions[node]
            waiting[node]()
        mentions = {node: found for node, found in mentions.items() if node not in entries.visited}


def _call_function(node: nodes.Function, m: Machine) -> None:
    if type(function := definitions.define(m, [], node)) is Function:
        m.is_speculative = True
        call = signatures.call_of(m, function, skip=0)
        if objectives.is_loss(result := m.call(function, call)):
            objectives.assume_backward(m, call, result)


def _enter_class(entries: Entries, around: list[nodes.Node], node: nodes.Class) -> Waiting:
    """Gives the entries for its other methods."""
    methods = [method for method in node.body if type(method) is nodes.Function]
    if not methods:
        return {}
    with entries.fresh(node) as m:
        cls = definitions.define(m, around, node)
        instance = _construct(m, cls) if type(cls) is Class else None
    if instance is None:
        return {}
    specimen = Specimen(entries, m, instance)
    written = {method.name: method for method in methods}
    for name in sorted(names.TRAINED_METHODS & {"forward", *written}) if instance.network else ():
        is_fitted = name == "training_step" and lightning.is_fitted(m, instance)
        work = partial(lightning.fit, instance) if is_fitted else partial(_train, instance, name)
        specimen.enter(written.get(name, node), work)
    if m.frame.checked and trainer.hangs_on_set_up(m, instance, written):
        entries.open_to_callers.add(node)
    for name in trainer.STEPS if trainer.is_subclass(m, instance) else ():
        if name in written:
            specimen.enter(written[name], partial(trainer.train, instance, name))
    return {
        method: partial(specimen.enter, method, partial(_call_method, instance, method))
        for method in methods
    }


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
    if m.frame.checked:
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


def _call_method(instance: Instance, node: nodes.Function, m: Machine) -> None:
    cls, m.is_speculative = instance.cls, True
    assert cls
    method = Function(node, cls.scope, cls)
    decorators = classes.decorators(m, method)
    receiver: Value | None = cls if "classmethod" in decorators else instance
    receiver = None if "staticmethod" in decorators else receiver
    call = signatures.call_of(m, method, skip=int(receiver is not None))
    arguments = [receiver, *call.positional] if receiver else call.positional
    result = calls.run(m, method, call.passing(arguments), receiver)
    is_training = instance.network and m.possible(networks.training_mode(m, instance))
    if not (is_training or objectives.is_loss(result)):
        return
    writes = m.journal.since(call.place.time, Write)
    has_writes = any(save.time < w.time for w in writes for save in w.tensor.storage.saves)
    may_fail = has_writes and autograd.edges_to(m, autograd.tensors_in(m, result))
    if not (may_fail and callers.turn_grad_off(m.module, m.project, node.name)):
        objectives.assume_backward(m, call, result)
