"""The arguments that an entry is called with: what the signature says of each, and nothing more."""

from torchlint.analysis.interpret import calls, classes, scopes
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Class, Const, External, Function, Unknown, Value
from torchlint.analysis.semantics import autograd, loaders, modules, networks
from torchlint.analysis.semantics.conditions import changeable
from torchlint.ir import nodes

_KINDS = {"int": "number", "float": "number", "str": "text", "Size": "shape"}
_SEQUENCES = frozenset({"tuple", "list", "sequence"})


def call_of(m: Machine, function: Function, skip: int) -> Call:
    """`skip` is how many parameters, such as `self`, the caller supplies itself."""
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


def returns_module(m: Machine, function: nodes.Function) -> bool:
    """Whether a top-level function is declared to."""
    variable, *attributes = function.returns.split(".")
    kind = scopes.member(m, m.frame.scope, variable) if variable else None
    for name in attributes:
        kind = kind and m.attribute(kind, name, function)
    if type(kind) is Class:
        return classes.is_module_class(m, kind)
    return type(kind) is External and modules.is_layer(kind.name)


def _argument(m: Machine, function: Function, parameter: nodes.Parameter) -> Value:
    value: Value = Unknown()
    if parameter.default:
        default = calls.default_of(m, function, parameter.name, parameter.default)
        # A module's flag that is off by default often selects code that is only for inference.
        is_switch = (
            function.node.name != "__init__"
            and function.owner is not None
            and classes.is_module_class(m, function.owner)
            and type(default) is Const
            and type(default.value) is bool
        )
        value = changeable(default, is_switch)
    if type(value) is Unknown and not value.parent:
        value.name = value.name or parameter.name
        value.is_input = function.node.name != "__init__"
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
    elif len(words) == 1 and _names_torch(m, function, outer[0], "DataLoader"):
        loaders.declare(value, m.here(annotation))
    return value


def _tensor() -> Value:
    tensor = autograd.as_tensor(Unknown(is_input=True))
    tensor.storage.is_tensor = True
    return tensor


def _names_torch(
    m: Machine, function: Function, node: nodes.Name | nodes.Attribute, suffix: str
) -> bool:
    if not node.name.endswith(suffix):
        return False
    with scopes.in_frame(m, Frame(function.scope, in_project=False), TRUE):
        value = m.evaluate(node)
    return type(value) is External and value.name.startswith("torch.")
