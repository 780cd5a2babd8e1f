"""Write the rules' manual and table of codes: `python -m tools.rule_pages`."""

from pathlib import Path

from torchlint.output.manual import page
from torchlint.rules.registry import RULES

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
CODES = ROOT / "src" / "torchlint" / "rules" / "codes.py"
NOTICE = "<!-- Written by `python -m tools.rule_pages` from the rules' source files. -->\n\n"
INTRODUCTION = """# Rules

`torchlint --list-rules` prints this list, and `torchlint --explain CODE` a rule's page. The fix is
the best that a rule can offer: a single finding may get an unsafe one, or none. A rule that is off
by default runs with `--extend-select CODE`.
"""
FAMILIES = {
    "TL0": "Unchecked files and unused suppressions",
    "TL1": "In-place operations and graph lifetime",
    "TL2": "Gradient checkpointing and `save_for_backward`",
    "TL3": "Module state and DataParallel replicas",
    "TL4": "Training loops",
    "TL5": "Removed, deprecated and unsafe API",
    "TL6": "DistributedDataParallel and FSDP",
    "TL7": "Devices, dtypes and saved files",
    "TL8": "Faults that only a run shows",
}
TABLE_HEAD = "| Code | Name | Finds | Fix | Default |\n|---|---|---|---|---|\n"
CODES_MODULE = '''"""The rules' codes. Written by `python -m tools.rule_pages` from the registry.

Every run must know them, and importing the rules takes longer than all of a warm run.
"""

from functools import cache


@cache
def defaults() -> dict[str, bool]:
    """Every code, and whether its rule is on by default."""
    return {{
{rows}    }}
'''


def index() -> str:
    tables: dict[str, str] = {}
    for code, rule in sorted(RULES.items()):
        summary, default = rule.summary.replace("|", r"\|"), "on" if rule.default else "off"
        row = f"| [{code}](rules/{code}.md) | {rule.name} | {summary} | {rule.fix} | {default} |\n"
        tables[code[:3]] = tables.get(code[:3], TABLE_HEAD) + row
    return INTRODUCTION + "".join(
        f"\n## {family}: {FAMILIES[family]}\n\n{table}" for family, table in tables.items()
    )


def pages() -> dict[Path, str]:
    texts = {DOCS / "rules" / f"{code}.md": page(rule) for code, rule in RULES.items()}
    return {path: NOTICE + text for path, text in {DOCS / "rules.md": index(), **texts}.items()}


def codes_module() -> str:
    rows = (f'        "{code}": {rule.default},\n' for code, rule in sorted(RULES.items()))
    return CODES_MODULE.format(rows="".join(rows))


def written() -> list[Path]:
    return [*DOCS.glob("rules.md"), *DOCS.glob("rules/*.md")]


def main() -> None:
    current = pages()
    for path in set(written()) - set(current):
        path.unlink()
    (DOCS / "rules").mkdir(exist_ok=True)
    for path, text in {**current, CODES: codes_module()}.items():
        path.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
