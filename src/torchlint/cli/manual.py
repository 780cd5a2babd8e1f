"""`--explain` and `--list-rules`."""

import click

from torchlint.core.settings import ConfigurationError
from torchlint.engine.options import nearest
from torchlint.output import manual
from torchlint.rules.registry import RULES


def explain(name: str) -> None:
    by_name = {rule.name: rule for rule in RULES.values()}
    rule = RULES.get(name.upper()) or by_name.get(name)
    if rule is None:
        guess = nearest(name, [*RULES, *by_name])
        raise ConfigurationError(f"--explain: unknown rule `{name}`; did you mean `{guess}`?")
    click.echo(manual.page(rule), nl=False)


def list_rules() -> None:
    click.echo(manual.listing([RULES[code] for code in sorted(RULES)]), nl=False)
