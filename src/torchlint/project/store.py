"""Files that keep results between runs. Whatever goes wrong with one, it is only a miss."""

import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.util import find_spec
from typing import TypeVar

T = TypeVar("T")

CACHE_FOLDER = ".torchlint_cache"  # at the root of a project
DAY = 24 * 60 * 60
MAX_AGE = 30 * DAY
MAX_TOTAL_BYTES = 500 << 20
MAX_ENTRY_BYTES = 100 << 20
ENTRY_NAME = re.compile(r"[0-9a-f]{32}(?:\.\w+\.tmp)?")
MARKERS = {
    ".gitignore": "*\n",
    # Backup tools leave out a folder that holds this.
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
}


def digest(content: str | bytes) -> str:
    data = content.encode("utf-8", "surrogatepass") if isinstance(content, str) else content
    return blake2b(data, digest_size=16).hexdigest()


class Store:
    """Each slot holds one value, with the key of all that the value was computed from.

    A new value replaces the old, so edits and upgrades do not pile up.
    """

    def __init__(self, folder: str) -> None:
        # `folder` may be one that the user keeps other things in, which git must not ignore.
        self._folder = os.path.join(os.path.abspath(folder), "entries")
        self._build = _build_digest()
        self._is_prepared = False

    def read(self, slot: str, key: str, load: Callable[[bytes], T]) -> T | None:
        path, header = self._path(slot), self._header(slot, key)
        # `load` may raise anything at all on data that torchlint did not write.
        with suppress(Exception):
            if stat.S_ISREG(os.lstat(path).st_mode):
                with open(path, "rb") as file:
                    if file.read(len(header)) == header:
                        return load(_decompress(file.read()))
        return None

    def write(self, slot: str, key: str, dump: Callable[[], bytes]) -> None:
        path = self._path(slot)
        temporary = f"{path}.{os.urandom(8).hex()}.tmp"
        try:
            self._prepare()
            content = self._header(slot, key) + zlib.compress(dump(), 1)
            with open(temporary, "xb") as file:
                file.write(content)
            os.replace(temporary, path)
        except (OSError, RecursionError):
            with suppress(OSError):
                os.unlink(temporary)

    def remove_unfinished(self) -> None:
        """After an interrupt: remove the entries that were being written."""
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if ENTRY_NAME.fullmatch(name) and name.endswith(".tmp"):
                    os.unlink(os.path.join(self._folder, name))

    def prune(self) -> None:
        """At most once a day, remove the entries that are too old or past the size limit."""
        stamp, now = self._path("pruned"), time.time()
        with suppress(OSError):
            if os.path.exists(stamp) and abs(now - os.stat(stamp).st_mtime) < DAY:
                return
            self._prepare()
            self.write("pruned", "", bytes)
            with os.scandir(self._folder) as listing:
                entries = [(e.path, os.lstat(e)) for e in listing if ENTRY_NAME.fullmatch(e.name)]
            total = 0
            for path, status in sorted(entries, key=lambda entry: -entry[1].st_mtime):
                total += status.st_size
                if total > MAX_TOTAL_BYTES or now - status.st_mtime > MAX_AGE:
                    os.unlink(path)

    def _path(self, slot: str) -> str:
        return os.path.join(self._folder, digest(slot))

    def _header(self, slot: str, key: str) -> bytes:
        return digest(f"{self._build}\0{slot}\0{key}").encode()

    def _prepare(self) -> None:
        if self._is_prepared:
            return
        # A cloned repository could lead a link anywhere.
        if os.path.islink(self._folder):
            raise NotADirectoryError(self._folder)
        os.makedirs(self._folder, exist_ok=True)
        for name, content in MARKERS.items():
            with suppress(FileExistsError), open(os.path.join(self._folder, name), "x") as file:
                file.write(content)
        self._is_prepared = True


class MemoryStore(Store):
    """A store that lasts as long as its process, and may stand in front of one on disk."""

    def __init__(self, disk: Store | None = None) -> None:
        self.writes_to_disk = True
        self._disk = disk
        self._slots: dict[str, tuple[str, bytes]] = {}

    def read(self, slot: str, key: str, load: Callable[[bytes], T]) -> T | None:
        stored_key, data = self._slots.get(slot, (None, b""))
        if stored_key == key and (found := load(data)) is not None:
            return found
        return self._disk.read(slot, key, load) if self._disk else None

    def write(self, slot: str, key: str, dump: Callable[[], bytes]) -> None:
        with suppress(RecursionError):
            data = dump()
            self._slots[slot] = key, data
            if self._disk and self.writes_to_disk:
                self._disk.write(slot, key, lambda: data)


def _decompress(data: bytes) -> bytes:
    decompressor = zlib.decompressobj()
    content = decompressor.decompress(data, MAX_ENTRY_BYTES)
    # zlib has compared its checksum only if it reached the end.
    if not decompressor.eof:
        raise ValueError("truncated")
    return content


@cache
def _build_digest() -> str:
    """Changes with torchlint's own code and data, with LibCST's version and with Python's."""
    hashed = blake2b(sys.version.encode(), digest_size=16)
    for path in _build_files():
        with suppress(OSError), open(path, "rb") as file:
            hashed.update(file.read())
    return hashed.hexdigest()


def _build_files() -> Iterator[str]:
    for folder, children, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        children[:] = sorted(set(children) - {"__pycache__"})
        yield from (os.path.join(folder, name) for name in sorted(names))
    # Importing LibCST, or importlib.metadata, would be a large part of a warm run.
    if (libcst := find_spec("libcst")) and libcst.origin:
        yield os.path.join(os.path.dirname(libcst.origin), "_version.py")
