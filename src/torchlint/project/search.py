"""The files that a search of a whole project reads."""

from collections.abc import Iterator

from torchlint.project.files import python_files
from torchlint.project.layout import find_root, list_folder, project_folders, top_package


def search_scope(folder: str) -> tuple[str | None, str | None]:
    """The tree to search for a file in `folder`, and a folder to search without descending.

    Without a marked project, `folder` may be a home folder, so only a package counts as a tree.
    """
    root = find_root(folder)
    return (root, None) if root else (top_package(folder), project_folders(folder)[-1])


def scope_files(tree: str | None, flat_folder: str | None) -> Iterator[str]:
    if flat_folder:
        yield from (path for path in list_folder(flat_folder) if path.endswith(".py"))
    if tree:
        yield from python_files(tree)
