"""Command-line options.

Users may give any value. A default only says which name to look up, and how the program is shipped.
"""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NO,
    NONE,
    YES,
    Builtin,
    Class,
    Const,
    Mapping,
    Partial,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import containers, networks
from torchlint.analysis.semantics.conditions import constant
from torchlint.analysis.semantics.registry import first_argument, models
from torchlint.ir import nodes
from torchlint.knowledge.distributed import RANK_VARIABLES

_PARSER = "argparse.ArgumentParser"
_METHODS = (
    *("add_argument", "add_argument_group", "add_mutually_exclusive_group"),
    *("set_defaults", "parse_args", "parse_known_args"),
)
_DEFAULT_OF_ACTION: dict[object, Value] = {"store_true": NO, "store_false": YES}


@models(_PARSER)
def _new_parser(m: Machine, call: Call) -> Value:
    return _parser(m, Mapping({}, m.path, m.tick()), call)


def _parser(m: Machine, options: Value, call: Call) -> Unknown:
    parser = Unknown(origin=_PARSER, call=call)
    for name in _METHODS:
        parser.members[name] = Partial(m.external(f"{_PARSER}.{name}"), call.of(options))
    return parser


@models(f"{_PARSER}.add_argument_group", f"{_PARSER}.add_mutually_exclusive_group")
def _group(m: Machine, call: Call) -> Value:
    return _parser(m, first_argument(call), call)


@models(f"{_PARSER}.add_argument")
def _add_argument(m: Machine, call: Call) -> Value:
    options = first_argument(call)
    flags = [str(constant(m, flag)) for flag in call.positional[1:]]
    if type(options) is Mapping and flags:
        flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
        name = constant(m, call.keywords.get("dest")) or flag.lstrip("-").replace("-", "_")
        choices = containers.exact_values(m, call.keywords.get("choices", NONE)) or []
        implied = _DEFAULT_OF_ACTION.get(constant(m, call.keywords.get("action")), NONE)
        option = options.slots[name] = _option(m, call.keywords.get("default", implied), *choices)
        if str(name).upper() in RANK_VARIABLES:
            option.shipped = None  # a launcher gives it
    return Unknown()


@models(f"{_PARSER}.set_defaults")
def _set_defaults(m: Machine, call: Call) -> Value:
    if type(options := first_argument(call)) is Mapping:
        for name, value in call.keywords.items():
            is_from_file = type(value) is Unknown and value.default
            options.slots[name] = value if is_from_file else _option(m, value)
    return NONE


@models(f"{_PARSER}.parse_args")
def _parse_args(m: Machine, call: Call) -> Value:
    options = first_argument(call)
    return _parsed(m, options.slots if type(options) is Mapping else {}, call)


@models(f"{_PARSER}.parse_known_args")
def _parse_known_args(m: Machine, call: Call) -> Value:
    return m.sequence("tuple", [_parse_args(m, call), Unknown()])


@models("omegaconf.OmegaConf.from_cli")
def _from_cli(m: Machine, call: Call) -> Value:
    return _parsed(m, {}, call)


@models("tyro.cli", "simple_parsing.parse", "draccus.parse", "pyrallis.parse")
def _parse_fields(m: Machine, call: Call) -> Value:
    """A parser that makes an option of each field of a dataclass."""
    cls, options = call.get(0, "config_class"), dict[object, Value]()
    for statement in cls.node.body if type(cls) is Class else ():
        match statement:
            case nodes.Assign(targets=[nodes.Name(name=name)], value=nodes.Literal(value=default)):
                options[name] = _option(m, Const(default))
    return _parsed(m, options, call)


def _option(m: Machine, default: Value, *choices: Value) -> Unknown:
    """An option whose default is None or empty, such as a path, is there to be given."""
    values = [constant(m, value) for value in (default, *choices)]
    texts = tuple(dict.fromkeys(value for value in values if type(value) is str))
    return Unknown(presets=texts, shipped=None if values[0] in (None, "") else Const(values[0]))


def _parsed(m: Machine, options: dict[object, Value], call: Call) -> Unknown:
    parsed = Unknown(origin=f"{_PARSER}.parse_args", call=call, presets=())
    for name, option in options.items():
        if type(option) is Unknown and option.presets is not None:
            declared, option = option, networks.part_of(m, parsed, str(name))
            option.presets, option.shipped = declared.presets, declared.shipped
        parsed.members[name] = option
    by_key = parsed.members["__dict__"] = networks.part_of(m, parsed, "__dict__")
    table = Mapping(parsed.members, m.path, m.tick(), exact=False)
    by_key.members = {("item", name): parsed.members[name] for name in options}
    by_key.members["get"] = by_key.members["pop"] = Builtin(table, "get")
    return parsed
