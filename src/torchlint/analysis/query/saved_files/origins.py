"""Where a value comes from: back through variables, attributes, arguments and results."""

from collections.abc import Iterator
from functools import cache

from torchlint.analysis.query.saved_files.definitions import (
    Definitions,
    class_of_method,
    class_of_self,
)
from torchlint.analysis.query.saved_files.sites import Site
from torchlint.ir import nodes

MOST_SITES, MOST_CALLS = 200, 4


class Origins:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self.callers = cache(self._callers)
        self._known: dict[Site, list[Site]] = {}

    def of(self, site: Site) -> list[Site]:
        """The expressions that may make the value, and those at which its trail is lost."""
        if site not in self._known:
            self._known[site] = [site]  # for a value that depends on itself
            found, pending = [], [site]
            for each in pending:
                earlier = self._earlier(each) if len(pending) < MOST_SITES else []
                pending += [source for source in dict.fromkeys(earlier) if source not in pending]
                if not earlier:
                    found.append(each)
            self._known[site] = found or [site]
        return self._known[site]

    def target(self, call: Site) -> Site | None:
        """The project's function or class that a call runs, if it is always the same."""
        if type(call.node) is not nodes.Call:
            return None
        found = {Site(each.file, each.node) for each in self.of(call.at(call.node.function))}
        only = found.pop()
        return only if not found and isinstance(only.node, nodes.Function | nodes.Class) else None

    def function(self, call: Site) -> Site | None:
        """The same, with a class's constructor in its place."""
        target = self.target(call)
        if target and type(target.node) is nodes.Class:
            return self.definitions.method(target, "__init__")
        return target

    def with_arguments(self, call: Site) -> list[Site]:
        """The call itself or, where a function only hands its `*args` on, that function's calls."""
        first, function = getattr(call.node, "arguments", [])[:1], call.function
        if first and first[0].keyword == "*" and function and function.parameters:
            packed = function.parameters[0]
            if packed.kind == "*" and getattr(first[0].value, "name", "") == packed.name:
                return self.calls_of(call.at(function))
        return [call]

    def calls_of(self, function: Site) -> list[Site]:
        """The call through which it was entered, or else all that the project has."""
        if function.calls:
            entered = self.function(function.calls[-1])
            if entered and entered.node is function.node:
                return [function.calls[-1]]
        return self.callers(Site(function.file, function.node))

    def passed(self, call: Site, parameter: Site) -> Site | None:
        function, node = parameter.parent, parameter.node
        assert type(function.node) is nodes.Function and type(node) is nodes.Parameter
        position = function.node.parameters.index(node) - bool(class_of_method(function))
        if node.kind in ("*", "**") or position < 0:
            return None
        return call.argument(None if node.kind else position, node.name)

    def _callers(self, function: Site) -> list[Site]:
        name, home = getattr(function.node, "name", ""), function.file.module.source.path
        around, owner = self.definitions.around, function.parent.node
        if type(owner) is nodes.Class and name != "__init__":
            paths = around.files_with_attribute(name, "call")
            users = {home, *around.users(owner.name, home)}
            paths = tuple(path for path in paths if path in users)
        else:
            name = owner.name if type(owner) is nodes.Class else name
            paths = (home, *around.users(name, home))
        return [
            mention.parent
            for file in self.definitions.files(paths)
            for mention in file.mentions(name)
            if getattr(mention.parent.node, "function", None) is mention.node
            and self.function(mention.parent) == function
        ]

    def _earlier(self, site: Site) -> list[Site]:
        """One step back, or nothing where there is none."""
        node = site.node
        if isinstance(node, nodes.Name | nodes.Attribute):
            if imported := self.definitions.imported(site):
                return [imported]
        if type(node) is nodes.Name:
            return [each for found in site.bindings() for each in self._bound(site, found)]
        if type(node) is nodes.Attribute:
            return list(self._attribute(site.at(node.value), node.name))
        if type(node) is nodes.Parameter:
            return list(self._arguments(site, node))
        if type(node) is nodes.Conditional:
            return [site.at(node.then), site.at(node.otherwise)]
        if type(node) is nodes.Boolean:
            return [site.at(node.left), site.at(node.right)]
        return list(self._results(site)) if len(site.calls) < MOST_CALLS else []

    def _bound(self, variable: Site, binding: nodes.Node) -> list[Site]:
        name = getattr(variable.node, "name", "")
        if type(binding) is nodes.Assign and binding.value:
            value = variable.at(binding.value)
            for target in binding.targets:
                if type(target) is nodes.Name and target.name == name:
                    return [value]
                names = [getattr(item, "name", "") for item in getattr(target, "items", ())]
                if name in names and all(names):
                    return [_item(each, names.index(name), len(names)) for each in self.of(value)]
        # A function that declares the variable global stands for its assignment.
        if type(binding) is nodes.Function and binding.name != name:
            return [variable.at(variable.path[0])]
        return [variable.at(binding)]

    def _attribute(self, holder: Site, name: str) -> Iterator[Site]:
        own = class_of_self(holder)
        owners = [own] if own else [self.target(each) for each in self.of(holder)]
        if len(set(owners)) > 1 or not (owner := owners[0]) or type(owner.node) is not nodes.Class:
            return
        if method := self.definitions.method(owner, name):
            if "property" not in nodes.names_in(*getattr(method.node, "decorators", ())):
                yield method
            return
        for field in self.definitions.fields(owner, name):
            statement = field.parent.node
            if field.is_target:
                is_plain = type(statement) is nodes.Assign
                yield field.at((is_plain and getattr(statement, "value", None)) or statement)

    def _arguments(self, parameter: Site, node: nodes.Parameter) -> Iterator[Site]:
        if class_of_method(function := parameter.parent):
            if getattr(function.node, "parameters", [])[0] is node:
                return
        for call in self.calls_of(function):
            unpacks = any(a.keyword in ("*", "**") for a in getattr(call.node, "arguments", ()))
            default = parameter.at(node.default) if node.default and not unpacks else None
            yield self.passed(call, parameter) or default or function

    def _results(self, call: Site) -> Iterator[Site]:
        target = self.target(call)
        if target and type(target.node) is nodes.Function and not target.node.is_generator:
            inside = Site(target.file, target.node, (*call.calls, call))
            for result in nodes.walk(*target.node.body):
                if type(result) is nodes.Return and result.value:
                    if inside.at(result).function is target.node:
                        yield inside.at(result.value)


def _item(packed: Site, index: int, count: int) -> Site:
    """Anything but a tuple that is written out loses the trail, at the top of its file."""
    if type(packed.node) is nodes.Display and len(packed.node.items) == count:
        return packed.at(packed.node.items[index])
    return packed.at(packed.path[0])
