"""Judging advice against the releases that a project supports."""

from torchlint.core.environment import Environment, Version


def torchvision_has(environment: Environment, since: Version, with_torch: Version) -> bool | None:
    """None if unknown. Each torchvision needs one release of torch, so that tells too."""
    vision, torch = environment.releases("torchvision"), environment.releases()
    if vision.surely_from(since) or torch.surely_from(with_torch):
        return True
    return False if vision.declared_before(since) or torch.is_used_before(with_torch) else None


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
