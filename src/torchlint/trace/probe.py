"""Finding out, at the start, which of the hooks take effect in this torch.

No probe runs a real backward or checkpoint. Those would start autograd's threads or a GPU's
driver, before the program has forked or chosen its devices.
"""

from collections.abc import Callable, Iterator
from inspect import unwrap
from typing import Any, NoReturn

import torch
import torch.utils.checkpoint
from torch import Tensor

from torchlint.trace.mode import Mode


class Seen(BaseException):
    """The probe has reached the observer."""


class Witness:
    """Stands in for the observer, and waits for one of its methods to be called."""

    def __init__(self, method: str) -> None:
        setattr(self, method, self._stop)

    def _stop(self, *_: Any) -> NoReturn:
        raise Seen

    def quietly(self, note: Callable[..., Any], *args: Any) -> Any:
        return note(*args)

    def operation(self, name: str, run: Any, args: Any, kwargs: Any, caller: Any = None) -> Any:
        return run(*args, **kwargs)

    def segment(self, *_: Any) -> None:
        return None


def _checkpoint(tensor: Tensor, is_reentrant: bool) -> None:
    # Its wrapper would import the compiler, which takes seconds.
    checkpoint = unwrap(torch.utils.checkpoint.checkpoint)
    checkpoint(torch.neg, tensor, use_reentrant=is_reentrant, preserve_rng_state=False)


# What each probe is about, the findings that need it, the observer's method, and the probe.
PROBES: tuple[tuple[str, str, str, Callable[[Tensor], object]], ...] = (
    ("operations", "nearly all", "operation", torch.neg),
    ("backward", "nearly all", "backward", torch.autograd.backward),
    ("reentrant checkpoints", "their TL2", "segment", lambda t: _checkpoint(t, True)),
    ("non-reentrant checkpoints", "their TL2", "segment", lambda t: _checkpoint(t, False)),
)


def blind_spots(mode: Mode) -> Iterator[str]:
    for subject, findings, method, probe in PROBES:
        if not _is_seen(mode, method, probe):
            yield (
                f"torchlint: the tracer cannot see {subject} in torch {torch.__version__}, so it "
                f"will miss {findings} findings."
            )


def _is_seen(mode: Mode, method: str, probe: Callable[[Tensor], object]) -> bool:
    observer = mode.observer
    with torch.inference_mode(False), torch.enable_grad():
        with mode.switched(on=False):
            tensor = torch.zeros((), device="cpu", requires_grad=True)
        mode.observer = Witness(method)  # type: ignore[assignment]
        try:
            probe(tensor)
        except Seen:
            return True
        except Exception:
            return False
        finally:
            mode.observer = observer
    return False
