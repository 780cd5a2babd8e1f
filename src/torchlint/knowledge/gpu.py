"""What CUDA's kernels save for backward beyond what the CPU's do.

Measured with torch 2.11 and CUDA 13.0. The operator table, which is probed anew, has the CPU's.
"""

from torchlint.knowledge.operators import Save


def _all(*tensors: str) -> tuple[Save, ...]:
    return tuple(Save(tensor, needed_by=()) for tensor in tensors)


# By the short name of the operator or layer. Each is saved if anything requires grad.
SAVES = {
    "RNN": _all("input", "hx", "result.0"),
    "GRU": _all("input", "hx", "result.0"),
    "LSTM": _all("input", "hx", "result.0"),
    "LSTMCell": _all("result.1"),
}
