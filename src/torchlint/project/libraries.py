"""Where an installed library defines a dotted name, found from outlines without lowering it."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from torchlint.knowledge.libraries import NEVER_READ, is_unread
from torchlint.project.imports import Lookup
from torchlint.project.index.outline import ANY_NAME, Outline, Outlines
from torchlint.project.layout import read_text
from torchlint.source.file import SourceFile

# From one import to the next, on the way to a definition or to a base class.
MOST_STEPS = 24
# A longer list of star imports is a library's index of its models, and changes with any of them.
# A warm run could not afford to read them all again for a name that they lack.
MOST_WATCHED_STARS = 200


class Definition(NamedTuple):
    """A function or a class, and the attributes of it that follow in the dotted name."""

    path: str
    name: str
    attributes: tuple[str, ...]


class Found(NamedTuple):
    # A string is a name in a package that is not read, such as torch.
    target: Definition | str | None
    # What the answer rests on.
    lookups: tuple[Lookup, ...]


class Libraries:
    """The packages in these folders. Remembers what it has read, so one serves one run."""

    def __init__(
        self, sites: tuple[str, ...], resolve: Callable[[Lookup], str | None], outlines: Outlines
    ) -> None:
        self.sites = sites
        self._resolve, self._outlines = resolve, outlines
        self._searched: set[tuple[str, ...]] = set()  # for the name at hand, as imports may circle
        self._outline = cache(self._read_outline)
        self.find = cache(self._find)
        self.package_of = cache(self._package_of)

    def _package_of(self, path: str) -> str:
        """The top package of an installed file, or "" for any other."""
        return self._parts(path)[0]

    def _parts(self, path: str) -> list[str]:
        sites = (site for site in self.sites if path.startswith(site + os.sep))
        relative = path[len(site) + 1 :] if (site := max(sites, key=len, default="")) else ""
        return relative.removesuffix(".py").split(os.sep)

    def _find(self, dotted: str, is_given_tensors: bool) -> Found:
        """The definition of a layer, or a function that may build one or compute with tensors."""
        package, *parts = dotted.split(".")
        if is_unread(package, *parts):
            return Found(None, ())
        self._searched.clear()
        found = self._absolute([package, *parts], MOST_STEPS)
        if not isinstance(target := found.target, Definition):
            return Found(None, found.lookups)
        if is_unread(package, *self._parts(target.path)):
            return Found(None, found.lookups)
        outline, lookups = self._outline(target.path), list(found.lookups)
        if any(name == target.name for name, _ in outline.classes):
            matters = self._is_layer(target, lookups, MOST_STEPS)
        else:
            wanted = "torch." if is_given_tensors else "torch.nn."
            matters = any(f"{name}.".startswith(wanted) for name, _, _, _ in outline.uses)
        return Found(target if matters else None, tuple(lookups))

    def _is_layer(self, cls: Definition, lookups: list[Lookup], steps: int) -> bool:
        classes = self._outline(cls.path).classes if steps else ()
        for base in (base for name, bases in classes if name == cls.name for base in bases):
            self._searched.clear()
            target, more = self._member(cls.path, base.split("."), MOST_STEPS)
            lookups += more
            if isinstance(target, Definition):
                if target != cls and self._is_layer(target, lookups, steps - 1):
                    return True
            elif target and target.startswith(("torch.nn.", "torch.autograd.")):
                return True
        return False

    def _absolute(self, parts: list[str], steps: int) -> Found:
        if parts[0] in NEVER_READ:
            return Found(".".join(parts), ())
        tried: list[Lookup] = []
        bare_folders = []
        for site in self.sites:
            tried.append((os.path.join(site, "__init__.py"), parts[0], 1))
            if path := self._resolve(tried[-1]):
                if os.path.isfile(path):
                    return _after(tried, self._member(path, parts[1:], steps))
                bare_folders.append(path)
        # As in Python, bare folders count only if no module has the name, and then all of them do.
        for path in bare_folders:
            if (found := self._member(path, parts[1:], steps)).target:
                return _after(tried, found)
            tried += found.lookups
        return Found(None, tuple(tried))

    def _member(self, path: str, parts: list[str], steps: int) -> Found:
        if not parts or not steps or (path, *parts) in self._searched:
            return Found(None, ())
        self._searched.add((path, *parts))
        name, *rest = parts
        outline = self._outline(path)
        if name in outline.definitions and name not in outline.bindings:
            return Found(Definition(path, name, tuple(rest)), ())
        tried: list[Lookup] = []
        # `from .resnet import resnet` hides the module, unless more of a name follows.
        ways = [self._imported(path, name, rest, steps), self._submodule(path, name, rest, steps)]
        for found in (found for way in (reversed(ways) if rest else ways) for found in way):
            tried += found.lookups
            if found.target:
                return Found(found.target, tuple(tried))
        stars = outline.bindings.get(ANY_NAME, [])
        for star in sorted(stars, key=lambda star: -_likeness(star, name)):
            if (found := self._starred(path, star.removesuffix(ANY_NAME), parts, steps)).target:
                return _after(tried, found)
            tried += found.lookups if len(stars) <= MOST_WATCHED_STARS else ()
        return Found(None, tuple(tried))

    def _imported(self, path: str, name: str, rest: list[str], steps: int) -> Iterator[Found]:
        for dotted in self._outline(path).bindings.get(name, ()):
            parts = [*dotted.lstrip(".").split("."), *rest]
            if level := len(dotted) - len(dotted.lstrip(".")):
                lookup = (path, "", level)
                package = self._resolve(lookup)
                if package and (package, parts[0]) != (path, name):
                    # A submodule needs no look at its package, which may be long.
                    direct = self._submodule(package, parts[0], parts[1:], steps)
                    yield _after(
                        [lookup], next(direct, None) or self._member(package, parts, steps - 1)
                    )
            else:
                yield self._absolute(parts, steps - 1)

    def _submodule(self, path: str, name: str, rest: list[str], steps: int) -> Iterator[Found]:
        lookup = (path, name, 1)
        if rest and os.path.basename(path) == "__init__.py" and (module := self._resolve(lookup)):
            yield _after([lookup], self._member(module, rest, steps - 1))

    def _starred(self, path: str, star: str, parts: list[str], steps: int) -> Found:
        name = star.strip(".")
        if not (level := len(star) - len(star.lstrip("."))):
            return self._absolute([*name.split("."), *parts], steps - 1)
        lookup = (path, name, level)
        module = self._resolve(lookup)
        if module and _may_offer(module, parts[0]):
            return _after([lookup], self._member(module, parts, steps - 1))
        return Found(None, (lookup,))

    def _read_outline(self, path: str) -> Outline:
        return self._outlines.of(SourceFile(path, read_text(path)))


def _after(lookups: list[Lookup], found: Found) -> Found:
    return Found(found.target, (*lookups, *found.lookups))


def _may_offer(path: str, name: str) -> bool:
    """Whether a starred file is worth parsing. What a plain module only imports does not count."""
    text = read_text(path)
    if os.path.basename(path) == "__init__.py":
        return name in text or "import *" in text
    return name in text and re.search(rf"(?:def|class) +{re.escape(name)}\b", text) is not None


def _likeness(star: str, name: str) -> int:
    """transformers has 570 star imports in a row, so `.bert` is tried first for `BertModel`."""
    module = star.strip(".*").rpartition(".")[2].replace("_", "")
    return len(module) * name.replace("_", "").lower().startswith(module.lower())
