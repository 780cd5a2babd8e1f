"""The analysis of this code was cut short, so a bug in it may go unreported.

Each class, function and script has a budget of its own. When that runs out, the analysis goes on
with less precision: it follows no more calls, shortens loops and forgets how conditions are
related. What it had proven is still reported. Each rule has a budget for a file too, and
ends when that runs out.

The summary of a run always counts these places. Select this rule to have them named.
The code is not at fault, and there is nothing to mend in it.
"""

from collections.abc import Iterator

from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL091", "analysis-cut-off", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for node, reason in context.cut_offs.items():
        is_script = type(node) is nodes.Module
        yield Finding(
            nodes.Node(0, 0) if is_script else node,
            f"{'this file' if is_script else context.quote(node)} was checked only in part, "
            f"because {reason}",
        )
