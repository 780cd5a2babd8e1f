"""The project-wide facts that rules may depend on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

Version = tuple[int, int]


@dataclass(frozen=True)
class Environment:
    # The oldest torch that the code must run on, if anything says so.
    torch: Version | None = None
    # The oldest declared version of the other libraries that rules ask about, by package name.
    libraries: Mapping[str, Version] = field(default_factory=dict)
    # These may read the whole project, so they run only once a rule asks.
    search_for_data_parallel: Callable[[], bool] = lambda: False
    search_for_exports: Callable[[], Iterable[str]] = tuple

    @cached_property
    def uses_data_parallel(self) -> bool:
        return self.search_for_data_parallel()

    @cached_property
    def exports(self) -> tuple[str, ...]:
        """The names that other files may import from this one, with "*" for all."""
        return tuple(sorted(self.search_for_exports()))
