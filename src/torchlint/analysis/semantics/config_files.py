"""Configuration files as values.

The files that a script may be given become one mapping, in which a value that differs between
them is a Choice. So one run of the script covers them all, and only what it reads costs anything.
A value on which they agree is a default: users edit these files.
"""

import os
from typing import Any

from torchlint.analysis.model.events import Configured
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.machine import MOST_OPTIONS, Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    ABSENT,
    NO,
    NONE,
    Choice,
    Const,
    Mapping,
    Options,
    Partial,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import containers, networks
from torchlint.analysis.semantics.conditions import changeable
from torchlint.analysis.semantics.registry import MODELS, Model, models
from torchlint.analysis.semantics.spelling import spelling
from torchlint.knowledge import configs
from torchlint.project.configs.documents import resolved
from torchlint.project.configs.selection import selected, size_class
from torchlint.project.configs.shipped import SUFFIXES, Finder, Shipped

_DEEPEST = 16
_LARGEST_NUMBER = 2**63
Variants = list[tuple[Guard, Any]]


def finder(m: Machine) -> Finder:
    here = m.frame.scope.module if m.frame.in_project else m.module
    return Finder(m.project, m.module.source.path, here.source.path)


def value_of(m: Machine, files: Finder, found: list[Shipped], call: Call) -> Value | None:
    complete = [Shipped(path, resolved(document)) for path, document in found]
    words_in_code = m.project.around(m.module.source).words_in_code
    chosen, left_out = selected(complete, words_in_code) if found else ([], 0)
    if left_out := left_out + len(files.left_out):
        verb = "were" if left_out > 1 else "was"
        m.cut_file_off(f"{left_out} of its configurations {verb} left out")
    if not chosen:
        return None
    paths = tuple(each.path for each in chosen)
    remaining, guards = TRUE, []
    for path in paths[:-1]:
        guards.append(m.logic.both(remaining, m.fact((paths, path))))
        remaining = m.logic.without(remaining, guards[-1])
    guards.append(remaining)
    m.journal.add(Configured(call.place, m.path, m.tick(), list(zip(guards, paths, strict=True))))
    return _merged(m, [(g, each.document) for g, each in zip(guards, chosen, strict=True)], 0)


def _merged(m: Machine, variants: Variants, depth: int) -> Value:
    groups: dict[object, Variants] = {}
    for variant in variants:
        groups.setdefault(_likeness(variant[1]), []).append(variant)
    if len(groups) == 1:
        return changeable(_value(m, variants, depth))
    options: Options = [
        (m.logic.any_of(guard for guard, _ in group), _value(m, group, depth))
        for group in groups.values()
    ]
    names = {data for _, data in variants if type(data) is str and data.isidentifier()}
    if 1 < len(names) == len(options) < MOST_OPTIONS and all(map(str.islower, names)):
        return _with_another_name(m, options, names)
    return Choice(options)


def _with_another_name(m: Machine, options: Options, shipped: set[str]) -> Choice:
    """A mode that differs between the files is one that users set, also to what no file has."""
    other, is_edited = Unknown("text"), m.logic.negate(m.logic.atom("preset"))
    other.members.update({("eq", name): NO for name in sorted(shipped)})
    kept = [(m.logic.without(guard, is_edited), value) for guard, value in options]
    return Choice([*kept, (m.logic.both(m.logic.any_of(g for g, _ in options), is_edited), other)])


def _likeness(data: object) -> object:
    """Values with the same are not told apart."""
    if type(data) is list:
        return list, len(data)
    if type(data) in (int, float):
        return float, size_class(data)  # type: ignore[arg-type]
    return (type(data), data) if isinstance(data, str | bool) else type(data)


def _value(m: Machine, variants: Variants, depth: int) -> Value:
    first = variants[0][1]
    if first is ABSENT or first is None:
        return first or NONE
    if type(first) is dict and depth < _DEEPEST:
        keys = dict.fromkeys(k for _, data in variants for k in data if isinstance(k, str | int))
        slots: dict[object, Value] = {
            key: _merged(m, [(g, data.get(key, ABSENT)) for g, data in variants], depth + 1)
            for key in keys
        }
        # The command line and the program may add keys.
        return Mapping(slots, m.path, m.tick(), exact=False, is_configuration=True)
    if type(first) is list and depth < _DEEPEST and len(first) <= containers.LONGEST:
        columns = ([(g, data[index]) for g, data in variants] for index in range(len(first)))
        return m.sequence("list", [_merged(m, column, depth + 1) for column in columns])
    if type(first) in (int, float):
        is_plain = all(data == first for _, data in variants) and abs(first) < _LARGEST_NUMBER
        return changeable(Const(first)) if is_plain else Unknown("number")
    if type(first) is bool or (type(first) is str and not configs.EXPONENT.fullmatch(first)):
        return Const(first)
    return Unknown()


def _loader(name: str, language: str) -> Model:
    def load(m: Machine, call: Call) -> Value:
        path = spelling(m, next(iter(call.values()), NONE))
        found = None
        if m.frame.in_project and not path.is_obscure and not os.path.isabs(path.pattern):
            by_suffix = (each for each, ends in SUFFIXES.items() if path.pattern.endswith(ends))
            spoken = next(by_suffix, language) if language == "python" else language
            files = finder(m)
            found = value_of(m, files, files.named(path.pattern, spoken, path.is_changeable), call)
        return found or Unknown(origin=name, call=call)

    return load


@models("importlib.machinery.SourceFileLoader")
def _source_loader(m: Machine, call: Call) -> Value:
    loader, path = Unknown(origin="importlib.machinery.SourceFileLoader"), call.get(1, "path")
    loader.members["load_module"] = Partial(m.external("runpy.run_path"), call.of(path or NONE))
    return loader


def _wrapper(name: str) -> Model:
    def wrap(m: Machine, call: Call) -> Value:
        if is_configuration(given := m.narrow(call.get(0) or NONE)):
            return given
        result = unseen(m, name, call)
        if name in configs.NAMESPACES:
            result.members.update(
                (key, value) for key, value in call.keywords.items() if _is_from_file(value)
            )
        return result

    return wrap


def unseen(m: Machine, name: str, call: Call) -> Unknown:
    """The result of a library's call that is given no configuration in sight."""
    result = networks.opaque_call(m, name, call.values(), call.place)
    result.origin, result.call = name, call
    return result


def is_configuration(value: Value | None) -> bool:
    return type(value) is Mapping and value.is_configuration


def _is_from_file(value: Value) -> bool:
    if type(value) is Choice:
        return all(type(option) is Const or _is_from_file(option) for _, option in value.options)
    return is_configuration(value) or (type(value) is Unknown and value.default is not None)


@models("omegaconf.OmegaConf.merge", "omegaconf.OmegaConf.unsafe_merge")
def _merge(m: Machine, call: Call) -> Value:
    """What is out of sight, such as the command line, is one more way to change a default."""

    def overlay(base: Value | None, over: Value) -> Value:
        if type(base) is not Mapping or type(over) is not Mapping:
            if type(over) is not Choice:
                return over
            kept = base or ABSENT
            return m.merge(
                [(g, kept if part is ABSENT else overlay(base, part)) for g, part in over.options]
            )
        slots = {key: overlay(base.slots.get(key), part) for key, part in over.slots.items()}
        return Mapping(base.slots | slots, m.path, m.tick(), exact=False, is_configuration=True)

    if any(type(part) is Unknown and part.origin in configs.LOADERS for part in call.values()):
        return Unknown()  # a whole file that could not be read
    result = None
    for part in filter(is_configuration, map(m.narrow, call.values())):
        result = overlay(result, part)
    return result or Unknown()


MODELS.update({name: _loader(name, language) for name, language in configs.LOADERS.items()})
MODELS.update({name: _wrapper(name) for name in (*configs.WRAPPERS, *configs.NAMESPACES)})
