"""The rules' manual, as `--explain`, `--list-rules` and the pages under docs/ show it."""

from collections.abc import Collection

from torchlint.rules.rule import Rule

FIXES = {
    "safe": "`--fix` can fix it.",
    "unsafe": "`--fix --unsafe-fixes` can fix it.",
    "none": "It has no automatic fix.",
}
EXAMPLE_HEADING = "\n## Example\n"
EXAMPLE_IMPORTS = """
The examples assume `import torch`, `import torch.nn.functional as F`, `from torch import nn` and
`from torch.utils.checkpoint import checkpoint`.
"""


def page(rule: Rule) -> str:
    """A rule's page in Markdown."""
    status = "On by default." if rule.default else f"Off without `--extend-select {rule.code}`."
    body = rule.page.strip().removeprefix(rule.summary)
    body = body.replace(EXAMPLE_HEADING, EXAMPLE_HEADING + EXAMPLE_IMPORTS)
    return f"# {rule.code}: {rule.name}\n\n{rule.summary}\n\n{status} {FIXES[rule.fix]}{body}\n"


def listing(rules: Collection[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "".join(
        f"{rule.code}  {rule.name:<{width}}  {'on' if rule.default else 'off':<3}  "
        f"{rule.fix.replace('none', 'no') + ' fix':<10}  {rule.summary}\n"
        for rule in rules
    )
