"""What the project's imports and classes define, by name."""

from collections.abc import Iterator
from functools import cache

from torchlint.analysis.query.references import PACKAGES, meaning
from torchlint.analysis.query.saved_files.sites import File, Site
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule, Project

# Modules that pass a name on, from one to the next.
_MOST_IMPORTS = 6


class Definitions:
    def __init__(self, module: LoadedModule, project: Project) -> None:
        self._project = project
        self._file_of = cache(File)
        self.checked = self._file_of(module)
        self.around = project.around(module.source)

    def files(self, paths: tuple[str, ...]) -> list[File]:
        own = self.checked.module
        found = (own if p == own.source.path else self._project.module_at(p) for p in paths)
        return [self._file_of(module) for module in found if module]

    def imported(self, site: Site) -> Site | None:
        """The function, class or constant of another file that a dotted name stands for."""
        references = site.file.references
        if dotted := references.name_of(site.node, site.path):
            return self._resolve(site.file, dotted, _MOST_IMPORTS)
        if type(site.node) is nodes.Name and not references.bindings(site.node.name, site.path):
            return self._starred(site.file, site.node.name, _MOST_IMPORTS)
        return None

    def lineage(self, owner: Site) -> list[Site]:
        """A class and those of its bases that are the project's."""
        found = [owner]
        for each in found:
            for base in map(each.at, getattr(each.node, "bases", ())):
                defined = self.imported(base)
                if not defined and type(base.node) is nodes.Name:
                    defined = next(map(base.at, base.bindings()), None)
                if defined and type(defined.node) is nodes.Class and defined not in found:
                    found.append(defined)
        return found

    def subclasses(self, module: LoadedModule, base: nodes.Class) -> Iterator[Site]:
        """The project's classes that extend this one, directly or not."""
        elsewhere = self.around.subclasses(base.name, module.source.path)
        paths = tuple(dict.fromkeys(path for path, _ in elsewhere))
        for file in (self._file_of(module), *self.files(paths)):
            for site in (Site(file, node) for node in file.parents if type(node) is nodes.Class):
                is_listed = (file.module.source.path, getattr(site.node, "name", "")) in elsewhere
                if is_listed or any(each.node is base for each in self.lineage(site)[1:]):
                    yield site

    def method(self, owner: Site, name: str) -> Site | None:
        for each in self.lineage(owner):
            for member in getattr(each.node, "body", ()):
                if type(member) is nodes.Function and member.name == name:
                    return each.at(member)
        return None

    def fields(self, owner: Site, name: str) -> Iterator[Site]:
        """Where the methods of a class mention this attribute of their own object."""
        for each in self.lineage(owner):
            for mention in each.file.mentions(name):
                if type(mention.node) is nodes.Attribute:
                    found = class_of_self(mention.at(mention.node.value))
                    if found and found.node is each.node:
                        yield mention

    def _resolve(self, file: File, dotted: str, steps: int) -> Site | None:
        name = dotted.lstrip(".")
        package, _, member = name.rpartition(".")
        level = len(dotted) - len(name)
        if not steps or not (level or package) or (not level and name.split(".")[0] in PACKAGES):
            return None
        module = self._project.import_module(file.module, package, level)
        if module is None or not module.ir.body:
            return None
        home = self._file_of(module)
        found = home.references.bindings(member, (module.ir, module.ir.body[0]))
        if len(found) != 1:
            return None if found else self._starred(home, member, steps - 1)
        if type(binding := found[0]) is nodes.Import:
            return self._resolve(home, meaning(binding), steps - 1)
        if type(binding) is nodes.Assign and binding.value:
            is_whole = type(binding.targets[0]) is nodes.Name
            return Site(home, binding.value) if is_whole else None
        return Site(home, binding)

    def _starred(self, file: File, name: str, steps: int) -> Site | None:
        for star in file.references.imports:
            if star.name == "*":
                if found := self._resolve(file, meaning(star).removesuffix("*") + name, steps):
                    return found
        return None


def class_of_method(function: Site) -> Site | None:
    """None for a function that is given no object."""
    is_static = "staticmethod" in nodes.names_in(*getattr(function.node, "decorators", ()))
    owner = function.parent.node
    return Site(function.file, owner) if type(owner) is nodes.Class and not is_static else None


def class_of_self(site: Site) -> Site | None:
    """The class around a variable that is the first parameter of a method."""
    for binding in site.bindings() if type(site.node) is nodes.Name else ():
        function = site.at(binding).parent
        if type(function.node) is nodes.Function and function.node.parameters[:1] == [binding]:
            return class_of_method(function)
    return None
