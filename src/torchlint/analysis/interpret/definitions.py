"""Which statement of a module or a class the interpreter runs to give a name its value."""

from weakref import WeakKeyDictionary

from torchlint.ir import nodes
from torchlint.project.imports import MOST_STAR_IMPORTS
from torchlint.project.modules import LoadedModule

Definitions = dict[str, list[nodes.Node]]
_module_definitions: WeakKeyDictionary[LoadedModule, Definitions] = WeakKeyDictionary()


def definitions_in(body: list[nodes.Node], found: Definitions | None = None) -> Definitions:
    """The statements of a module or a class that bind each name."""
    found = {} if found is None else found
    for statement in body:
        if isinstance(statement, nodes.Function | nodes.Class | nodes.Import):
            found.setdefault(statement.name, []).append(statement)
        elif type(statement) is nodes.Assign:
            for target in statement.targets if statement.value else ():
                for part in nodes.children(target) if type(target) is nodes.Display else [target]:
                    if type(part) is nodes.Name:
                        found.setdefault(part.name, []).append(statement)
        elif type(statement) is nodes.AugAssign and type(statement.target) is nodes.Name:
            found.setdefault(statement.target.name, []).append(statement)
        elif isinstance(statement, nodes.If | nodes.Try | nodes.With | nodes.Handler):
            definitions_in(nodes.children(statement), found)
    return found


def definitions_of(module: LoadedModule) -> Definitions:
    if module not in _module_definitions:
        _module_definitions[module] = definitions_in(module.ir.body)
    return _module_definitions[module]


def deciding(statements: list[nodes.Node]) -> nodes.Node | None:
    """The statement that gives a name its value, if one of those that bind it does."""
    if len(statements) == 1:
        return None if type(statements[0]) is nodes.AugAssign else statements[0]
    first = statements[0]
    if type(first) is nodes.Import:
        return first  # the others are fallbacks
    if all(isinstance(statement, nodes.Function | nodes.Class) for statement in statements):
        is_property = type(first) is nodes.Function and any(
            type(decorator) is nodes.Name and decorator.name == "property"
            for decorator in first.decorators
        )
        return first if is_property else statements[-1]
    return None


def star_imports(definitions: Definitions, name: str) -> list[nodes.Import]:
    """The star imports that may give a name, the last one first."""
    stars = [node for node in reversed(definitions.get("*", ())) if type(node) is nodes.Import]
    return [] if name.startswith("_") or len(stars) > MOST_STAR_IMPORTS else stars
