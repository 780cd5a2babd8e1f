"""Where an installed library defines a dotted name, found from outlines without lowering it."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from torchlint.knowledge.libraries import NEVER_READ, is_unread
from torchlint.project.imports import Lookup
from torchlint.project.index.outline import Outlines
from torchlint.project.index.resolution import Meaning, NameResolver
from torchlint.project.layout import read_text
from torchlint.source.file import SourceFile

# A longer list of star imports is a library's index of its models, and changes with any of them.
# A warm run could not afford to read them all again for a name that they lack.
MOST_WATCHED_STARS = 200


class Definition(NamedTuple):
    """A function or a class, and the attributes of it that follow in the dotted name."""

    path: str
    name: str
    attributes: tuple[str, ...]


class Libraries(NameResolver):
    """The packages in these folders. Remembers what it has read, so one serves one run."""

    def __init__(
        self, sites: tuple[str, ...], resolve: Callable[[Lookup], str | None], outlines: Outlines
    ) -> None:
        self.sites, self._resolve = sites, resolve
        self._lookups: list[Lookup] = []  # for the name at hand
        self.outline = cache(lambda path: outlines.of(SourceFile(path, read_text(path))))
        self.find = cache(self._find)
        self.package_of = cache(self._package_of)

    def _package_of(self, path: str) -> str:
        """The top package of an installed file, or "" for any other."""
        return self._parts(path)[0]

    def _parts(self, path: str) -> list[str]:
        sites = (site for site in self.sites if path.startswith(site + os.sep))
        relative = path[len(site) + 1 :] if (site := max(sites, key=len, default="")) else ""
        return relative.removesuffix(".py").split(os.sep)

    def _find(self, dotted: str, is_given_tensors: bool) -> tuple[Definition | None, list[Lookup]]:
        """A layer, or a function that may build one or compute with tensors, and the way there."""
        self._lookups, package = [], dotted.partition(".")[0]
        found = not is_unread(*dotted.split(".")) and self.definition("", dotted, is_import=True)
        if not (found and found.path) or is_unread(package, *self._parts(found.path)):
            return None, self._lookups
        root, *attributes = found.name.split(".")
        outline = self.outline(found.path)
        if any(name == root for name, _ in outline.classes):
            matters = self._is_layer(Meaning(found.path, root))
        else:
            wanted = "torch." if is_given_tensors else "torch.nn."
            matters = any(f"{name}.".startswith(wanted) for name, _, _, _ in outline.uses)
        return Definition(found.path, root, tuple(attributes)) if matters else None, self._lookups

    def _is_layer(self, cls: Meaning) -> bool:
        family = [cls]
        for path, name in family:
            for base in (
                b for own, bases in self.outline(path).classes if own == name for b in bases
            ):
                found = self.definition(path, base)
                if found and found.path and found not in family:
                    family.append(found)
                elif found and found.name.startswith(("torch.nn.", "torch.autograd.")):
                    return True
        return False

    def _is_outside(self, importer: str, parts: list[str]) -> bool:
        return parts[0] in NEVER_READ

    def _may_bind(self, path: str, name: str) -> bool:
        text = read_text(path)
        return name in text or "import *" in text

    def _modules(self, importer: str, level: int, parts: tuple[str, ...]) -> list[str]:
        homes = [os.path.dirname(importer)] if level else self._sites_of(parts[0])
        return [path for home in homes if (path := self._look_up(home, parts, level or 1))]

    def _sites_of(self, package: str) -> list[str]:
        """As in Python, bare folders count only if no module has the name, and then all do."""
        for site in self.sites:
            if os.path.isfile(self._look_up(site, (package,), 1) or ""):
                return [site]
        return list(self.sites)

    def _look_up(self, folder: str, parts: tuple[str, ...], level: int) -> str | None:
        self._lookups.append((os.path.join(folder, "__init__.py"), ".".join(parts), level))
        return self._resolve(self._lookups[-1])

    def _starred(self, path: str, stars: list[str], chain: str) -> Iterator[Meaning]:
        name = chain.partition(".")[0]
        for star in sorted(stars, key=lambda star: -_likeness(star, name)):
            before = len(self._lookups)
            for found in super()._starred(path, [star], chain):
                if not found.path or _may_offer(found.path, found.name.partition(".")[0]):
                    yield found
            if len(stars) > MOST_WATCHED_STARS:
                del self._lookups[before:]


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
