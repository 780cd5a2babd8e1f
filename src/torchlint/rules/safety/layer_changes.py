"""Whether any code of the project may change a layer that a constructor has made.

The files that import a layer's file need not have run, so this goes by the form of their code.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

from torchlint.analysis.model.values import Bound, Class, Function, Instance
from torchlint.analysis.query import queries
from torchlint.analysis.query.assignments import Assignment, assignments, name_read, sources
from torchlint.analysis.query.parameter_paths import PathPart, is_fixed_call
from torchlint.analysis.query.statements import parents_in
from torchlint.analysis.query.subclasses import subclasses
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name
from torchlint.knowledge import operators
from torchlint.knowledge.layer_changes import (
    CONTAINER_QUERIES,
    HOOKS,
    IDENTITY,
    ITERATORS,
    LAYER_SEARCHES,
    LAYER_WALKS,
    OWN_PARAMETERS,
    PARAMETERS,
    PATH_SETTERS,
    REWRITERS,
)
from torchlint.project.index.outline import ANY_NAME, AttributeKind, UseKind
from torchlint.project.modules import LoadedModule, Project

# If more files may hold a change, one is taken to, so that a fix does not parse a whole library.
MOST_FILES = 100
# A test of one mention of a container, given the parents of the nodes in its file.
IsAllowed = Callable[[nodes.Node, dict[nodes.Node, nodes.Node]], bool]


class LayerChanges:
    def __init__(self, module: LoadedModule, project: Project) -> None:
        self._project, self._around = project, project.around(module.source)

    def may_change(self, steps: tuple[PathPart, ...]) -> bool:
        """Whether the path to a parameter may lead elsewhere than in the instance that was seen."""
        if self._around.files_using(*REWRITERS, kinds=("call", "subclass", "read")):
            return True
        methods = steps[0].parent.methods
        return (
            any(self._may_replace(step, methods) for step in steps if step.is_attribute)
            or not all(
                container.is_attribute and self._is_only_read(container.name)
                for container, item in pairwise(steps)
                if not item.is_attribute
            )
            or not steps[0].is_attribute
            or self._may_swap_any
        )

    def may_be_bypassed(self, layer: Instance) -> bool:
        """Whether a layer that returns its input, such as an Identity, may replace this one."""
        parent = queries.parent_of(layer)
        facts = operators.layer(layer.layer)
        if facts and "inplace" in facts.constructor:
            if self._around.files_with_attribute("inplace", "store"):
                return True
        if self._around.files_with_attribute("forward", "store"):
            return True
        if type(parent) is not Instance:
            return False
        if self._may_be_chosen(layer, parent):
            return True
        methods = parent.methods
        steps = [
            PathPart(parent, n, layer) for n, store in parent.stores.items() if store.value is layer
        ]
        if any(self._may_replace(step, methods) for step in steps):
            return True
        if not self._around.files_using(IDENTITY, kinds=("call", "read")):
            return False
        return self._may_swap_any or not all(map(self._is_only_read, _container_names(layer)))

    def may_be_taken_apart(self, layer: Instance) -> bool:
        """Whether a hook, or code that does more than call its container, may see its input."""
        return (
            self.has_hooks
            or any(self._around.files_with_attribute(name, "call") for name in LAYER_WALKS)
            or not all(self._is_only_read(n, _is_used_whole) for n in _container_names(layer))
        )

    def may_gain_a_parameter(self, steps: tuple[PathPart, ...]) -> bool:
        """Whether a module on the way may get one of its own, which precedes its children's."""
        owners = [step.parent for step in steps if step.child and step.parent.cls]
        own = assignments([cls.node for owner in owners for cls in _mro(owner)])
        if any(each.cls and _makes_parameter(each) for each in own):
            return True
        paths = self._around.files_using(*PARAMETERS, kinds=("call",)) if owners else ()
        if len(paths) > MOST_FILES:
            return True
        modules = filter(None, map(self._project.module_at, paths))
        made = [a for module in modules for a in assignments(module.ir.body) if _makes_parameter(a)]
        # A store from outside under one of these names only replaces a parameter, or its values.
        known = {*OWN_PARAMETERS, "data", *(each.name for each in made if each.cls)} - {ANY_NAME}
        return any(not each.cls and each.name not in known for each in made)

    def _may_be_chosen(self, layer: Instance, parent: Instance) -> bool:
        """Whether an argument or a helper chooses its class, and some code may choose otherwise."""
        made = layer.made
        maker = made.function.node if made.function else None
        is_own = maker is not None and maker.name == "__init__"
        if is_own and is_fixed_call(made.node, maker):
            if made.receiver in (parent, *queries.with_parents(parent)):
                return False
        kinds: tuple[UseKind, ...] = ("read",) if is_own else ("read", "call")
        is_at_hand = self._around.path in self._around.files_using(IDENTITY, kinds=kinds)
        return is_at_hand or bool(self._around.importers())

    def may_be_overridden(self, callee: Bound | Function) -> bool:
        """Whether a subclass or an assignment puts other code in a helper's place."""
        name = (callee.function if isinstance(callee, Bound) else callee).node.name
        receiver = getattr(callee, "receiver", None)
        derived = self._subclasses(receiver) if type(receiver) is Instance else []
        return name != "forward" and (
            any(
                getattr(member, "name", "") == name
                for subclass in derived
                for member in subclass.body
            )
            or bool(self._around.files_with_attribute(name, "store"))
        )

    @cached_property
    def has_tensor_subclasses(self) -> bool:
        """Whether the project has tensors whose operators may be its own."""
        return bool(self._around.files_using("torch.Tensor", kinds=("subclass",)))

    @cached_property
    def has_hooks(self) -> bool:
        """Whether the file, or one that imports it, sets forward hooks."""
        files = {path for name in HOOKS for path in self._around.files_with_attribute(name, "call")}
        return bool(files) and not files.isdisjoint((self._around.path, *self._around.importers()))

    @cached_property
    def _may_swap_any(self) -> bool:
        """Whether some code sets layers that it does not name as attributes."""
        return (
            any(self._around.files_with_attribute(name, "call") for name in PATH_SETTERS)
            or any(map(_may_swap_a_layer, self._assignments(ANY_NAME, "store")))
            or not self._is_only_read("_modules")
        )

    def _is_only_read(self, name: str, is_allowed: IsAllowed | None = None) -> bool:
        """Whether each container of this name is only set whole, called, indexed or looped over."""
        # A computed name may be that of any layer, but is hardly that of torch's table of them.
        names = (name,) if name == "_modules" else (name, ANY_NAME)
        paths = {path for each in names for path in self._around.files_with_attribute(each, "read")}
        if len(paths) > MOST_FILES:
            return False
        for path in sorted(paths):
            module = self._project.module_at(path)
            if module is None:
                return False
            parents = parents_in(module.ir)
            for node in parents:
                if name_read(node) in names and not (is_allowed or _is_harmless)(node, parents):
                    return False
        return True

    def _may_replace(self, step: PathPart, methods: list[nodes.Function]) -> bool:
        derived = self._subclasses(step.parent)
        if any(map(_may_begin_otherwise, derived)):
            return True
        found = [other for other in self._assignments(step.name, "store") if not other.cls]
        found = [other for other in found if other.name == step.name]
        family = [*(cls.node for cls in _mro(step.parent)), *derived]
        for own in assignments(list(family)):
            # What a constructor sets under computed names is new, and the bases' has been run.
            is_new = getattr(own.body, "name", "") == "__init__"
            if own.cls and own.name == step.name and (own.cls in derived or not is_new):
                found.append(own)
            elif own.cls and own.name == ANY_NAME and not is_new:
                return True
        child = step.child
        if child is None:  # a parameter that is tied to another, or made anew, keeps its place
            return any(other.value is None or type(other.value) is nodes.Literal for other in found)
        kinds = {subclass.name for subclass in self._subclasses(child)}
        if not child.children:
            kinds.add(child.cls.node.name if child.cls else child.layer.rpartition(".")[2])
        return not all(
            (type(source) is nodes.Call and last_name(source.function) in kinds)
            or (type(source) is nodes.Attribute and source.name == step.name)
            for other in found
            for source in sources(other.value, other.body, methods)
        )

    def _subclasses(self, module: Instance) -> list[nodes.Class]:
        """The project's subclasses of a module's class, at any distance."""
        found = subclasses(self._project, self._around, module.cls) if module.cls else ()
        return [node for _, node in found]

    def _assignments(self, name: str, kind: AttributeKind) -> Iterator[Assignment]:
        """All those of the files that do this to an attribute of this name."""
        for path in self._around.files_with_attribute(name, kind):
            if module := self._project.module_at(path):
                yield from assignments(module.ir.body)


def _is_harmless(container: nodes.Node, parents: dict[nodes.Node, nodes.Node]) -> bool:
    match parent := parents[container]:
        case nodes.Subscript():
            user = parents[parent]
            while isinstance(user, nodes.Display | nodes.Starred):
                parent, user = user, parents[user]
            return parent not in getattr(user, "targets", [getattr(user, "target", None)])
        case nodes.Attribute():
            return parent.name in CONTAINER_QUERIES
        case nodes.Argument():
            return last_name(getattr(parents[parent], "function", parent)) in CONTAINER_QUERIES
        case nodes.Assign():
            return container in parent.targets
        case nodes.Display():
            return parent in getattr(parents[parent], "targets", ())
    return isinstance(parent, nodes.Call | nodes.For | nodes.Clause | nodes.Compare)


def _is_used_whole(container: nodes.Node, parents: dict[nodes.Node, nodes.Node]) -> bool:
    match parent := parents[container]:
        case nodes.Attribute():
            return parent.name != "_modules"
        case nodes.Argument():
            return last_name(getattr(parents[parent], "function", parent)) not in ITERATORS
        case nodes.Assign():
            return container in parent.targets
    return not isinstance(parent, nodes.Subscript | nodes.For | nodes.Clause | nodes.Starred)


def _container_names(layer: Instance) -> list[str]:
    """The attributes that hold the Sequential or the list which a layer is in."""
    parent = queries.parent_of(layer)
    outer = queries.parent_of(parent) if type(parent) is Instance and parent.children else None
    stores = outer.stores.items() if type(outer) is Instance else ()
    return [name for name, store in stores if store.value is parent]


def _makes_parameter(assignment: Assignment) -> bool:
    made = sources(assignment.value, assignment.body, ())
    return any(
        type(call) is nodes.Call and last_name(call.function) == "Parameter" for call in made
    )


def _mro(module: Instance) -> list[Class]:
    return module.cls.project_mro if module.cls else []


def _may_begin_otherwise(subclass: nodes.Class) -> bool:
    """Whether a subclass skips its base's constructor, or has a parameter that would come first."""
    calls = [node.function for node in nodes.find(nodes.Call, *subclass.body)]
    if not {"Parameter", "register_parameter"}.isdisjoint(map(last_name, calls)):
        return True
    if not any(getattr(member, "name", "") == "__init__" for member in subclass.body):
        return False
    bases = [
        call.value for call in calls if type(call) is nodes.Attribute and call.name == "__init__"
    ]
    return not any(
        [last_name(given.value) for given in base.arguments[:1]] in ([], [subclass.name])
        if type(base) is nodes.Call
        else last_name(base) in map(last_name, subclass.bases)
        for base in bases
    )


def _may_swap_a_layer(assignment: Assignment) -> bool:
    """Whether a store under a computed name does more than copy a setting from a table."""
    if assignment.name != ANY_NAME or assignment.cls:
        return False
    return any(
        type(source) is nodes.Call for source in sources(assignment.value, assignment.body, ())
    ) or not nodes.names_in(assignment.body).isdisjoint(LAYER_SEARCHES)
