"""Where a project saves objects that `torch.load(..., weights_only=True)` refuses."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.analysis.query.references import Path, References
from torchlint.ir import nodes
from torchlint.ir.nodes import Node
from torchlint.project.modules import LoadedModule, Project

_SAVE = "torch.save"
_REFUSED = (
    *("argparse.Namespace", "types.SimpleNamespace", "pathlib.", "numpy."),
    *("omegaconf.", "easydict.", "yacs.", "ml_collections."),
)
_PARSERS = {"parse_args", "parse_known_args"}
_MOST_STEPS = 6


class SavedObject(NamedTuple):
    module: LoadedModule
    node: Node  # the part of what is saved that makes the object
    file: object  # the constant that names the file, if one does


def saved_objects(module: LoadedModule, project: Project) -> list[SavedObject]:
    """The first such object of each `torch.save`, with those of `module` in front."""
    paths = project.around(module.source).files_using(_SAVE, kinds=("call",))
    others = (project.module_at(path) for path in paths if path != module.source.path)
    found = []
    for saver in filter(None, (module, *others)):
        references = References(saver)
        for reference, call in references.calls(_SAVE):
            if saved := argument(call, 0, "obj"):
                if node := next(_objects(references, saved, reference.path, _MOST_STEPS), None):
                    file = argument(call, 1, "f")
                    found.append(
                        SavedObject(saver, node, file_name(references, file, reference.path))
                    )
    return found


def argument(call: nodes.Call, position: int, keyword: str) -> Node | None:
    positional = [given for given in call.arguments if not given.keyword]
    given = positional[position] if position < len(positional) else call.keyword(keyword)
    return given.value if given else None


def file_name(references: References, node: Node | None, path: Path) -> object:
    """None unless it is a literal, or a variable that is only given one."""
    if type(node) is nodes.Name and len(bindings := references.bindings(node.name, path)) == 1:
        node = bindings[0].value if type(bindings[0]) is nodes.Assign else None
    return node.value if type(node) is nodes.Literal else None


def _objects(references: References, node: Node, path: Path, steps: int) -> Iterator[Node]:
    if type(node) is nodes.Call and _makes_object(references, node.function, path):
        yield node
    elif steps:
        for part, where in _sources(references, node, path):
            yield from _objects(references, part, where, steps - 1)


def _makes_object(references: References, function: Node, path: Path) -> bool:
    if type(function) is nodes.Name:
        if any(type(found) is nodes.Class for found in references.bindings(function.name, path)):
            return True
    name = references.name_of(function, path) or ""
    is_layer = name.startswith("torch.nn.") and name.rpartition(".")[2].istitle()
    is_parser = type(function) is nodes.Attribute and function.name in _PARSERS
    return name.startswith(_REFUSED) or is_parser or (is_layer and not name.endswith("Parameter"))


def _sources(references: References, node: Node, path: Path) -> Iterator[tuple[Node, Path]]:
    """The expressions whose values this one holds or has, each with a path into its scope."""
    if type(node) is nodes.DictDisplay:
        yield from ((value, path) for value in node.values)
    elif type(node) is nodes.Display:
        yield from ((item, path) for item in node.items)
    elif type(node) is nodes.Call and type(function := node.function) is nodes.Name:
        if function.name == "dict":
            yield from ((given.value, path) for given in node.arguments if given.keyword)
        for callee in references.bindings(function.name, path):
            if type(callee) is nodes.Function and callee.name == function.name:
                for result in nodes.walk(*callee.body):
                    if type(result) is nodes.Return and result.value:
                        yield result.value, (path[0], callee, callee.body[0])
    elif type(node) is nodes.Name:
        bindings = references.bindings(node.name, path)
        # A variable that is assigned again may no longer hold the object.
        for binding in bindings if len(bindings) == 1 else ():
            if type(binding) is nodes.Assign and binding.value:
                if all(type(target) is nodes.Name for target in binding.targets):
                    yield binding.value, path
            elif type(binding) is nodes.Parameter:
                yield from _passed_to(binding, path)


def _passed_to(parameter: nodes.Parameter, path: Path) -> Iterator[tuple[Node, Path]]:
    """What the file's top level and its functions pass for a parameter of one of those."""
    module, function = path[:2]
    if type(function) is not nodes.Function or parameter not in function.parameters:
        return
    position = function.parameters.index(parameter)
    for statement in nodes.children(module):
        inside = statement.body[:1] if type(statement) is nodes.Function else []
        for call in nodes.walk(statement) if type(statement) is not nodes.Class else ():
            if type(call) is nodes.Call and type(call.function) is nodes.Name:
                if call.function.name == function.name:
                    if given := argument(call, position, parameter.name):
                        yield given, (module, statement, *inside)
