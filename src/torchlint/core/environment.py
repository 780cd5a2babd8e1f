"""The releases of torch and its libraries that a file may run on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Version = tuple[int, int]


class Span(NamedTuple):
    """The releases from `floor` up to, but without, `limit`. None leaves that end open."""

    floor: Version | None = None
    limit: Version | None = None


ANY = Span()


@dataclass(frozen=True, slots=True)
class Releases:
    """A package's releases that a project may run on: a span for each way to install it."""

    spans: tuple[Span, ...] = (ANY,)
    # The user named the oldest release in a setting, which takes the place of the project's files.
    is_setting: bool = False
    # Where none is declared, the oldest that the project's instructions name.
    in_prose: Version | None = None

    @property
    def is_declared(self) -> bool:
        return any(span != ANY for span in self.spans)

    @property
    def oldest(self) -> Version | None:
        """The oldest release that is named as supported. It need not be a floor."""
        return min((floor for floor, _ in self.spans if floor), default=None)

    def surely_from(self, version: Version) -> bool:
        """Whether a declared floor rules out all that is older. A safe rewrite needs this."""
        return all(floor and floor >= version for floor, _ in self.spans)

    def may_be_from(self, version: Version) -> bool:
        """Whether the project may run on this release or later: true unless a cap says not."""
        return any(limit is None or limit > version for _, limit in self.spans)

    def declared_before(self, version: Version) -> bool:
        """Whether the project says that it runs on an older release. Silence does not say so."""
        return any(
            floor < version if floor else limit and limit <= version for floor, limit in self.spans
        )

    def is_used_before(self, version: Version) -> bool:
        """Prose counts too. That is enough to withhold advice, but never to report or to fix."""
        return self.declared_before(version) or bool(self.in_prose and self.in_prose < version)


_UNDECLARED = Releases()


@dataclass(frozen=True)
class Environment:
    # By package name.
    declared: Mapping[str, Releases] = field(default_factory=dict)
    # Where the libraries are installed, if an environment was found.
    site_folders: tuple[str, ...] = ()

    def releases(self, package: str = "torch") -> Releases:
        return self.declared.get(package, _UNDECLARED)
