"""uv's workspaces, whose members share the lock file and the environment at their root."""

import os
from fnmatch import fnmatchcase

from torchlint.project.layout import ancestors, holds, read_text
from torchlint.project.toml import lookup, parse_toml


def workspace_root(member: str) -> str | None:
    """The root of a project's workspace. As in uv, only the nearest pyproject.toml counts."""
    if not holds(member, "pyproject.toml"):
        return None
    above = ancestors(os.path.dirname(member))
    root = next((folder for folder in above if holds(folder, "pyproject.toml")), None)
    if root is None:
        return None
    try:
        document = parse_toml(read_text(os.path.join(root, "pyproject.toml")))
    except ValueError:
        return None

    def is_listed(key: str) -> bool:
        patterns = lookup(document, "tool", "uv", "workspace", key)
        relative = os.path.relpath(member, root)
        return isinstance(patterns, list) and any(
            fnmatchcase(relative, os.path.normpath(str(pattern))) for pattern in patterns
        )

    return root if is_listed("members") and not is_listed("exclude") else None
