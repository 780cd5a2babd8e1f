"""What the command line asks for."""

import re
from dataclasses import dataclass, fields
from typing import Any

from torchlint.core.settings import ConfigurationError, Options
from torchlint.engine.options import parse_options

STDIN = "-"
# Each option, and those that it cannot be given with.
CONFLICTS = {
    "add_noqa": ("fix",),
    "statistics": ("diff",),
    "traceback": ("fix", "diff", "add_noqa", "stdin_filename"),
    "run": ("fix", "diff", "add_noqa", "stdin_filename", "traceback"),
}


@dataclass(frozen=True, slots=True)
class Request:
    paths: tuple[str, ...]
    stdin_filename: str | None
    force_exclude: bool
    config: str | None
    options: Options
    fix: bool
    diff: bool
    add_noqa: bool
    traceback: str | None
    run: bool  # `paths` are then the program and its arguments
    steps: int | None
    format_name: str | None
    output_file: str | None
    statistics: bool
    exit_zero: bool
    jobs: int | None
    no_cache: bool
    cache_dir: str | None

    @property
    def reads_stdin(self) -> bool:
        return (STDIN in self.paths and not self.run) or self.stdin_filename is not None


def parse_request(values: dict[str, Any]) -> Request:
    """The request in click's values. Values that it has no field for override settings."""
    for name, others in CONFLICTS.items():
        if values[name] and (other := next(filter(values.get, others), None)):
            raise ConfigurationError(f"--{name} cannot be used with --{other}".replace("_", "-"))
    own = {field.name for field in fields(Request)}
    options = _options({name: value for name, value in values.items() if name not in own})
    request = Request(options=options, **{name: values[name] for name in own & values.keys()})
    if request.statistics and request.format_name in ("sarif", "github"):
        raise ConfigurationError(f"--statistics cannot be used with --format {request.format_name}")
    if request.steps and not request.run:
        raise ConfigurationError("--steps needs --run")
    if request.reads_stdin and set(request.paths) - {STDIN}:
        raise ConfigurationError("standard input cannot be checked together with other paths")
    if request.reads_stdin and request.traceback:
        raise ConfigurationError("--traceback cannot check standard input; name files or folders")
    return request


def _options(overrides: dict[str, Any]) -> Options:
    table = {}
    for name, value in overrides.items():
        if value is None or value == ():
            continue
        if isinstance(value, tuple):
            separator = "," if name == "exclude" else r"[,\s]"
            value = [item.strip() for item in re.split(separator, ",".join(value)) if item.strip()]
        table[name.replace("_", "-")] = value
    return parse_options(table)
