"""What each `torch.save` of the project writes, and to which file."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchlint.analysis.query.saved_files.models import Model, is_layer, models, models_in_branch
from torchlint.analysis.query.saved_files.origins import Origins
from torchlint.analysis.query.saved_files.sites import Site, text_of
from torchlint.analysis.query.saved_files.uses import Keys, uses_of
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts

_MOST_STEPS = 5
_DICTS = ("dict", "collections.OrderedDict")
# A first value, and one that a resumed run reads from its checkpoint.
_NO_CONVERSIONS = (nodes.Literal, nodes.Subscript)
_SAME_PATH = ("str", "open", "pathlib.Path", "os.path.abspath", "os.path.expanduser")


@dataclass(frozen=True, eq=False)
class Save:
    """One value that a call may save. A helper that is given several has a Save for each."""

    origins: Origins
    call: Site
    value: Site  # where it is made
    file: Site | None

    @cached_property
    def names(self) -> frozenset[str]:
        return file_names(self.origins, self.file)

    @cached_property
    def entries(self) -> dict[str, Site]:
        return _entries(self.origins, self.value)

    @cached_property
    def refused(self) -> Site | None:
        """The first object in it that `weights_only=True` refuses, as it is written there."""
        return _refused(self.origins, self.value, _MOST_STEPS)

    def models_at(self, keys: Keys) -> list[Model]:
        """The models whose state dict may be under these keys, as `state_dict()` returns it."""
        parts = [self.value]
        for key in keys:
            held = filter(None, (_entries(self.origins, part).get(key) for part in parts))
            parts = [origin for entry in held for origin in self.origins.of(entry)]
        return [
            model
            for part in parts
            if part.method == "state_dict" and not _is_edited(self.origins, part)
            for model in models_in_branch(self.origins, part.receiver)
        ]


def saves(origins: Origins) -> list[Save]:
    """Those of the checked file come first."""
    definitions = origins.definitions
    others = definitions.files(definitions.around.files_using(*facts.SAVES, kinds=("call",)))
    found = []
    for file in dict.fromkeys((definitions.checked, *others)):
        for _, node in file.references.calls(*facts.SAVES):
            call = Site(file, node)
            for outer in origins.with_arguments(call):
                saved, target = outer.argument(0, "obj"), outer.argument(1, "f")
                values = origins.of(saved) if saved else ()
                found += [Save(origins, outer, value, target) for value in values]
    return found


def file_names(origins: Origins, path: Site | None, steps: int = _MOST_STEPS) -> frozenset[str]:
    """The last parts that a path may have. Empty unless all of them are written out."""
    found = [_names(origins, each, steps) for each in origins.of(path)] if path and steps else []
    return frozenset[str]().union(*found) if all(found) else frozenset()


def _names(origins: Origins, site: Site, steps: int) -> frozenset[str]:
    node, last = site.node, None
    if text := text_of(site):
        return frozenset({posixpath.basename(text)})
    if type(node) is nodes.Binary:
        has_folder = node.operator == "add" and "/" in (text_of(site.at(node.right)) or "")
        last = site.at(node.right) if node.operator == "truediv" or has_folder else None
    elif type(node) is nodes.Call and node.arguments:
        if site.callee == "os.path.join":
            last = site.argument(len(node.arguments) - 1, "")
        elif site.callee == "open" or (site.callee in _SAME_PATH and len(node.arguments) == 1):
            last = site.argument(0, "")
    elif type(node) is nodes.With:
        last = site.at(node.manager)
    return file_names(origins, last, steps - 1)


def _entries(origins: Origins, made: Site) -> dict[str, Site]:
    """What a dict holds under literal keys, with what is stored in it later."""
    if type(made.node) is not nodes.DictDisplay and made.callee not in _DICTS:
        return {}
    found = dict(_written_out(made))
    for use in uses_of(origins, made):
        statement, call = use.site.parent.node, use.site.parent.parent
        if len(use.keys) == 1 and use.site.is_target:
            if type(statement) is nodes.Assign and statement.value:
                found[use.keys[0]] = use.site.at(statement.value)
            else:
                found.pop(use.keys[0], None)
        elif not use.keys and use.attribute == call.method == "update":
            found.update(_written_out(call.argument(0, "") or call))
        elif not use.keys and use.attribute == call.method == "pop":
            found.pop(text_of(call.argument(0, "")) or "", None)
    return found


def _written_out(site: Site) -> Iterator[tuple[str, Site]]:
    if type(node := site.node) is nodes.DictDisplay:
        for key, value in zip(node.keys, node.values, strict=True):
            if key and (text := text_of(site.at(key))):
                yield text, site.at(value)
    elif site.callee in _DICTS or site.method == "update":
        named = (given for given in getattr(node, "arguments", ()) if given.keyword.isidentifier())
        yield from ((given.keyword, site.at(given.value)) for given in named)


def _refused(origins: Origins, made: Site, steps: int) -> Site | None:
    if _is_object(origins, made):
        return made
    items = map(made.at, made.node.items) if type(made.node) is nodes.Display else ()
    for part in (*items, *_entries(origins, made).values()) if steps else ():
        # A value that is converted on some path is taken to be converted wherever it must be.
        sources = [each for each in origins.of(part) if not isinstance(each.node, _NO_CONVERSIONS)]
        found = [_refused(origins, each, steps - 1) for each in sources]
        if found and all(found):
            return part if found[0] == sources[0] else found[0]
    return None


def _is_object(origins: Origins, made: Site) -> bool:
    if made.callee in facts.REFUSED or made.method in facts.REFUSED_METHODS:
        return True
    if made.callee.startswith(facts.OPTIMIZERS) or is_layer(made.callee):
        return True
    return any(model.wrappers or _is_instance(model.kind) for model in models(origins, made))


def _is_instance(kind: Site | None) -> bool:
    """A call of a TypedDict makes a plain dict."""
    return kind is not None and "TypedDict" not in nodes.names_in(*getattr(kind.node, "bases", ()))


def _is_edited(origins: Origins, state: Site) -> bool:
    return any(not use.is_harmless for use in uses_of(origins, state))
