"""The project-wide facts that rules may depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Version = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Environment:
    # The oldest torch that the code must run on, if anything says so.
    torch: Version | None = None
    # The oldest declared version of the other libraries that rules ask about, by package name.
    libraries: Mapping[str, Version] = field(default_factory=dict)
    uses_data_parallel: bool = False
