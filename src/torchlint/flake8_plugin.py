"""The flake8 plugin. flake8 imports this file at every start, so the engine is imported late."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from argparse import Namespace

    from torchlint.core.diagnostics import Diagnostic
    from torchlint.engine.checker import Checker
    from torchlint.engine.configuration import Configurations


class Plugin:
    _run: ClassVar[Run]

    # flake8 passes arguments by name, and `tree` makes it call once for each file that parses.
    def __init__(self, tree: object, filename: str, lines: list[str]) -> None:
        self._filename = filename
        self._lines = lines

    @classmethod
    def parse_options(cls, options: Namespace) -> None:
        cls._run = Run(options)

    def run(self) -> Iterator[tuple[int, int, str, type[Plugin]]]:
        from torchlint.output.text import printable

        for found in self._run.check(self._filename, self._lines):
            message = f"{found.code} {printable(found.message)}"
            yield found.location.line, found.location.column - 1, message, Plugin


class Run:
    """What the files of one flake8 process share: settings, and the modules that they import."""

    def __init__(self, options: Namespace) -> None:
        self._options = options

    def check(self, filename: str, lines: list[str]) -> tuple[Diagnostic, ...]:
        from dataclasses import replace

        from torchlint.core.settings import ConfigurationError
        from torchlint.engine.discovery import absolute
        from torchlint.engine.hosted import hosted_target, misconfigured

        path = absolute(filename)
        # A file is read afresh, because flake8 takes one that it cannot decode for Latin-1.
        text = "".join(lines) if "-" in self._options.filenames else None
        try:
            target = hosted_target(path, text, self._configurations)
        except ConfigurationError as error:
            return (misconfigured(path, error),)
        if target is None:
            return ()
        settings = replace(target.settings, ignore_noqa=self._options.disable_noqa)
        return self._checker.check(replace(target, settings=settings)).diagnostics

    @cached_property
    def _checker(self) -> Checker:
        from torchlint.engine.checker import Checker

        return Checker()

    @cached_property
    def _configurations(self) -> Configurations:
        from torchlint.core.settings import Options
        from torchlint.engine.configuration import Configurations
        from torchlint.rules.codes import defaults

        # flake8 only filters what is reported, so a rule that it names must be switched on here.
        named = (*(self._options.select or ()), *(self._options.extend_select or ()))
        codes = tuple(code for code in named if code in defaults())
        return Configurations(Options(extend_select=codes))
