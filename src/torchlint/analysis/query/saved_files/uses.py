"""What becomes of a value: on through variables, attributes, arguments, results and keys."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.analysis.query.saved_files.definitions import class_of_self
from torchlint.analysis.query.saved_files.origins import MOST_CALLS, MOST_SITES, Origins
from torchlint.analysis.query.saved_files.sites import Site, text_of
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts

Keys = tuple[str, ...]
_ONLY_READING = {"print", "len", "isinstance", "dict", facts.SET_STATE, *facts.SAVES}
_HOLDING_OR_TESTING = (
    *(nodes.DictDisplay, nodes.Display, nodes.Assign, nodes.Delete),
    *(nodes.Compare, nodes.If, nodes.Conditional),
)


class Use(NamedTuple):
    keys: Keys  # that lead from the value to the part that is used
    site: Site  # that part, where it can be followed no further
    is_optional: bool = False  # the first key is read with `get`

    @property
    def call(self) -> Site | None:
        """The call that it is an argument of."""
        parent = self.site.parent
        return parent.parent if type(parent.node) is nodes.Argument else None

    @property
    def attribute(self) -> str:
        parent = self.site.parent.node
        return parent.name if type(parent) is nodes.Attribute else ""

    @property
    def tested_key(self) -> str | None:
        """For `"key" in value`, the key."""
        parent = self.site.parent.node
        return text_of(self.site.at(parent.left)) if type(parent) is nodes.Compare else None

    @property
    def is_harmless(self) -> bool:
        """Whether it surely leaves the keys of that part as they are."""
        if call := self.call:
            return call.callee in _ONLY_READING or call.method == "load_state_dict"
        parent = self.site.parent.node
        return self.attribute == "keys" or isinstance(parent, _HOLDING_OR_TESTING)


def uses_of(origins: Origins, site: Site) -> list[Use]:
    found, pending = [], [Use((), site)]
    for use in pending:
        later = list(_later(origins, use)) if len(pending) < MOST_SITES else []
        pending += [each for each in dict.fromkeys(later) if each not in pending]
        if not later:
            found.append(use)
    return found


def _later(origins: Origins, use: Use) -> Iterator[Use]:
    site, parent = use.site, use.site.parent
    if type(parent.node) is nodes.Subscript and parent.node.value is site.node:
        if (key := text_of(site.at(parent.node.index))) is not None:
            yield Use((*use.keys, key), parent, use.is_optional)
    elif use.attribute == "get" and parent.parent.method == "get":
        if (key := text_of(parent.parent.argument(0, ""))) is not None:
            yield Use((*use.keys, key), parent.parent, use.is_optional or not use.keys)
    else:
        yield from (use._replace(site=each) for each in _copies(origins, use))


def _copies(origins: Origins, use: Use) -> Iterator[Site]:
    """The expressions that have the same value next."""
    site, parent = use.site, use.site.parent
    if type(node := parent.node) is nodes.Assign and node.value is site.node:
        for target in node.targets:
            if type(target) is nodes.Name:
                yield from _reads(parent, target.name)
            elif type(target) is nodes.Attribute:
                if owner := class_of_self(site.at(target.value)):
                    fields = origins.definitions.fields(owner, target.name)
                    yield from (field for field in fields if not field.is_target)
    elif type(node) is nodes.Boolean or (
        type(node) is nodes.Conditional and node.test is not site.node
    ):
        yield parent
    elif type(node) is nodes.Return and site.function:
        yield from origins.calls_of(site.at(site.function))
    elif (call := use.call) and len(site.calls) < MOST_CALLS:
        if function := origins.function(call):
            inside = Site(function.file, function.node, (*call.calls, call))
            for parameter in getattr(function.node, "parameters", ()):
                if origins.passed(call, inside.at(parameter)) == site:
                    yield from _reads(inside.at(parameter), parameter.name)


def _reads(binding: Site, name: str) -> Iterator[Site]:
    scope = binding.function or binding.path[0]
    for mention in binding.file.mentions(name):
        if type(mention.node) is nodes.Name and scope in mention.path and not mention.is_target:
            if binding.node in mention.bindings():
                yield binding.at(mention.node)
