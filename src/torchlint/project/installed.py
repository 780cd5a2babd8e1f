"""Where the user's libraries are installed, from the layout of folders. Nothing there is run."""

import os
import sys

from torchlint.project.layout import holds, list_folder, project_folders, read_text
from torchlint.project.workspaces import workspace_root

SITE_NAMES = ("site-packages", "dist-packages")
VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")
LOCAL_NAMES = (".venv", "venv", "env")


def prefix_of(python: str) -> str:
    """The folder of an environment, from that folder itself or from its interpreter."""
    if os.path.isdir(python):
        return python
    folder = os.path.dirname(python)
    return os.path.dirname(folder) if os.path.basename(folder) in ("bin", "Scripts") else folder


def site_folders(prefix: str) -> tuple[str, ...]:
    """The folders that an environment imports from, in order. Empty if it is none."""
    found = []
    for site in _own_sites(prefix) + _system_sites(prefix):
        found += [site, *_added_by_path_files(site)]
    return tuple(dict.fromkeys(found))


def is_in_site_folder(path: str) -> bool:
    return any(part in SITE_NAMES for part in path.split(os.sep))


def likely_prefixes(folder: str) -> tuple[str, ...]:
    """The environments that a file in `folder` may run in, if the user names none."""
    folders = project_folders(folder)
    if workspace := workspace_root(folders[-1]):
        folders.append(workspace)
    local = (prefix for path in folders for prefix in _local_prefixes(path))
    candidates = (*_active_prefixes(), *local)
    return tuple(os.path.abspath(path) for path in candidates if os.path.isdir(path))


def _active_prefixes() -> list[str]:
    named = list(filter(None, map(os.environ.get, VARIABLES)))
    if "PRE_COMMIT" not in os.environ:
        return named
    # pre-commit puts its own environment in VIRTUAL_ENV, but leaves the user's on the PATH.
    on_path = (prefix_of(os.path.join(path, "python")) for path in os.get_exec_path() if path)
    return [*(prefix for prefix in on_path if holds(prefix, "pyvenv.cfg")), *named]


def _local_prefixes(folder: str) -> list[str]:
    pixi = os.path.join(folder, ".pixi", "envs")
    usual = [os.path.join(folder, name) for name in LOCAL_NAMES]
    return [*usual, os.path.join(pixi, "default"), *list_folder(pixi)]


def best_site_folders(prefixes: tuple[str, ...]) -> tuple[str, ...]:
    """The site folders of the first environment with torch. A hook's holds only torchlint."""

    def rank(prefix: str) -> tuple[bool, bool, bool]:
        sites = found[prefix]
        return not any(holds(site, "torch") for site in sites), not sites, prefix == sys.prefix

    found = {prefix: site_folders(prefix) for prefix in prefixes}
    return found[min(found, key=rank)] if found else ()


def _own_sites(prefix: str) -> list[str]:
    if os.path.basename(prefix) in SITE_NAMES:
        return [prefix]
    folders = [os.path.join(prefix, "Lib")]
    for lib in ("local/lib", "lib", "lib64"):
        versions = list_folder(os.path.join(prefix, lib))
        folders += [
            path for path in versions if os.path.basename(path).startswith(("python", "pypy"))
        ]
    sites = (os.path.join(folder, name) for folder in folders for name in SITE_NAMES)
    # lib64, and conda's python3.1, are links to the same folder.
    return list({os.path.realpath(site): None for site in sites if os.path.isdir(site)})


def _system_sites(prefix: str) -> list[str]:
    lines = (line.partition("=") for line in read_text(f"{prefix}/pyvenv.cfg").splitlines())
    settings = {key.strip(): value.strip() for key, _, value in lines}
    if settings.get("include-system-site-packages", "").lower() != "true" or "home" not in settings:
        return []
    return _own_sites(prefix_of(os.path.join(settings["home"], "python")))


def _added_by_path_files(site: str) -> list[str]:
    """Editable installs, and environments that build on others."""
    files = (path for path in list_folder(site) if path.endswith(".pth"))
    lines = (line.strip() for path in files for line in read_text(path).splitlines())
    named = (line for line in lines if line and not line.startswith(("#", "import ", "import\t")))
    folders = (os.path.normpath(os.path.join(site, line)) for line in named)
    return list(filter(os.path.isdir, folders))
