"""Objects that a configuration names: dotted paths, Hydra's `_target_` and registries' `type`."""

import os

from torchlint.analysis.interpret import classes, scopes
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import MOST_OPTIONS, Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    ABSENT,
    NONE,
    Class,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Namespace,
    Partial,
    Sequence,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import choices, config_files, containers, networks, options
from torchlint.analysis.semantics.conditions import changeable, constant
from torchlint.analysis.semantics.registry import MODELS, Model, first_argument, models
from torchlint.analysis.semantics.spelling import spelling
from torchlint.ir import nodes
from torchlint.knowledge import configs
from torchlint.project.configs import hydra

# Importing it fills MODELS.
_MODEL_SOURCES = (options,)
_DEEPEST_SCHEMA = 4
_HYDRA_KEYS = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")


def configure(m: Machine, function: Function, call: Call) -> Call:
    """The call of a function under `@hydra.main`, with the configuration that Hydra passes."""
    written = function.node.decorators[0]
    if call.values() or type(written) is not nodes.Call or "main" not in nodes.names_in(written):
        return call
    module = function.scope.module
    if module is not m.frame.scope.module or m.evaluate(written.function) is not m.external(
        "hydra.main"
    ):
        return call
    given = {
        argument.keyword or position: m.evaluate(argument.value)
        for position, argument in enumerate(written.arguments)
    }
    folder = spelling(m, given.get("config_path") or given.get(0) or Const("."))
    name = given.get("config_name") or given.get(1)
    if "*" in folder.pattern or (name and type(name) is not Const):
        return call
    primary, finder = constant(m, name), config_files.finder(m)
    found = hydra.applications(finder, finder.folder(folder.pattern), str(primary or ""))
    return call.passing([config_files.value_of(m, finder, found, call) or Unknown()])


@models("omegaconf.OmegaConf.structured")
def _structured(m: Machine, call: Call) -> Value:
    """A dataclass's constant defaults, and those of the dataclasses in it."""

    def section(schema: Value, depth: int) -> Value | None:
        cls = schema.cls if type(schema) is Instance else schema
        if type(cls) is not Class or depth == _DEEPEST_SCHEMA:
            return None
        slots: dict[object, Value] = {}
        for base in reversed([each for each in classes.mro(m, cls) if type(each) is Class]):
            for node in base.node.body:
                match node:
                    case nodes.Assign(
                        targets=[nodes.Name(name=name)], annotation=nodes.Node() as kind
                    ):
                        with scopes.in_frame(m, Frame(base.scope, in_project=False), TRUE):
                            inner = section(m.evaluate(kind), depth + 1)
                        is_instance = type(schema) is Instance
                        default = m.attribute(schema if is_instance else base, name, node)
                        is_constant = type(default) is Const
                        slots[name] = changeable(default) if is_constant else inner or Unknown()
        return Mapping(slots, m.path, m.tick(), exact=False, is_configuration=True)

    return section(first_argument(call), 0) or Unknown()


def computed(m: Machine, owner: Value, name: Value, node: nodes.Node) -> Value | None:
    """`getattr(owner, name)` for a name that is not known in full."""
    found = None
    if type(owner) is Instance and spelling(m, name).pattern != "*":
        networks.expose(m, owner)
        layers = {key: m.narrow(value) for key, value in owner.attributes.items()}
        found = choices.among(m, name, {k: v for k, v in layers.items() if networks.is_module(v)})
    elif type(owner) is Namespace and len(offered := _offered(owner)) > MOST_OPTIONS:
        choices.note_too_many(m)
    elif type(owner) is Namespace and set(getattr(name, "presets", None) or ()) <= set(offered):
        found = choices.among(m, name, {key: m.attribute(owner, key, node) for key in offered})
    if found or not isinstance(owner, Namespace | External):
        return found
    return choices.by_presets(m, name, lambda key: m.attribute(owner, str(key.value), node))


@models("globals")
def _globals(m: Machine, call: Call) -> Value:
    module = Namespace(scopes.module_scope(m, m.frame.scope.module))
    return m.attribute(module, "__dict__", call.place.node)


@models("eval")
def _eval(m: Machine, call: Call) -> Value:
    """A dotted name that is looked up, as in `eval("models." + options.name)`."""

    def look_up(text: Value) -> Value:
        first, *others = (_dotted(m, text) or "").split(".")
        if not first or (m.frame.function and first in m.frame.scope.variables):
            return Unknown()
        found = scopes.member(m, scopes.module_scope(m, m.frame.scope.module), first) or Unknown()
        for name in others:
            found = m.attribute(found, name, call.place.node)
        return found if choices.is_code(found) else Unknown()

    given = first_argument(call)
    return choices.by_presets(m, given, look_up) or m.spread(given, look_up)


def _offered(module: Namespace) -> list[str]:
    """A module's classes that none of its others uses, or what a package re-exports."""
    body = module.scope.module.ir.body
    if not (classes := [node for node in body if type(node) is nodes.Class]):
        is_package = os.path.basename(module.scope.module.source.path) == "__init__.py"
        return [n.name for n in body if is_package and type(n) is nodes.Import and n.member]
    if len(classes) > 4 * MOST_OPTIONS:
        return [node.name for node in classes]  # too many in any case
    used = {name for node in classes for name in nodes.names_in(node) - {node.name}}
    return [node.name for node in classes if node.name not in used]


def _module(m: Machine, name: str) -> Value | None:
    is_own = name.partition(".")[0] != "torch"
    # The path is the script's, whichever file does the import.
    found = m.project.import_module(m.module, name) if is_own else None
    return Namespace(scopes.module_scope(m, found)) if found else None


def _dotted(m: Machine, value: Value) -> str | None:
    name = spelling(m, value).pattern
    return name if all(part.isidentifier() for part in name.split(".")) else None


@models("importlib.import_module")
def _import_module(m: Machine, call: Call) -> Value:
    def load(given: Value) -> Value:
        written = spelling(m, given).pattern
        if not (name := _dotted(m, Const(written.lstrip(".")))):
            return Unknown()
        if not written.startswith("."):
            return _module(m, name) or (m.external(name) if _is_torch(name) else Unknown())
        package = _dotted(m, call.get(1, "package") or NONE)
        return (package and _module(m, f"{package}.{name}")) or Unknown()

    return m.spread(call.get(0, "name") or NONE, load)


def _is_torch(name: str) -> bool:
    return name.partition(".")[0] in ("torch", "torchvision")


@models(*(f"hydra.utils.get_{kind}" for kind in ("class", "method", "object")), "pydoc.locate")
def _locate(m: Machine, call: Call) -> Value:
    def find(given: Value) -> Value:
        if not (name := _dotted(m, given)):
            return Unknown()
        parts = name.split(".")
        for count in range(len(parts) - 1, 0, -1):
            if found := _module(m, ".".join(parts[:count])):
                for part in parts[count:]:
                    found = m.attribute(found, part, call.place.node)
                return found
        return m.external(name)

    return m.spread(call.get(0, "path") or NONE, find)


@models("hydra.utils.instantiate", "hydra.utils.call")
def _instantiate(m: Machine, call: Call) -> Value:
    def make(section: Value, given: Call) -> Value:
        if type(section) is Sequence:
            items = [(guard, nested(item)) for guard, item in section.items]
            return Sequence(section.kind, items, section.exact, m.tick())
        if type(section) is not Mapping:
            return section
        return m.spread(section.slots.get("_target_", ABSENT), lambda t: target(section, t, given))

    def nested(section: Value) -> Value:
        return m.spread(section, lambda option: make(option, call.of()))

    def target(section: Mapping, name: Value, given: Call) -> Value:
        m.spend(1)
        if m.budget.is_spent or section in running:
            return Unknown(doubtful=True, is_lost=True)
        keywords = _keywords(m, section) | given.keywords
        _, is_partial, is_recursive, _, first = (keywords.pop(key, None) for key in _HYDRA_KEYS)
        if constant(m, is_recursive) is not False:
            running.add(section)
            keywords = {key: nested(value) for key, value in keywords.items()}
            running.remove(section)
        if name is ABSENT:
            slots: dict[object, Value] = {**keywords}  # type: ignore[dict-item]
            return Mapping(slots, m.path, m.tick(), exact=False, is_configuration=True)
        positional = given.positional or containers.exact_values(m, nested(first or NONE)) or []
        callee, passed = _locate(m, call.of(name)), given.passing(positional, keywords)
        return Partial(callee, passed) if constant(m, is_partial) else m.call(callee, passed)

    def start(section: Value) -> Value:
        if isinstance(section, Mapping | Sequence) or section is NONE:
            return make(section, call.passing(call.positional[1:]))
        return config_files.unseen(m, "hydra.utils.instantiate", call)

    running: set[Mapping] = set()
    return m.spread(first_argument(call), start)


def _keywords(m: Machine, section: Mapping) -> dict[str, Value]:
    return {
        key: containers.value_at(m, section, Const(key))
        for key, slot in section.slots.items()
        if type(key) is str
        and any(part is not ABSENT and m.possible(guard) for guard, part in options_of(slot))
    }


def _registry(name: str) -> Model:
    def make(m: Machine, call: Call) -> Value:
        registry, table = Unknown(origin=name, call=call), Mapping({}, TRUE, 0, exact=False)
        table.is_registry, registry.members["_module_dict"] = True, table
        for method in ("get", "build", "register", "register_module"):
            registry.members[method] = Partial(m.external(f"Registry.{method}"), call.of(table))
        return registry

    return make


@models("Registry.register", "Registry.register_module")
def _register(m: Machine, call: Call) -> Value:
    table, *given = call.positional
    subject = next((v for v in [*given, *call.keywords.values()] if choices.is_code(v)), None)
    if subject is None:
        return Partial(m.external("Registry.register"), call)
    name = call.keywords.get("name") or next((v for v in given if type(v) is Const), None)
    if type(table) is Mapping:
        key = name or m.attribute(subject, "__name__", call.place.node)
        containers.set_value(m, table, key, subject)
    return subject


@models("Registry.get")
def _get(m: Machine, call: Call) -> Value:
    table = first_argument(call)
    if type(table) is not Mapping:
        return Unknown()
    return m.spread(call.get(1) or Unknown(), lambda key: containers.value_at(m, table, key))


@models("Registry.build")
def _build(m: Machine, call: Call) -> Value:
    def make(section: Value, kind: Value) -> Value:
        assert type(section) is Mapping
        defaults = call.get(2, "default_args")
        keywords = _keywords(m, defaults) if type(defaults) is Mapping else {}
        keywords |= _keywords(m, section)
        keywords.pop("type", None)
        callee = kind if choices.is_code(kind) else _get(m, call.of(call.positional[0], kind))
        return m.call(callee, Call(call.place, [], keywords))

    def start(section: Value) -> Value:
        if type(section) is not Mapping or "type" not in section.slots:
            return config_files.unseen(m, "Registry.build", call)
        return m.spread(section.slots["type"], lambda kind: make(section, kind))

    return m.spread(call.get(1, "cfg") or Unknown(), start)


@models(*configs.BUILDERS)
def _build_from_cfg(m: Machine, call: Call) -> Value:
    given = [call.get(0, "cfg") or Unknown(), call.get(2, "default_args") or NONE]
    return m.call_method(call.get(1, "registry") or Unknown(), "build", call.of(*given))


MODELS.update({name: _registry(name) for name in configs.REGISTRIES})
