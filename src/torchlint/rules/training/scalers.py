"""Gradient scalers, which are known by their `scale` or `update`."""

from torchlint.analysis.model.values import Const, Unknown, Value


def may_scale(scaler: Value) -> bool:
    """One whose class is the project's is followed instead."""
    if type(scaler) is not Unknown:
        return False
    enabled = scaler.call and scaler.call.keywords.get("enabled")
    return type(enabled) is not Const or bool(enabled.value)
