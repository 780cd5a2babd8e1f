"""Judging advice against the oldest version that a project supports."""

from torchlint.core.environment import Version
from torchlint.rules.context import Context

# With no target, a fix is safe if it works on the first torch for Python 3.10.
_ASSUMED = (1, 11)


def may_have(context: Context, since: Version | None) -> bool:
    target = context.environment.torch
    return since is None or target is None or target >= since


def surely_has(context: Context, since: Version | None) -> bool:
    return since is None or (context.environment.torch or _ASSUMED) >= since


def torchvision_has(context: Context, since: Version, with_torch: Version) -> bool | None:
    """None if unknown. Each torchvision needs one release of torch, so that tells too."""
    declared, torch = context.environment.libraries.get("torchvision"), context.environment.torch
    if declared is None and torch is None:
        return None
    return bool((declared and declared >= since) or (torch and torch >= with_torch))


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
