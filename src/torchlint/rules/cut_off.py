"""The analysis of this code was cut short, so a bug in it may go unreported.

Each class, function and script has a budget of its own. When that runs out, the analysis goes on
with less precision: it follows no more calls, shortens loops and forgets how conditions are
related. What it had proven is still reported. Each rule has a budget for a file too, and
ends when that runs out.

The summary of a run always counts these places. Select this rule to have them named.

The code is not at fault, and there is nothing to mend in it. `torchlint --run` has no budget: it
checks whatever a real run reaches, for the faults that it knows. If a file was checked without
some of the scripts that may use it, check the folder that holds them all.
"""

import os
from collections.abc import Iterator

from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL091", "analysis-cut-off", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    module = context.module
    for node, reason in context.cut_offs.items():
        place: nodes.Node
        if isinstance(node, nodes.Function | nodes.Class):
            place, name = node, _qualified(node, module.ir)
        else:
            place, name = nodes.Node(0, 0), os.path.basename(module.source.path)
        yield Finding(
            place,
            f"`{name}` was checked only in part, because {reason}; "
            "to check it as it really runs, use `torchlint --run`",
        )


def _qualified(node: nodes.Function | nodes.Class, module: nodes.Module) -> str:
    if node in module.body:
        return node.name
    owners = (n for n in nodes.find(nodes.Class, module) if node in n.body)
    return ".".join([*(owner.name for owner in owners), node.name])
