"""The releases that the packaging files around a file allow, taken together."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from functools import cache

from torchlint.core.environment import ANY, Releases, Span, Version
from torchlint.project.layout import list_folder, project_folders, read_text
from torchlint.project.requirements.declarations import Declarations
from torchlint.project.requirements.prose import instructions, named_releases
from torchlint.project.requirements.spans import allowed
from torchlint.project.store import Store, digest
from torchlint.project.workspaces import workspace_root
from torchlint.source.file import SourceFile

MAIN_FILE = re.compile(
    r"pyproject\.toml|setup\.(?:py|cfg)|Pipfile(?:\.lock)?|(?:uv|poetry|pdm|pixi)\.lock"
    r"|(?:pixi|pylock)\.toml|(?i:requirements\.(?:txt|in)|environment\.ya?ml)"
)
OTHER_FILE = re.compile(
    r".*requirements.*\.(?:txt|in|ya?ml)|(?:.*[-_.])?(?:env|environment|conda)(?:[-_.].*)?\.ya?ml"
    r"|pylock\.[^.]+\.toml",
    re.IGNORECASE,
)
# People keep wheels and archives in `requirements/` too, for installing without a network.
LISTING_SUFFIXES = ("", ".txt", ".in", ".pip", ".lock", ".yml", ".yaml")
OPTIONAL_WORD = re.compile(
    r"(?<![a-z])(?:dev|devel|develop|developer|development|docs?|tests?|testing|lint|linting"
    r"|ci|build|optional|extras?)(?![a-z])",
    re.IGNORECASE,
)


class Role(Enum):
    MAIN = 1
    VARIANT = 2  # such as requirements-gpu.txt
    OPTIONAL = 3


class DeclaredVersions:
    """Remembers what it has read, so one instance serves one run."""

    def __init__(self, store: Store | None = None) -> None:
        # The files that were read, or looked for because another includes them.
        self.files: set[str] = set()
        self._store = store
        self._read = cache(self._read_file)
        self._in_folder = cache(self._read_folder)
        self._in_prose = cache(self._read_prose)
        self._by_folder = cache(self._around)

    def of(self, source: SourceFile) -> dict[str, Releases]:
        """A script's own metadata (PEP 723) is nearer than any folder."""
        declared = self._by_folder(os.path.dirname(source.path))
        if "# /// script" not in source.text:
            return declared
        from torchlint.project.requirements.formats import script_requirements

        own = allowed(script_requirements(source.text)).items()
        return declared | {
            name: Releases(tuple(spans)) for name, spans in own if set(spans) != {ANY}
        }

    def _around(self, folder: str) -> dict[str, Releases]:
        """For each package, what the nearest folder with a bound on it says."""
        required: dict[str, list[Span]] = {}
        optional: dict[str, list[Span]] = {}
        for path in reversed(project_folders(folder)):
            found, others = self._in_folder(path)
            required |= found
            # These show a release that the project runs on, and rule out none.
            optional |= {package: [ANY, *spans] for package, spans in others.items()}
        declared = {
            package: Releases(tuple(dict.fromkeys(spans)))
            for package, spans in sorted((optional | required).items())
        }
        nearest = filter(None, map(self._in_prose, project_folders(folder)))
        if "torch" not in declared and (named := next(nearest, None)):
            declared["torch"] = Releases(in_prose=min(named))
        return declared

    def _read_prose(self, folder: str) -> list[Version]:
        paths = list(instructions(folder))
        self.files.update(paths)
        return [release for path in paths for release in named_releases(read_text(path))]

    def _read_folder(self, folder: str) -> tuple[dict[str, list[Span]], dict[str, list[Span]]]:
        """The required and the optional spans. Each file is another way to install the project."""
        bounds: dict[Role, dict[str, list[Span]]] = {role: defaultdict(list) for role in Role}
        named_in_main = set()
        for path, role in _packaging_files(folder):
            parts = self._with_includes(path)
            groups = [(role, [found for part in parts for found in part.required])]
            groups += [(Role.OPTIONAL, [found]) for part in parts for found in part.optional]
            for kind, requirements in groups:
                for package, spans in allowed(requirements).items():
                    if kind is Role.MAIN:
                        named_in_main.add(package)
                    if set(spans) != {ANY}:
                        bounds[kind][package] += spans
        required, optional = bounds[Role.MAIN], bounds[Role.OPTIONAL]
        for package, spans in bounds[Role.VARIANT].items():
            # Where the main files take any release, a variant can be done without.
            is_left_open = package in named_in_main and package not in required
            (optional if is_left_open else required)[package] += spans
        return required, optional

    def _with_includes(self, first: str) -> list[Declarations]:
        found: dict[str, Declarations] = {}
        pending = [first]
        for path in pending:
            self.files.add(path)
            if (real_path := os.path.realpath(path)) not in found:
                part = found[real_path] = self._read(path)
                folder = os.path.dirname(path)
                pending += [os.path.normpath(os.path.join(folder, name)) for name in part.includes]
        return list(found.values())

    def _read_file(self, path: str) -> Declarations:
        text = read_text(path)
        slot, key = f"requirements {path}", digest(text)
        if self._store and (stored := self._store.read(slot, key, Declarations.load)):
            return stored
        # This imports `packaging`, which would be a large part of a warm run.
        from torchlint.project.requirements.formats import read_declarations

        found = read_declarations(path, text)
        if self._store:
            self._store.write(slot, key, found.dump)
        return found


def _packaging_files(folder: str) -> Iterator[tuple[str, Role]]:
    for path in list_folder(folder):
        name = os.path.basename(path)
        if MAIN_FILE.fullmatch(name):
            yield path, Role.MAIN
        elif name == "requirements" or OTHER_FILE.fullmatch(name):
            for file in (
                filter(_is_listing, list_folder(path)) if name == "requirements" else [path]
            ):
                is_optional = OPTIONAL_WORD.search(os.path.basename(file))
                yield file, Role.OPTIONAL if is_optional else Role.VARIANT
    if workspace := workspace_root(folder):
        yield os.path.join(workspace, "uv.lock"), Role.MAIN


def _is_listing(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in LISTING_SUFFIXES
