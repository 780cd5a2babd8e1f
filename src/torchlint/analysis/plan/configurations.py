"""An argument that is declared to be a configuration has that class's defaults, unless changed."""

from collections.abc import Iterator

from torchlint.analysis.interpret import classes, scopes
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Class, Const, Function, Unknown
from torchlint.analysis.semantics.conditions import changeable
from torchlint.ir import nodes
from torchlint.knowledge import libraries


def give_defaults(m: Machine, owner: Class, constructor: Function, value: Unknown) -> None:
    """`value` is the constructor's argument of that name."""
    for scope, annotation in _declarations(m, owner, constructor, value.name):
        with scopes.in_frame(m, Frame(scope, in_project=False), TRUE):
            declared = m.evaluate(annotation)
        if type(declared) is Class and not classes.is_module_class(m, declared):
            for name, default in _defaults(m, declared):
                if name not in value.members and type(option := changeable(default)) is Unknown:
                    option.parent, option.name, value.members[name] = value, name, option
            return


def _declarations(
    m: Machine, owner: Class, constructor: Function, name: str
) -> Iterator[tuple[Scope, nodes.Node]]:
    """The annotations of a parameter: its own, then those of attributes of its name."""
    for parameter in constructor.node.parameters:
        if parameter.name == name and parameter.annotation:
            yield constructor.scope, parameter.annotation
    for base in classes.mro(m, owner):
        for statement in base.node.body if type(base) is Class else ():
            match statement:
                case nodes.Assign(targets=[nodes.Name(name=target)]) if type(base) is Class:
                    if target == name and statement.annotation:
                        yield base.scope, statement.annotation
                    elif target == libraries.DECLARED_BY.get(name) and statement.value:
                        yield base.scope, statement.value


def _defaults(m: Machine, cls: Class) -> Iterator[tuple[str, Const]]:
    """The defaults that choose code: flags, names and rates that are off. Not sizes."""
    for base in classes.mro(m, cls):
        if type(base) is not Class:
            continue
        for statement in base.node.body:
            pairs: list[tuple[str, nodes.Node | None]] = []
            match statement:
                case nodes.Assign(targets=[nodes.Name(name=name)], annotation=nodes.Node()):
                    pairs = [(name, statement.value)]
                case nodes.Function(name="__init__"):
                    pairs = [(given.name, given.default) for given in statement.parameters]
            for name, default in pairs:
                if type(default) is nodes.Literal and _chooses_code(default.value):
                    yield name, Const(default.value)


def _chooses_code(default: object) -> bool:
    return isinstance(default, bool | str) or (isinstance(default, float) and not default)
