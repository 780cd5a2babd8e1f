"""The formats of `--format`. Their text holds colour codes, which click strips when it prints."""

from collections.abc import Sequence
from importlib import import_module

from torchlint.engine.reports import Report

# Each is a module of this package with a `render`, imported only when it is chosen.
FORMATS = ("concise", "full", "json", "sarif", "github")


def render(format_name: str, reports: Sequence[Report], counts_only: bool = False) -> str:
    if counts_only:
        from torchlint.output.statistics import render_json, render_table

        return render_json(reports) if format_name == "json" else render_table(reports)
    text: str = import_module(f"torchlint.output.{format_name}").render(reports)
    return text
