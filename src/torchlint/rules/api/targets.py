"""Judging advice against the releases that a project supports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from torchlint.core.diagnostics import Hold
from torchlint.core.environment import Environment, Version
from torchlint.rules.context import Context, Finding

Check = Callable[[Context], Iterable[Finding]]


def held_back_by_prose(check: Check) -> Check:
    """Also count the advice that the rule leaves out because a README names an older torch."""

    def with_held_back(context: Context) -> Iterator[Finding]:
        shown = list(check(context))
        yield from shown
        if named := context.environment.releases().in_prose:
            hold = Hold("newer API", f"the project's README or guide names torch {dotted(named)}")
            reported = {finding.node for finding in shown}
            for finding in check(context.without_targets("torch")):
                if finding.node not in reported:
                    yield replace(finding, hold=hold)

    return with_held_back


def torchvision_has(environment: Environment, since: Version, with_torch: Version) -> bool | None:
    """Whether torchvision has a feature, or None. Its release also follows from torch's."""
    vision, torch = environment.releases("torchvision"), environment.releases()
    if vision.surely_from(since) or torch.surely_from(with_torch):
        return True
    return False if vision.declared_before(since) or torch.is_used_before(with_torch) else None


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
