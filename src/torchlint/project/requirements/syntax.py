"""One requirement, as pip, conda or Poetry writes it. The last two are translated to PEP 508."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from packaging import requirements
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchlint.core.environment import Span
from torchlint.project.requirements.declarations import PACKAGES, Requirement
from torchlint.project.requirements.spans import common

WHEEL = re.compile(r"[\w.+!-]+\.whl\b")
# Old pip allowed `.*` and a local version after any operator. Neither moves a lower bound.
LOOSE_ENDING = re.compile(r"((?:[<>]=?|~=)\s*[\d.]*\d)(?:\.\*|\+[\w.]+)")
# An optional channel, the name, the versions, and an optional build.
CONDA = re.compile(
    r"(?:\S+::)?([\w.-]+)\s*((?:[<>=!~]*\s*[\d*][\w.*+]*\s*[,|]\s*)*[<>=!~]*\s*[\d*][\w.*+]*)?"
)
CLAUSE = re.compile(r"([<>=!~^]*)\s*v?(\d+(?:\.\d+)*)([\w.*+-]*)")


def from_pip(lines: Iterable[str]) -> list[Requirement]:
    """The requirements on the packages that rules ask about. Anything else is passed over."""
    return [found for line in lines for found in _from_pep_508(line.strip())]


def from_conda(line: str) -> list[Requirement]:
    match = CONDA.match(line.strip())
    return from_constraint(match[1], match[2] or "") if match else []


def from_constraint(name: str, constraint: str, is_conditional: bool = False) -> list[Requirement]:
    """The requirements in a constraint of conda's or Poetry's. `|` separates alternatives."""
    alternatives = re.split(r"\|+", constraint)
    lines = (name + ",".join(map(_clause, CLAUSE.finditer(part))) for part in alternatives)
    is_conditional = is_conditional or len(alternatives) > 1
    return [found._replace(is_conditional=is_conditional) for found in from_pip(lines)]


def _clause(match: re.Match[str]) -> str:
    operator, number, rest = match.groups()
    parts = [int(part) for part in number.split(".")]
    if operator in ("^", "~"):
        # `^` holds the first part that is not 0, and `~` holds the first two.
        held = parts[:1] if len(parts) == 1 or (operator == "^" and parts[0]) else parts[:2]
        return f">={number},=={'.'.join(map(str, held))}.*"
    if operator in ("", "=") or "*" in rest:
        return f"{operator if operator not in ('', '=') else '=='}{number}.*"
    return operator + number


def _from_pep_508(line: str) -> Iterator[Requirement]:
    with suppress(ValueError):
        if wheel := WHEEL.search(unquote(line)):
            name, version, _, _ = parse_wheel_filename(wheel.group())
            line = f"{name}=={version.public}{''.join(line.partition(';')[1:])}"
        parsed = requirements.Requirement(LOOSE_ENDING.sub(r"\1", line))
        # The name that conda uses, and that people put in pip's files too.
        package = re.sub(r"^pytorch(-[cg]pu)?$", "torch", canonicalize_name(parsed.name))
        if package in PACKAGES and (span := common(map(_span, parsed.specifier))):
            yield Requirement(package, span, parsed.marker is not None)


def _span(specifier: Specifier) -> Span:
    release = Version(specifier.version.removesuffix(".*")).release
    major, minor, micro = (*release, 0, 0)[:3]
    this, following, next_major = (major, minor), (major, minor + 1), (major + 1, 0)
    match specifier.operator:
        case ">=" | ">":
            return Span(this, None)
        case "<=":
            return Span(None, following)
        case "<":
            return Span(None, following if micro else this)
        case "~=":
            return Span(this, following if len(release) > 2 else next_major)
        case "==" | "===":
            is_any_minor = len(release) == 1 and specifier.version.endswith("*")
            return Span(this, next_major if is_any_minor else following)
    return Span()
