"""A `load_state_dict` with `strict=False` that takes nothing."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from torchlint.trace import summary
from torchlint.trace.checks.check import Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.stacks import capture

WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")


@dataclass(slots=True)
class Site:
    finding: Finding | None = None
    # Its line, its module or its tensors also take part in a load that works.
    is_excused: bool = False


class LooseLoads(Check):
    topic = summary.LOADS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sites: dict[object, Site] = {}
        # The parameters that were left as they were, and the tensors that were offered in vain.
        self._waiting: IdentityMap[list[Site]] = IdentityMap()
        self._taken: IdentityMap[bool] = IdentityMap()

    def loaded(self, module: nn.Module, state: Mapping[str, Any], result: Any) -> None:
        self.has_looked()
        stack = capture()
        site = self._sites.setdefault((*stack.user, stack.library), Site())
        missing, unexpected = set(result.missing_keys), set(result.unexpected_keys)
        own = dict(nn.Module.named_parameters(module))
        filled = [parameter for name, parameter in own.items() if name not in missing]
        offered = {key: value for key, value in state.items() if isinstance(value, Tensor)}
        taken = [value for key, value in offered.items() if key not in unexpected]
        if filled or taken:
            site.is_excused = True
            for tensor in filled + taken:
                for earlier in self._waiting.pop(tensor) or ():
                    earlier.is_excused = True
            for tensor in taken:
                self._taken[tensor] = True
        # A library may load what is left over, which is often nothing.
        elif own and (state or not stack.library) and not site.finding:
            site.is_excused |= any(tensor in self._taken for tensor in offered.values())
            code, cause = _cause(own, state)
            message = f"this load takes nothing, so `{type(module).__name__}` stays as it was: "
            site.finding = Finding(code, message + cause, stack)
            for tensor in (*own.values(), *offered.values()):
                self._waiting[tensor] = [*(self._waiting.get(tensor) or ()), site]

    def conclude(self) -> None:
        for site in list(self._sites.values()):
            if site.finding and not site.is_excused:
                self.report(site.finding)


def _cause(own: Iterable[str], given: Mapping[str, Any]) -> tuple[str, str]:
    if not given:
        return "TL805", "the state dict is empty"
    bare = {WRAPPERS.sub("", name) for name in own}
    is_wrapped = any(WRAPPERS.sub("", str(key)) in bare for key in given)
    keys = f"its keys are like `{next(iter(own))}`, and the given ones like `{next(iter(given))}`"
    return "TL712" if is_wrapped else "TL805", keys
