"""What one packaging file says, as plain data."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.core.environment import Span

PACKAGES = frozenset(
    {"accelerate", "deepspeed", "diffusers", "lightning", "peft", "pytorch-lightning", "timm"}
    | {"torch", "torchvision", "transformers"}
)


class Requirement(NamedTuple):
    package: str
    span: Span
    # It holds on some installations only: it has a marker, or is one of several alternatives.
    is_conditional: bool = False


@dataclass(frozen=True, slots=True)
class Declarations:
    required: list[Requirement] = field(default_factory=list)
    # Extras, and what is only for the project's developers.
    optional: list[Requirement] = field(default_factory=list)
    # Files in pip's format that are part of this one, relative to its folder.
    includes: list[str] = field(default_factory=list)

    def dump(self) -> bytes:
        return json.dumps([self.required, self.optional, self.includes]).encode()

    @classmethod
    def load(cls, data: bytes) -> "Declarations":
        *groups, includes = json.loads(data)
        required, optional = (
            [
                Requirement(package, Span(*(end and tuple(end) for end in span)), is_conditional)
                for package, span, is_conditional in group
            ]
            for group in groups
        )
        return cls(required, optional, includes)
