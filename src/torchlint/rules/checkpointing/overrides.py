"""The keywords that an override must accept, for the releases that a project runs on."""

from collections.abc import Mapping

from torchlint.core.environment import Releases, Version
from torchlint.ir import nodes


def refused_keyword(
    method: nodes.Function, passed: Mapping[str, Version], releases: Releases
) -> tuple[str, str] | None:
    """A keyword that the library passes and the method lacks, and the release that passes it."""
    if any(parameter.kind == "**" for parameter in method.parameters):
        return None
    accepted = {parameter.name for parameter in method.parameters}
    for keyword, since in passed.items():
        # Code that declares no version and takes the first keywords is written for their releases.
        matters = releases.is_declared or since == min(passed.values())
        if keyword not in accepted and matters and releases.may_be_from(since):
            return keyword, f"{since[0]}.{since[1]}"
    return None
