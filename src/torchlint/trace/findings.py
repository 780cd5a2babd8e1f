"""What the tracer has found, before its stacks become lines."""

from dataclasses import dataclass, replace

from torchlint.core.diagnostics import Diagnostic, Location, Related
from torchlint.trace.stacks import Stack, locate

NOWHERE = Location("<unknown>", 1, 1, 1, 1)
COMPILED = (
    "; this lies inside a compiled region, which is not traced: "
    "run with TORCHDYNAMO_DISABLE=1 to see the line"
)


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    stack: Stack
    # Each with its label. Those without a stack are left out.
    others: tuple[tuple[Stack | None, str], ...] = ()
    # Otherwise it would take more devices than this run has.
    is_reached: bool = True

    def with_places(self, *others: tuple[Stack | None, str]) -> "Finding":
        return replace(self, others=self.others + others)

    def diagnostic(self) -> Diagnostic:
        stack = self.stack
        location = locate(stack.spot) if stack.spot else NOWHERE
        related = [*_in_library(stack)]
        related += [Related(locate(caller), "called from here") for caller in stack.user[1:2]]
        for other, label in self.others:
            if other and other.spot:
                where = " (in a compiled region)" if other.is_compiled else ""
                related.append(Related(locate(other.spot), label + where))
                related += _in_library(other)
        message = self.message + (COMPILED if stack.is_compiled else "")
        return Diagnostic(
            self.code, message, location, tuple(related), is_reached_fault=self.is_reached
        )


def _in_library(stack: Stack) -> list[Related]:
    return (
        [Related(locate(stack.library), "in the library")] if stack.user and stack.library else []
    )
