"""An attribute of a model is read on its DataParallel or DistributedDataParallel wrapper.

The wrapper does not forward attributes. The model is its `.module`. On several GPUs, accelerate's
`prepare` returns such a wrapper, and `unwrap_model` gives the model.

## Error

```text
'DataParallel' object has no attribute
```

## Example

```python
model = nn.DataParallel(nn.Linear(4, 2))
print(model.out_features)
```

## Use instead

```python
model = nn.DataParallel(nn.Linear(4, 2))
print(model.module.out_features)
```

## Fix safety

Going through `.module` is safe where the value is always a DataParallel wrapper, and no code of the
project may give another object an attribute of that name. It is unsafe for DistributedDataParallel,
because a step that goes around that wrapper does not synchronise its gradients. Where the model is
wrapped only sometimes there is no fix.

## Known misses

- Models that are wrapped by code which the analysis does not follow to the read.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from torchlint.analysis.model.distribution import Branch, Wrapping
from torchlint.analysis.model.events import Invocation, Journal, Load, frame_of
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.values import Class
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.assignments import sources
from torchlint.analysis.query.statements import ancestors, tests_remainder
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.knowledge import wrappers
from torchlint.knowledge.names import WRAPPERS
from torchlint.knowledge.wrappers import DATA_PARALLEL
from torchlint.project.index.outline import ANY_NAME
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.replication import is_wrapper
from torchlint.rules.rule import rule


@dataclass(frozen=True, slots=True)
class MissingAttribute:
    load: Load
    is_always_wrapped: bool  # no run has anything but the wrapper there
    is_prepared: bool  # accelerate has made the wrapper, which it does only on several GPUs


def missing_attributes(journal: Journal) -> Iterator[MissingAttribute]:
    sites: defaultdict[nodes.Node, list[Load]] = defaultdict(list)
    for load in journal.all(Load):
        if load.place.in_project and type(load.place.node) is nodes.Attribute:
            sites[load.place.node].append(load)
    prepared = {
        wrapping.wrapper for wrapping in journal.all(Wrapping) if wrapping.framework == "accelerate"
    }
    for loads in sites.values():
        missing = list(filter(_is_missing, loads))
        if first := next((load for load in missing if _raises(journal, load)), None):
            if first.owner not in prepared:
                yield MissingAttribute(first, missing == loads and _follows_wrap(first), False)
            elif not _is_for_one_process(journal, first) and not _asks_for_kind(first):
                yield MissingAttribute(first, False, True)


def _follows_wrap(load: Load) -> bool:
    """Whether a load reads a variable that its function last sets, always, to the wrapper."""
    read, made = load.place, load.owner.made
    variable = getattr(read.node, "value", None)
    if type(variable) is not nodes.Name or not read.shares_call_with(made):
        return False
    own = [each for each in bindings(read.code) if each.name == variable.name]
    if not own or sources(own[-1].value, own[-1].statement, ()) != [made.node]:
        return False
    last, around = own[-1].statement, ancestors(read)
    return any(
        last in block and inner in block[block.index(last) + 1 :]
        for inner, outer in pairwise(around)
        for block in (getattr(outer, "body", []), getattr(outer, "otherwise", []))
        if type(block) is list
    )


def _is_missing(load: Load) -> bool:
    own = wrappers.ATTRIBUTES.get(load.owner.layer)
    if own is None or load.store or (load.owner.cls and _may_define(load.owner.cls, load.name)):
        return False
    return load.name not in own and not load.name.startswith("_")


def _may_define(wrapper: Class, name: str) -> bool:
    """Whether a subclass of a wrapper may have an attribute, or pass it on to the model."""
    if not all(
        type(base) is Class or getattr(base, "name", "") in WRAPPERS for base in wrapper.mro or ()
    ):
        return True
    written = nodes.names_in(*(base.node for base in wrapper.project_mro))
    written.update(method.name for method in wrapper.methods)
    return not written.isdisjoint((name, "__getattr__", "__getattribute__", "setattr", "__dict__"))


def _raises(journal: Journal, load: Load) -> bool:
    # Two wrappers around one model come from flags that no real run combines.
    parent = queries.parent_of(load.owner)
    if load.is_caught or (parent and is_wrapper(parent)):
        return False
    # A wrap may need a changed default. Some iteration takes a branch such as `if step % n == 0`.
    runs = [load.place.frame.guard, load.owner.born]
    for branch in journal.by(Branch, frame_of).get(load.place.frame, ()):
        if branch.time < load.time <= branch.end and tests_remainder(branch.test):
            runs.append(branch.holds if journal.logic.implies(load.guard, branch.holds) else TRUE)
    return journal.logic.can_happen(journal.logic.all_of(*runs), load.guard)


def _is_for_one_process(journal: Journal, load: Load) -> bool:
    """Whether another branch of the function unwraps the model, so that this one need not."""
    reads = journal.by(Load, frame_of).get(load.place.frame, [])
    calls = journal.by(Invocation, frame_of).get(load.place.frame, [])
    unwrappings = [
        *(read for read in reads if read.owner is load.owner and read.name == "module"),
        *(call for call in calls if callees.name(call) == "unwrap_model"),
    ]
    return any(not journal.logic.overlap(other.guard, load.guard) for other in unwrappings)


def _asks_for_kind(load: Load) -> bool:
    """Whether the function asks how accelerate distributes: FSDP and DeepSpeed wrap differently."""
    return "distributed_type" in nodes.names_in(load.place.code)


@rule(
    "TL308",
    "attribute-read-on-wrapper",
    __doc__,
    fix="safe",
    errors=(r"'(Distributed)?DataParallel' object has no attribute",),
)
def check(context: Context) -> Iterator[Finding]:
    for missing in missing_attributes(context.journal):
        node, name, wrapper = missing.load.place.node, missing.load.name, missing.load.owner
        if _is_set_on_any_object(context, "__getattr__"):
            return  # a patch that makes wrappers forward attributes
        remedy = (
            f" on several GPUs; write `unwrap_model(...).{name}`"
            if missing.is_prepared
            else f"; write `.module.{name}`"
        )
        edit = Edit(node.end - len(name), node.end, f"module.{name}")
        # Whatever goes around DDP's wrapper trains without synchronising its gradients.
        safe = wrapper.layer == DATA_PARALLEL and not any(
            _is_set_on_any_object(context, each) for each in (name, ANY_NAME)
        )
        fix = make_fix("go through `.module`", edit, safe=safe)
        yield Finding(
            node,
            f"{context.quote(node)} is read on the {wrapper.layer.rpartition('.')[2]} wrapper "
            f"({context.line(wrapper.made)}), which has no such attribute, so it will raise "
            f"AttributeError{remedy}",
            [(wrapper.made, "wrapped here")],
            fix if missing.is_always_wrapped else None,
        )


def _is_set_on_any_object(context: Context, name: str) -> bool:
    around = context.surroundings
    return bool(around.files_with_attribute(name, "store"))
