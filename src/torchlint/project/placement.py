"""What a project shows about the devices and the dtypes that its models run in."""

from collections.abc import Callable, Iterator
from functools import cached_property

from torchlint.ir import nodes
from torchlint.knowledge import placement as facts
from torchlint.project.index.surroundings import Surroundings
from torchlint.project.modules import LoadedModule, Project

_HALVES = ("half", "float16", "bfloat16")
_DOUBLES = ("double", "float64")


class Habits:
    """Each answer may read other files, so ask once there is something to report."""

    def __init__(self, module: LoadedModule, project: Project, around: Surroundings) -> None:
        self._module, self._project, self._around = module, project, around

    @cached_property
    def moves_models(self) -> bool:
        return (
            _moves(self._module.ir)
            or bool(self._around.files_with_attribute("cuda", "call"))
            or bool(self._around.files_using(*facts.MOVERS, kinds=("call", "subclass")))
            or any(self._files(_moves, "to"))
        )

    @cached_property
    def sets_default_device(self) -> bool:
        return self._calls(facts.DEFAULT_DEVICE_SETTERS)

    @cached_property
    def builds_on_device(self) -> bool:
        """Whether some `with torch.device(...)` may be around a model's construction."""
        paths = self._around.files_using("torch.device", kinds=("call",))
        return any(_enters_device(module.ir) for module in map(self._load, paths) if module)

    @cached_property
    def sets_default_dtype(self) -> bool:
        return self._calls(facts.DEFAULT_DTYPE_SETTERS)

    @cached_property
    def casts_to_half(self) -> bool:
        """Whether a program that this file is part of casts a model to half precision."""
        paths = self._files(lambda ir: _casts_model(ir, _HALVES), *_HALVES)
        return any(map(self._around.runs_with, paths))

    @cached_property
    def casts_to_double(self) -> bool:
        return any(self._files(lambda ir: _casts_model(ir, _DOUBLES), *_DOUBLES))

    @cached_property
    def loads_with_dtype(self) -> bool:
        return any(self._files(_loads_with_dtype, "from_pretrained"))

    def _calls(self, names: tuple[str, ...]) -> bool:
        return bool(self._around.files_using(*names, kinds=("call",)))

    def _files(self, shows: Callable[[nodes.Module], bool], *attributes: str) -> Iterator[str]:
        """Those of the files that use one of these attributes which show something."""
        for name in attributes:
            for path in self._around.files_with_attribute(name, "call", "read"):
                if (module := self._load(path)) and shows(module.ir):
                    yield path

    def _load(self, path: str) -> LoadedModule | None:
        return self._module if path == self._around.path else self._project.module_at(path)


def _enters_device(ir: nodes.Module) -> bool:
    managers = [node.manager for node in nodes.walk(ir) if type(node) is nodes.With]
    return any(
        type(manager) is nodes.Call
        and _spelling(manager.function) == ("torch", "device")
        and all(getattr(given.value, "value", "") != "meta" for given in manager.arguments)
        for manager in managers
    )


def _method_calls(ir: nodes.Module) -> Iterator[tuple[nodes.Call, nodes.Attribute]]:
    for node in nodes.walk(ir):
        if type(node) is nodes.Call and type(node.function) is nodes.Attribute:
            yield node, node.function


def _moves(ir: nodes.Module) -> bool:
    for call, method in _method_calls(ir):
        given = [one.value for one in call.arguments if one.keyword in ("", "device")][:1]
        if method.name == "cuda" or (method.name == "to" and given and _may_be_gpu(ir, given[0])):
            return True
    return False


def _may_be_gpu(ir: nodes.Module, target: nodes.Node, follows_names: bool = True) -> bool:
    match target:
        case nodes.Literal(value=value):
            return value != "cpu"
        case nodes.Attribute(name=name):
            return name != "dtype" and f"torch.{name}" not in facts.DTYPES
        case nodes.Call(function=nodes.Attribute(name="device"), arguments=[only]):
            return _may_be_gpu(ir, only.value, follows_names)
        case nodes.Name() if follows_names:
            values = [
                node.value
                for node in nodes.walk(ir)
                if type(node) is nodes.Assign and _spelling(node.targets[0]) == _spelling(target)
            ]
            return not values or any(value and _may_be_gpu(ir, value, False) for value in values)
    return True


def _casts_model(ir: nodes.Module, dtypes: tuple[str, ...]) -> bool:
    """Only a module is cast in place, or has methods such as `eval` called on it."""
    calls = list(_method_calls(ir))
    modules = {_spelling(method.value) for _, method in calls if method.name in facts.MODULE_ONLY}
    modules |= {_spelling(node.function) for node in nodes.walk(ir) if type(node) is nodes.Call}
    modules.discard(())
    casts = {
        call
        for call, method in calls
        if method.name in dtypes
        or (method.name == "to" and not nodes.names_in(*call.arguments).isdisjoint(dtypes))
    }
    for statement in nodes.walk(ir):
        if isinstance(statement, nodes.Discard | nodes.Assign) and statement.value:
            if not casts.isdisjoint(_chain(statement.value)):
                if (
                    type(statement) is not nodes.Assign
                    or _spelling(statement.targets[0]) in modules
                ):
                    return True
    return False


def _chain(node: nodes.Node) -> Iterator[nodes.Node]:
    """The calls at the end of an expression that would give back a module."""
    while type(node) is nodes.Call and type(node.function) is nodes.Attribute:
        if node.function.name not in facts.MODULE_CHAIN:
            return
        yield node
        node = node.function.value


def _loads_with_dtype(ir: nodes.Module) -> bool:
    return any(
        argument.keyword in ("dtype", "torch_dtype")
        and getattr(argument.value, "name", "") not in ("float", "float32")
        for call, method in _method_calls(ir)
        if method.name == "from_pretrained"
        for argument in call.arguments
    )


def _spelling(node: nodes.Node) -> tuple[str, ...]:
    if type(node) is nodes.Attribute and (owner := _spelling(node.value)):
        return *owner, node.name
    return (node.name,) if type(node) is nodes.Name else ()
