"""Finding the configuration that governs a file, and the settings that it comes to."""

import os
from collections.abc import Mapping

from torchlint.core.limits import Limits
from torchlint.core.settings import ConfigurationError, Options, Settings
from torchlint.engine.options import parse_options
from torchlint.engine.selection import matching, named_selectors, selected_codes
from torchlint.project.installed import prefix_of, site_folders
from torchlint.project.layout import ancestors, read_text
from torchlint.project.patterns import Patterns
from torchlint.project.toml import lookup, parse_toml


class Configuration:
    """A file's options, whose patterns are relative to `base`, under a front end's overrides."""

    def __init__(self, base: str, options: Options, overrides: Options) -> None:
        self.excludes = (Patterns(base, options.exclude), Patterns(os.getcwd(), overrides.exclude))
        self._per_file_ignores = [
            (Patterns(base, [pattern.removeprefix("!")]), pattern.startswith("!"), matching(codes))
            for pattern, codes in options.per_file_ignores + overrides.per_file_ignores
        ]
        self._codes = selected_codes([options, overrides])
        self._selectors = named_selectors([options, overrides])
        self._show_held_back = options.show_held_back or overrides.show_held_back
        self._target_torch = overrides.target_torch or options.target_torch
        self._python = _python(os.getcwd(), overrides.python, "--python") or _python(
            base, options.python, "the setting `python`"
        )
        self._unsafe_fixes = bool(
            options.unsafe_fixes if overrides.unsafe_fixes is None else overrides.unsafe_fixes
        )
        default = Limits()
        self._limits = Limits(
            overrides.max_file_size or options.max_file_size or default.max_file_size,
            overrides.max_depth or options.max_depth or default.max_depth,
        )

    def settings(self, path: str) -> Settings:
        codes = self._codes
        for patterns, negated, ignored in self._per_file_ignores:
            if patterns.matches(path) != negated:
                codes -= ignored
        return Settings(
            codes,
            self._target_torch,
            self._unsafe_fixes,
            self._limits,
            selectors=self._selectors,
            show_held_back=self._show_held_back,
            python=self._python,
        )


class Configurations:
    """Each folder's configuration, or the one in `file` for all. Raises ConfigurationError."""

    def __init__(self, overrides: Options | None = None, file: str | None = None) -> None:
        self._overrides = overrides or Options()
        self._by_folder: dict[str, Configuration | None] = {}
        self._searches = file is None
        options = Options() if file is None else _read_named_file(file)
        self._fallback = Configuration(os.getcwd(), options, self._overrides)

    def of_folder(self, folder: str) -> Configuration:
        if self._searches:
            for path in ancestors(folder):
                if path not in self._by_folder:
                    self._by_folder[path] = self._read_folder(path)
                if configuration := self._by_folder[path]:
                    return configuration
        return self._fallback

    def settings(self, path: str) -> Settings:
        return self.of_folder(os.path.dirname(path)).settings(path)

    def _read_folder(self, folder: str) -> Configuration | None:
        path = os.path.join(folder, "pyproject.toml")
        text = read_text(path)
        # Another tool's malformed file, such as a project template, is not our business.
        if "torchlint" not in text:
            return None
        options = _tool_table(_parse(text, path), path)
        return None if options is None else Configuration(folder, options, self._overrides)


def _python(base: str, given: str | None, origin: str) -> str | None:
    if given is None:
        return None
    # Not its real path: an environment's interpreter is a link to one outside it.
    path = os.path.normpath(os.path.join(base, given))
    if not os.path.exists(path) and os.path.basename(given) == given:
        from shutil import which

        path = os.path.abspath(which(given) or path)
    if not os.path.exists(path) or not site_folders(prefix_of(path)):
        raise ConfigurationError(
            f"{origin}: found no site-packages for {path}; name an environment or its interpreter"
        )
    return path


def _read_named_file(path: str) -> Options:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise ConfigurationError(f"{path}: cannot read the configuration file")
    document = _parse(read_text(path), path)
    if "tool" in document or os.path.basename(path) == "pyproject.toml":
        return _tool_table(document, path) or Options()
    return parse_options(document, f"{path}: ")


def _parse(text: str, path: str) -> Mapping[str, object]:
    try:
        return parse_toml(text)
    except ValueError as error:
        raise ConfigurationError(f"{path}: invalid TOML: {error}") from error


def _tool_table(document: Mapping[str, object], path: str) -> Options | None:
    table = lookup(document, "tool", "torchlint")
    if table is None:
        return None
    if not isinstance(table, dict):
        raise ConfigurationError(f"{path}: tool.torchlint: expected a table")
    return parse_options(table, f"{path}: tool.torchlint.")
