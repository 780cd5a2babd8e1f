"""The log of a sum of exponentials overflows, which `torch.logsumexp` does not.

In float32 it takes a value above 88, and in float16 one above 11. Bounded inputs are fine, so the
rule is off by default. It is quiet when the exponent is a difference, as after taking off the
maximum.

## Example

```python
x = torch.tensor([100.0, 0.0])
assert torch.log(torch.sum(torch.exp(x), dim=0)) == 100
```

## Use instead

```python
x = torch.tensor([100.0, 0.0])
assert torch.logsumexp(x, dim=0) == 100
```

## Fix safety

Unsafe: the results change in their last digits. There is a fix only when the sum has a `dim`, and
no other argument than `keepdim`.

## Known misses

- Steps that are spread over several statements, and a final `.log()`.
"""

from collections.abc import Iterator

from torchlint.analysis.query.references import Reference
from torchlint.ir import nodes
from torchlint.rules.api.formulas import only_argument, stable_call
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL511", "log-of-summed-exp", __doc__, fix="unsafe", default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for reference, call in context.references.calls("torch.log"):
        terms, options = _operand(context, reference, only_argument(call), "sum")
        exponent, others = _operand(context, reference, terms, "exp")
        if exponent and not others and not _is_shifted(context, reference, exponent):
            keywords = [option.keyword for option in options]
            is_exact = {"", "dim"} & set(keywords) and set(keywords) <= {"", "dim", "keepdim"}
            yield Finding(
                call,
                f"the exponential overflows when {context.quote(exponent)} is large, and the log "
                "is then infinite; use `torch.logsumexp`",
                fix=stable_call(context, reference, call, "logsumexp", exponent, *options)
                if is_exact
                else None,
            )


def _is_shifted(context: Context, reference: Reference, exponent: nodes.Node) -> bool:
    sources = [exponent]
    if type(exponent) is nodes.Name:
        sources = context.references.bindings(exponent.name, reference.path)
    values = [node.value if type(node) is nodes.Assign else node for node in sources]
    return any(getattr(value, "operator", "") == "sub" for value in values)


def _operand(
    context: Context, reference: Reference, node: nodes.Node | None, name: str
) -> tuple[nodes.Node | None, list[nodes.Argument]]:
    """The `x` and the other arguments of `torch.name(x, ...)` or `x.name(...)`."""
    if type(node) is not nodes.Call:
        return None, []
    function, arguments = node.function, node.arguments
    imported = context.references.resolved(function, reference.path)
    if imported == f"torch.{name}" and arguments and not arguments[0].keyword:
        return arguments[0].value, arguments[1:]
    if not imported and type(function) is nodes.Attribute and function.name == name:
        return function.value, arguments
    return None, []
