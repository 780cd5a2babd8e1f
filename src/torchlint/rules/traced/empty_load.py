"""`load_state_dict` with `strict=False` matches no key, so the model stays as it was.

Only [`torchlint --run`](../tracing.md) reports this. It is quiet if the module is loaded later, if
another module takes the same tensors, or if the same line also makes a load that works. Keys that
differ only by a wrapper's prefix are [TL712](TL712.md).

## Example

```python
saved = nn.ModuleDict({"student": nn.Linear(4, 2)})
model = nn.Linear(4, 2)
model.load_state_dict(saved.state_dict(), strict=False)
assert torch.equal(model.weight, saved["student"].weight)
```

## Use instead

```python
saved = nn.ModuleDict({"student": nn.Linear(4, 2)})
model = nn.Linear(4, 2)
model.load_state_dict({k.removeprefix("student."): v for k, v in saved.state_dict().items()})
assert torch.equal(model.weight, saved["student"].weight)
```

## Fix safety

There is no fix.

## Known misses

- A load that matches some of the keys.
"""

from torchlint.rules.rule import Rule

RULE = Rule("TL805", "load-takes-nothing", __doc__ or "")
