"""Shorthand for listing many functions that are called alike."""

from collections.abc import Iterator

from tools.operator_table.entries import Overload, resolve
from tools.operator_table.samples import ANY
from torchlint.knowledge.operators import Kind


def function(
    names: str,
    /,
    *,
    keyword_only: str = "",
    variadic: str | None = None,
    returns: Kind | None = None,
    **arguments: object,
) -> list[Overload]:
    """A bare name means the function, the method and their in-place variants, where they exist."""
    return [
        Overload(key, arguments, tuple(keyword_only.split()), variadic, returns)
        for name in names.split()
        for key in _keys(name)
    ]


def on_input(
    names: str,
    /,
    *,
    keyword_only: str = "",
    variadic: str | None = None,
    returns: Kind | None = None,
    **arguments: object,
) -> list[Overload]:
    """The same for functions whose first parameter is `input`, by default any float tensor."""
    arguments = {"input": ANY, **arguments}
    return function(
        names, keyword_only=keyword_only, variadic=variadic, returns=returns, **arguments
    )


def _keys(name: str) -> Iterator[str]:
    namespace, _, attribute = name.rpartition(".")
    if name.startswith("__"):
        keys = [f"Tensor.{name}"]
    elif not namespace:
        keys = [f"{owner}.{name}{suffix}" for owner in ("torch", "Tensor") for suffix in ("", "_")]
    elif namespace == "F":
        keys = [f"torch.nn.functional.{attribute}"]
    else:
        keys = [name if namespace in ("torch", "Tensor") else f"torch.{name}"]
    found = [key for key in keys if resolve(key) is not None]
    if not found:
        raise ValueError(f"torch has no {name}")
    return iter(found)
