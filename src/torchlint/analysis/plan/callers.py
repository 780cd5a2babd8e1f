"""The code in other files that uses what this file has left open."""

from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from weakref import WeakKeyDictionary

from torchlint.analysis.plan import definitions
from torchlint.analysis.plan.uses import Definition, Uses
from torchlint.ir import nodes
from torchlint.knowledge import wrappers
from torchlint.knowledge.names import GRAD_OFF
from torchlint.project.modules import LoadedModule, Project

MOST_FILES = 3
_without_grad: WeakKeyDictionary[LoadedModule, set[str]] = WeakKeyDictionary()


def users(
    module: LoadedModule, project: Project, names: set[str]
) -> Iterator[tuple[LoadedModule, list[Definition], bool]]:
    """The nearest files that use the names, with their definitions that do.

    The flag says whether the top level leads to them. Of those files' users, only that counts.
    """
    around = project.around(module.source)
    pending, seen = [(module.source.path, names)], {module.source.path}
    for path, wanted in pending:
        found = {user for name in sorted(wanted) for user in around.users(name, path)}
        for user in _nearest_first(module, found - seen):
            if len(seen) > MOST_FILES:
                return
            seen.add(user)
            if caller := project.module_at(user):
                imports = (n for n in nodes.walk(caller.ir) if type(n) is nodes.Import)
                local = wanted | {node.name for node in imports if node.member in wanted}
                theirs = Uses(definitions.at_top(caller.ir))
                outward = {node.name for node in theirs.leading_to(local)}
                script = [s for s in caller.ir.body if not isinstance(s, Definition)]
                direct = [node for node, used in theirs.mentions.items() if used & local]
                is_first_hand = path == module.source.path
                chosen = theirs.distinct(direct) if is_first_hand else []
                yield caller, chosen, bool(nodes.names_in(*script) & (local | outward))
                if is_first_hand:
                    pending.append((user, outward))


def used_beside_wrappers(module: LoadedModule, project: Project, names: set[str]) -> set[str]:
    """Those of the names that a file uses which also wraps a model for several GPUs."""
    around = project.around(module.source)
    wrapping = set(around.files_using(*wrappers.ATTRIBUTES, kinds=("call",)) if names else ())
    return {name for name in names if wrapping and not wrapping.isdisjoint(around.users(name))}


def turn_grad_off(module: LoadedModule, project: Project, method: str) -> bool:
    """Whether the project somewhere calls a method of this name with grad off."""
    paths = set(project.around(module.source).files_with_attribute(method, "call"))
    others = map(project.module_at, _nearest_first(module, paths - {module.source.path}))
    files = chain([module], filter(None, others))  # lazily, since each has to be parsed
    return any(method in _called_without_grad(caller) for caller in files)


def _called_without_grad(module: LoadedModule) -> set[str]:
    if module not in _without_grad:
        _without_grad[module] = {
            getattr(call.function, "name", "")
            for block in nodes.walk(module.ir)
            if isinstance(block, nodes.With | nodes.Function) and _is_without_grad(block)
            for call in nodes.walk(*block.body)
            if type(call) is nodes.Call
        }
    return _without_grad[module]


def _is_without_grad(block: nodes.With | nodes.Function) -> bool:
    heads = [block.manager] if isinstance(block, nodes.With) else block.decorators
    return not GRAD_OFF.isdisjoint(nodes.names_in(*heads))


def _nearest_first(module: LoadedModule, paths: set[str]) -> list[str]:
    def distance(path: str) -> tuple[int, int, str]:
        shared = set(PurePath(path).parents) & set(PurePath(module.source.path).parents)
        return -len(shared), len(PurePath(path).parts), path

    return sorted(paths, key=distance)
