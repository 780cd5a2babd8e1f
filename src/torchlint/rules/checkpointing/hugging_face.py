"""How a file wires the gradient checkpointing of transformers' and diffusers' models."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Definition, Invocation, Journal, Load, Segment, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Class,
    Const,
    External,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.switches import switches
from torchlint.ir import nodes
from torchlint.knowledge import hugging_face, names
from torchlint.knowledge.hugging_face import FLAG, FUNCTION


def library_of(value: Value) -> str:
    """The library that made a model, or that a class of models extends, if one of the two did."""
    if type(value) is Class:
        origins = queries.library_bases(value)
    else:
        origins = [value.origin] if type(value) is Unknown else []
    return next(filter(names.HUGGING_FACE_MODEL.fullmatch, origins), "").partition(".")[0]


def methods(journal: Journal, name: str) -> Iterator[tuple[Class, nodes.Function]]:
    """The methods of this name that the entry's classes define."""
    for definition in journal.all(Definition):
        for method in definition.cls.node.body:
            if type(method) is nodes.Function and method.name == name:
                yield definition.cls, method


def missing_enablers(journal: Journal) -> Iterator[tuple[Place, str, str]]:
    """Each call of an enabler that its model lacks, its name, and the model's library if any."""
    wanted = hugging_face.ENABLER.values()
    for call in callees.calls(journal, *(f".{name}" for name in wanted)):
        model, name, place = callees.receiver(call), callees.name(call), call.place
        library = _maker(model)
        if library is None or hugging_face.ENABLER.get(library) == name or callees.function(call):
            continue
        code = place.function.node if place.function else place.module.ir
        is_probing = not nodes.names_in(code).isdisjoint(("hasattr", "AttributeError", "Exception"))
        is_sure = journal.logic.must_happen(place.guard, call.guard)
        if place.in_project and is_sure and not is_probing:
            yield place, name, library


def _maker(model: Value) -> str | None:
    """The library of a model, "" for a plain module, or None if it may have any method."""
    if type(model) is Unknown:
        is_custom = model.call is not None and "trust_remote_code" in model.call.keywords
        return None if is_custom else library_of(model) or None
    if type(model) is not Instance or not model.network or not model.cls:
        return None
    mro = model.cls.mro or []
    classes = [base for base in mro if type(base) is Class]
    bases = queries.library_bases(model.cls)
    is_open = any("__getattr__" in (base.scope.definitions or ()) for base in classes)
    if is_open or len(classes) + len(bases) < len(mro):
        return None
    others = [base for base in bases if not base.startswith("torch.nn.")]
    return (library_of(model.cls) or None) if len(others) == 1 else None if others else ""


def flags_set_by_hand(journal: Journal) -> Iterator[Store]:
    """The flag is turned on in a module that is out of sight, and nothing gives it the function."""
    stores = journal.all(Store)
    if any(store.name == FUNCTION for store in stores):
        return
    for store in stores:
        if store.name == FLAG and store.place.in_project and type(store.owner) is Unknown:
            values = queries.alternatives(store.value)
            is_off = all(type(value) is Const and not value.value for value in values)
            if not is_off and not _is_enabled(journal, store.owner):
                yield store


def _is_enabled(journal: Journal, module: Value) -> bool:
    """Whether an enabler is called on anything in the same model."""
    parents = set(queries.with_parents(module))
    return any(
        not parents.isdisjoint(queries.with_parents(switch.model))
        for switch in switches(journal)
        if not switch.is_trainer
    )


def is_blanket(journal: Journal, store: Store) -> bool:
    """Whether a flag is set on every module of a model of which nothing is known."""
    owner = store.owner
    return (
        type(owner) is Unknown
        and owner.name == "modules"
        and type(store.value) is Const
        and not any(type(parent) is Instance for parent in queries.with_parents(owner))
        and not journal.all(Segment)
    )


def functions_never_set(journal: Journal) -> Iterator[tuple[Load, Store]]:
    """Each read of the function by a module that lacks it, and what turned its flag on."""
    for load in journal.all(Load):
        if load.name != FUNCTION or not load.place.in_project or type(load.value) is not External:
            continue
        flag = load.owner.stores.get(FLAG)
        if (
            flag
            and flag.place.in_project
            and all(map(_is_true_by_default, queries.alternatives(flag.value)))
            and journal.logic.is_usual(flag.guard)
            and not _is_enabled(journal, load.owner)
        ):
            yield load, flag


def _is_true_by_default(value: Value) -> bool:
    usual = value.default if type(value) is Unknown else value
    return type(usual) is Const and usual.value is True


def flags_layers_that_need_the_function(journal: Journal, setter: nodes.Function) -> bool:
    """Whether an old-style setter picks layers that do not call torch's checkpoint themselves."""
    picked = [
        kind
        for call in journal.all(Invocation)
        if call.place.function and call.place.function.node is setter
        if type(call.callee) is External  # isinstance or hasattr
        for given in call.call.positional[1:]
        for kind in queries.contents(given)
    ]
    if any(type(kind) is External and kind.name.startswith(names.HUGGING_FACE) for kind in picked):
        return True
    if any(type(kind) is Const and kind.value == FLAG for kind in picked) and any(
        type(value) is Unknown and library_of(value)
        for store in journal.all(Store)
        if type(store.owner) is Instance
        for value in queries.alternatives(store.value)
    ):
        return True
    return any(
        segment.api == "library" and segment.place.in_project for segment in journal.all(Segment)
    )


def given_to_trainers(journal: Journal) -> Iterator[Class]:
    """The classes, with their bases, of the objects that a Trainer is made with."""
    for call in journal.all(Invocation):
        for value in call.call.values() if _is_trainer(call.callee) else ():
            for given in queries.alternatives(value):
                if type(given) is Instance and given.cls:
                    yield from (base for base in given.cls.mro or () if type(base) is Class)


def _is_trainer(callee: Value) -> bool:
    if type(callee) is Class:
        return any(map(hugging_face.is_trainer, queries.library_bases(callee)))
    return type(callee) is External and hugging_face.is_trainer(callee.name)
