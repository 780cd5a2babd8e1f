"""A second look at a file, with the code of the installed libraries that it uses in sight.

What torchlint knows of a library by name, such as how Hugging Face models checkpoint, holds in the
first look. So the second only adds findings, for the rules that turn on what a layer saves.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torchlint.rules.context import Context

_FAMILIES = ("TL1", "TL208")


def may_gain(code: str) -> bool:
    return code.startswith(_FAMILIES)


@contextmanager
def second_look(context: Context) -> Iterator[Context | None]:
    """A context with libraries in sight, or None if they explain nothing that was met."""
    project, environment = context.project, context.environment
    with project.reading_libraries(environment.site_folders):
        second = Context(context.module, project, environment, context.only)
        yield second if project.met_a_library() else None
