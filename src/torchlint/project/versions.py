"""The oldest versions of torch and its libraries that a folder's packaging files allow.

`packaging` is not used: it rejects Poetry's and conda's syntax, and much that old pip accepted.
"""

import os
import re
from collections.abc import Iterator

from torchlint.core.environment import Version
from torchlint.project.layout import list_folder, read_text
from torchlint.project.toml import lookup, parse_toml
from torchlint.source.lexical import STRING_OR_COMMENT

PACKAGES = ("torch", "torchvision", "transformers", "diffusers")
CLAUSE = r"([<>=!~^]*)\s*v?(\d{1,4})(?:\.(\d{1,4}))?[\w.*+]*"
REQUIREMENT = re.compile(
    rf"\s*(?:py(?=torch\b))?(?P<name>{'|'.join(PACKAGES)})\s*(?:\[[^\]]*\]\s*)?"
    r"\(?(?P<clauses>[<>=!~^][-<>=!~^\d.*, \t]*)",
    re.IGNORECASE,
)
INCLUDE = re.compile(r"\s*(?:-r|--requirement)[\s=]*(\S+)")
REQUIREMENTS_FILE = re.compile(r".*requirements.*\.(?:txt|in)", re.IGNORECASE)
# What a project pins for its own developers does not limit what its users run.
TOOLING_EXTRA = re.compile(r"dev|doc|lint|test")
SETUP_CFG_KEY = re.compile(r"^\w+\s*=(?=\s*[a-zA-Z])")


def declared_versions(folder: str) -> dict[str, Version]:
    """The lowest lower bound on each package. A mention without one says nothing."""
    lowest: dict[str, Version] = {}
    for requirement in _requirements(folder):
        match = REQUIREMENT.match(requirement)
        if match and (bound := _lower_bound(match["clauses"])):
            name = match["name"].lower()
            lowest[name] = min(bound, lowest.get(name, bound))
    return lowest


def _lower_bound(clauses: str) -> Version | None:
    return max(
        (
            (int(major), int(minor or 0))
            for operator, major, minor in re.findall(CLAUSE, clauses)
            if not operator.startswith(("<", "!"))
        ),
        default=None,
    )


def _requirements(folder: str) -> Iterator[str]:
    seen: set[str] = set()
    for path in list_folder(folder):
        name = os.path.basename(path)
        if name == "pyproject.toml":
            yield from _from_pyproject(read_text(path))
        elif name == "setup.py":
            yield from _from_setup_py(read_text(path))
        elif name == "setup.cfg":
            yield from (SETUP_CFG_KEY.sub("", line) for line in read_text(path).splitlines())
        elif name == "requirements":
            for child in list_folder(path):
                yield from _from_requirements_file(child, seen)
        elif REQUIREMENTS_FILE.fullmatch(name):
            yield from _from_requirements_file(path, seen)


def _from_requirements_file(path: str, seen: set[str]) -> Iterator[str]:
    if (real_path := os.path.realpath(path)) in seen:
        return
    seen.add(real_path)
    for line in read_text(path).replace("\0", "").splitlines():
        if include := INCLUDE.match(line):
            included = os.path.join(os.path.dirname(path), include[1])
            yield from _from_requirements_file(included, seen)
        else:
            yield line


def _from_setup_py(text: str) -> Iterator[str]:
    for token in STRING_OR_COMMENT.findall(text):
        if not token.startswith("#"):
            yield from token.strip("'\"").splitlines()


def _from_pyproject(text: str) -> Iterator[str]:
    try:
        document = parse_toml(text)
    except ValueError:
        return
    yield from _strings(lookup(document, "project", "dependencies"))
    if isinstance(extras := lookup(document, "project", "optional-dependencies"), dict):
        yield from _strings([extras[name] for name in extras if not TOOLING_EXTRA.match(name)])
    for name in PACKAGES:
        for constraint in _strings(lookup(document, "tool", "poetry", "dependencies", name)):
            for alternative in re.split(r"\|+", constraint):
                yield name + re.sub(r"^\s*(?=\d)", "==", alternative)


def _strings(value: object) -> Iterator[str]:
    """The strings in a TOML value. Of a Poetry table, only the version counts."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        yield from _strings(value.get("version"))
