"""Reading each kind of packaging file. A malformed one declares nothing."""

import configparser
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from torchlint.project.requirements.declarations import Declarations, Requirement
from torchlint.project.requirements.setup_script import setup_strings
from torchlint.project.requirements.syntax import from_conda, from_constraint, from_pip
from torchlint.project.toml import lookup, parse_toml

COMMENT = re.compile(r"(?:^|\s)#.*")
INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[\s=]*(.+)")
# What `conda list --export` writes, often to a requirements.txt.
CONDA_PIN = re.compile(r"[\w.-]+ *= *\d")
CONDA_ADDRESS = re.compile(r"/([\w.-]+)-(\d[\w.]*)-[\w.]+\.(?:conda|tar\.bz2)\b")
EXTRA_OR_GROUP = re.compile(r"""["']([\w.-]+)["'] +in +(?:extras|dependency_groups)""")


def read_declarations(path: str, text: str) -> Declarations:
    name = os.path.basename(path)
    reader = READERS.get(name) or READERS.get(os.path.splitext(name)[1].lower(), _pip)
    try:
        return reader("\n".join(text.splitlines()))
    except (ValueError, RecursionError, configparser.Error):
        return Declarations()


def script_requirements(text: str) -> list[Requirement]:
    """The requirements in a script's block of comments (PEP 723)."""
    lines = [line.rstrip() for line in text.splitlines()]
    try:
        start = lines.index("# /// script") + 1
        block = lines[start : lines.index("# ///", start)]
        document = parse_toml("\n".join(line.removeprefix("#") for line in block))
    except ValueError:
        return []
    return from_pip(_strings(document.get("dependencies")))


def _pip(text: str) -> Declarations:
    found = Declarations()
    for written in re.sub(r"\\\n", " ", text.replace("\0", "")).splitlines():
        line = COMMENT.sub("", written).strip()
        if include := INCLUDE.match(line):
            found.includes.append(include[1].strip("'\""))
        elif CONDA_PIN.match(line):
            found.required.extend(from_conda(line))
        else:
            # Options such as `--hash` may follow.
            found.required.extend(from_pip(re.split(r"\s-", line)[:1]))
    return found


def _conda(text: str) -> Declarations:
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    items = _list(lookup(document, "dependencies"))
    found = _pip("\n".join(line for item in items for line in _strings(lookup(item, "pip"))))
    found.required.extend(each for line in _strings(items) for each in from_conda(line))
    return found


def _setup_py(text: str) -> Declarations:
    required, others = (_pip("\n".join(strings)).required for strings in setup_strings(text))
    return Declarations(required, others)


def _setup_cfg(text: str) -> Declarations:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    required = parser.get("options", "install_requires", fallback="")
    if required.startswith("file:"):
        found = Declarations(includes=required.removeprefix("file:").replace(",", " ").split())
    else:
        found = _pip(required)
    if parser.has_section(extras := "options.extras_require"):
        found.optional.extend(_pip("\n".join(parser[extras].values())).required)
    return found


def _pyproject(text: str) -> Declarations:
    document = parse_toml(text)
    tool = document.get("tool")
    found = Declarations()
    found.required.extend(from_pip(_strings(lookup(document, "project", "dependencies"))))
    found.required.extend(from_pip(_strings(lookup(tool, "uv", "constraint-dependencies"))))
    found.includes.extend(_strings(lookup(tool, "setuptools", "dynamic", "dependencies", "file")))
    for group in (
        *_table(lookup(document, "project", "optional-dependencies")).values(),
        *_table(document.get("dependency-groups")).values(),
        lookup(tool, "uv", "dev-dependencies"),
    ):
        found.optional.extend(from_pip(_strings(group)))
    for name, value in _table(lookup(tool, "poetry", "dependencies")).items():
        is_extra = any(lookup(choice, "optional") for choice in _list(value))
        (found.optional if is_extra else found.required).extend(_entries({name: value}))
    groups = _table(lookup(tool, "poetry", "group")).values()
    for table in (
        lookup(tool, "poetry", "dev-dependencies"),
        *(lookup(group, "dependencies") for group in groups),
    ):
        found.optional.extend(_entries(table))
    pixi = _pixi_manifest(lookup(tool, "pixi"))
    return Declarations(
        found.required + pixi.required, found.optional + pixi.optional, found.includes
    )


def _pixi_manifest(document: object) -> Declarations:
    def listed(table: object) -> list[Requirement]:
        return _entries(lookup(table, "dependencies")) + _entries(
            lookup(table, "pypi-dependencies")
        )

    def with_platforms(table: object) -> list[Requirement]:
        platforms = _table(lookup(table, "target")).values()
        on_some = (found for platform in platforms for found in listed(platform))
        return listed(table) + [found._replace(is_conditional=True) for found in on_some]

    features = _table(lookup(document, "feature")).values()
    optional = [found for feature in features for found in with_platforms(feature)]
    return Declarations(with_platforms(document), optional)


def _pixi_lock(text: str) -> Declarations:
    """The address of each package holds its version, so megabytes of YAML need not be loaded."""
    conda = (f"{name}={version}" for name, version in CONDA_ADDRESS.findall(text))
    pins = [found for line in conda for found in from_conda(line)]
    pins += from_pip(word for word in text.split() if ".whl" in word)
    return Declarations([found._replace(is_conditional=True) for found in dict.fromkeys(pins)])


def _pylock(text: str) -> Declarations:
    """The standard lock file (PEP 751), in which a marker puts a package in an extra or a group."""
    document, found = parse_toml(text), Declarations()
    defaults = set(_strings(document.get("default-groups")))
    for package in map(_table, _list(document.get("packages"))):
        chosen = EXTRA_OR_GROUP.findall(str(package.get("marker")))
        pins = from_constraint(str(package.get("name")), f"=={package.get('version')}", True)
        (found.optional if chosen and defaults.isdisjoint(chosen) else found.required).extend(pins)
    return found


def _pipfile(text: str) -> Declarations:
    document = parse_toml(text)
    return Declarations(_entries(document.get("packages")), _entries(document.get("dev-packages")))


def _pipfile_lock(text: str) -> Declarations:
    document = json.loads(text)
    required, optional = (_entries(lookup(document, key)) for key in ("default", "develop"))
    return Declarations(required, optional)


def _entries(table: object) -> list[Requirement]:
    """The requirements in a table of Poetry's, Pipenv's or pixi's, in any of its forms."""
    found = []
    for name, value in _table(table).items():
        for choice in _list(value):
            is_conditional = len(_list(value)) > 1 or lookup(choice, "markers") is not None
            for constraint in _strings(lookup(choice, "version") or choice):
                found += from_constraint(name, constraint, is_conditional)
            for key in ("url", "path", "file"):
                wheels = from_pip(_strings(lookup(choice, key)))
                found += [wheel._replace(is_conditional=is_conditional) for wheel in wheels]
    return found


def _lock(text: str) -> Declarations:
    """The lock files of uv, Poetry and PDM. A package is there once for each of its versions."""
    packages = [_table(package) for package in _list(parse_toml(text).get("package"))]
    needed = _needed_by_members(packages)
    found = Declarations()
    for package in packages:
        name, groups = str(package.get("name")), package.get("groups", package.get("category"))
        is_main = groups is None or not {"main", "default"}.isdisjoint(_strings(groups))
        is_required = is_main and not package.get("optional") and (not needed or name in needed)
        pins = from_constraint(name, f"=={package.get('version')}", is_conditional=True)
        (found.required if is_required else found.optional).extend(pins)
    return found


def _needed_by_members(packages: list[dict[str, Any]]) -> set[str]:
    """uv lists the project's own packages too. These and all that they need, without extras."""
    needs: dict[str, list[str]] = {}
    pending = []
    for package in packages:
        name = str(package.get("name"))
        others = (str(lookup(other, "name")) for other in _list(package.get("dependencies")))
        needs.setdefault(name, []).extend(others)
        if {"editable", "virtual"} & _table(package.get("source")).keys():
            pending.append(name)
    for name in pending:
        pending += needs.pop(name, ())
    return set(pending)


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _strings(value: object) -> Iterator[str]:
    return (item for item in _list(value) if isinstance(item, str))


# By name, or else by suffix.
READERS: dict[str, Callable[[str], Declarations]] = {
    "pyproject.toml": _pyproject,
    "setup.py": _setup_py,
    "setup.cfg": _setup_cfg,
    "Pipfile": _pipfile,
    "Pipfile.lock": _pipfile_lock,
    "uv.lock": _lock,
    "poetry.lock": _lock,
    "pdm.lock": _lock,
    "pixi.toml": lambda text: _pixi_manifest(parse_toml(text)),
    "pixi.lock": _pixi_lock,
    ".toml": _pylock,
    ".yml": _conda,
    ".yaml": _conda,
}
