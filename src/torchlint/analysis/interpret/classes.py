"""Classes: their method resolution order, their members and `isinstance`."""

from torchlint.analysis.interpret import libraries, scopes
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Choice,
    Class,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics.autograd import known_tensor
from torchlint.analysis.semantics.conditions import ask, over_options, settled
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.knowledge import names, operators
from torchlint.knowledge.placement import DEVICE_METHODS

_CALLABLES: dict[type[Value], str] = {
    Class: "builtins.type",
    Function: "types.FunctionType",
    Partial: "functools.partial",
}
_NEVER_NUMBERS = ("collections.", "builtins.tuple", "builtins.list", "builtins.str")
_NEVER_LITERALS = ("torch.", "numpy.", "functools.", "pathlib.", "types.FunctionType")
_NEVER_MOVED = ("numpy.", "builtins.list", "builtins.str")
_TENSOR_SUBCLASSES = frozenset(
    f"torch.nn.{name}" for name in ("Parameter", "UninitializedParameter", "UninitializedBuffer")
)


def mro(m: Machine, cls: Class) -> list[Value]:
    """The class and its bases in the order of look-up. Each base comes after all its subclasses."""
    if cls.mro is None:
        order: list[Value] = [cls]
        cls.mro = order
        assert cls.scope.parent
        frame = Frame(cls.scope.parent, in_project=False, depth=m.frame.depth)
        with scopes.in_frame(m, frame, cls.scope.born):
            written = [
                base.value if type(base) is nodes.Subscript else base for base in cls.node.bases
            ]
            bases = [m.evaluate(base) for base in written]
        # An installed class keeps its name as well, by which libraries are known.
        for position, base in reversed(list(enumerate(bases))):
            if type(base) is External and (installed := libraries.base_class(m, base.name)):
                bases.insert(position, installed)
        for base in bases:
            order += [
                ancestor
                for ancestor in (mro(m, base) if type(base) is Class else [base])
                if ancestor is not cls
            ]
        cls.mro = list(dict.fromkeys(reversed(order)))[::-1]
    return cls.mro


def library_bases(m: Machine, cls: Class) -> list[str]:
    return [base.name for base in mro(m, cls) if type(base) is External]


def has_hidden_base(m: Machine, cls: Class) -> bool:
    mro(m, cls)
    return cls.has_hidden_base


def is_module_class(m: Machine, cls: Class) -> bool:
    if cls.is_module is None:
        bases = library_bases(m, cls)
        cls.is_module = (
            any(
                base.startswith(("torch.nn.", "torch.jit.ScriptModule"))
                or names.LIBRARY_MODEL.fullmatch(base)
                for base in bases
            )
            and "torch.nn.Parameter" not in bases
        )
        if not cls.is_module and has_hidden_base(m, cls):
            forward = find(m, cls, "forward")
            cls.is_module = type(forward) is Function and not decorators(m, forward) & {
                "staticmethod"
            }
    return cls.is_module


def find(m: Machine, cls: Class, name: str, after: Class | None = None) -> Value | None:
    """A member that the project's own classes define, unless one of torch's layers comes first."""
    order = mro(m, cls)
    for base in order[order.index(after) + 1 :] if after in order else order:
        if type(base) is Class and (found := scopes.member(m, base.scope, name)):
            if type(found) is Function and found.scope is base.scope:
                found.owner = base
            return found
        if (
            type(base) is External
            and name in ("__init__", "forward")
            and operators.layer(base.name)
        ):
            break
    return None


def setter(m: Machine, cls: Class, name: str) -> Function | None:
    """The method that an assignment to a property calls."""
    for base in mro(m, cls):
        if type(base) is Class and (statements := (base.scope.definitions or {}).get(name)):
            for node in statements[1:]:
                if type(node) is nodes.Function and "setter" in nodes.names_in(*node.decorators):
                    return Function(node, base.scope, base)
            break
    return None


def decorators(m: Machine, function: Function) -> frozenset[str]:
    """The last names of a function's decorators.

    One that may turn grad off counts as `no_grad`, and one that wraps functools' cache as `cache`.
    """
    if function.decorators is None:
        function.decorators = frozenset(
            _decorator(m, function, node) for node in function.node.decorators
        )
    return function.decorators


def _decorator(m: Machine, function: Function, node: nodes.Node) -> str:
    if type(node) is nodes.Call:
        if any(
            type(given.value) is nodes.Literal and given.value.value is False
            for given in node.arguments
        ):
            if nodes.last_name(node.function) in names.GRAD_MODES:
                return "no_grad" if nodes.last_name(node.function) == "set_grad_enabled" else ""
        node = node.function
    name = nodes.last_name(node)
    if name in ("staticmethod", "classmethod", "property", "cached_property", "setter"):
        return name
    with scopes.in_frame(m, Frame(function.scope, False, depth=m.frame.depth), function.scope.born):
        value = m.evaluate(node)
    if any(
        type(option) is External and option.name.rpartition(".")[2] in names.GRAD_MODES
        for _, option in options_of(value)
    ):
        return "no_grad"
    if type(value) is External:
        name = value.name.rpartition(".")[2]
    elif type(value) is Function and names.GRAD_MODES & (used := mentions(value.node)):
        return "no_grad"
    elif type(value) is Function and names.CACHES & used and _uses_cache(m, value):
        return "cache"
    return name


@memoized(512)  # the same few decorators and bases serve most classes
def mentions(function: nodes.Function) -> set[str]:
    return nodes.names_in(function)


def _uses_cache(m: Machine, function: Function) -> bool:
    with scopes.in_frame(m, Frame(function.scope, False, depth=m.frame.depth), TRUE):
        return any(
            type(value := m.evaluate(node)) is External and value.name.startswith("functools.")
            for node in nodes.walk(function.node)
            if nodes.last_name(node) in names.CACHES
        )


def is_instance(m: Machine, value: Value, kinds: Value) -> Guard:
    if type(value) is Choice:
        return over_options(m, value, lambda option: is_instance(m, option, kinds))
    if type(kinds) is Sequence:
        return m.logic.any_of(is_instance(m, value, kind) for _, kind in kinds.items)
    answer = _answer(m, value, kinds)
    if answer is not None:
        return TRUE if answer else FALSE
    usual = settled(m, value)
    default = _answer(m, usual, kinds) if usual is not value else None
    holds = ask(m, value, ("isinstance", kinds), default)
    if type(kinds) is External and kinds.name in _TENSOR_SUBCLASSES:
        return m.logic.both(holds, is_instance(m, value, m.external("torch.Tensor")))
    return holds


def _answer(m: Machine, value: Value, kind: Value) -> bool | None:
    name = kind.name if type(kind) is External else ""
    if not name and type(kind) is not Class:
        return None
    if type(value) is Instance:
        order = mro(m, value.cls) if value.cls else []
        facts = operators.layer(value.layer)
        if kind in order or name in (value.layer or None, *(facts.bases if facts else ())):
            return True
        if name == "torch.nn.Module":
            return value.network is not None
        is_hidden = value.cls is not None and has_hidden_base(m, value.cls)
        return (
            None
            if name and (is_hidden or name.startswith(("torch.nn.modules", "collections.")))
            else False
        )
    if tensor := known_tensor(value):
        is_whole_leaf = tensor.history.is_leaf and not tensor.is_view
        if name == "torch.nn.Parameter" and tensor.storage.role == "parameter" and is_whole_leaf:
            return True
        if name in _TENSOR_SUBCLASSES:
            return None
        return name in ("torch.Tensor", "torch.autograd.Variable")
    if type(value) is Const:
        own = f"builtins.{type(value.value).__name__}"
        is_plain = not name or name.startswith(("builtins.", *_NEVER_LITERALS))
        is_plain = is_plain or (name.startswith("collections.") and type(value.value) is not str)
        return name == own or (name, own) == ("builtins.int", "builtins.bool") if is_plain else None
    if isinstance(value, Sequence | Mapping):
        if not name or name.startswith("torch.") or name.startswith("builtins."):
            return name == f"builtins.{value.kind if isinstance(value, Sequence) else 'dict'}"
        return (
            name.endswith("Iterable")
            or name.endswith("Sequence" if type(value) is Sequence else "Mapping")
            or None
        )
    if type(value) is Unknown:
        if value.kind == "number" and name.startswith(_NEVER_NUMBERS):
            return False
        is_moved = value.tensor and value.tensor.storage.made_by in ("to", *DEVICE_METHODS)
        if is_moved and name.startswith(_NEVER_MOVED):
            return False
        return (
            False
            if value.kind and name.startswith("torch.") and value.kind in ("number", "text")
            else None
        )
    if (exact := _type_of_callable(value)) and not name.endswith(".Callable"):
        return name == exact
    return False if type(value) is Tensor or name == "builtins.str" else None


def _type_of_callable(value: Value) -> str:
    """Layer factories ask whether they were given a class, a function or a partial."""
    if type(value) is External:
        return "builtins.type" if operators.layer(value.name) else ""
    return _CALLABLES.get(type(value), "")
