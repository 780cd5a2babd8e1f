"""One-line edits, and how long the language server takes to answer one."""

import ast
import http.client
import json
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from tools.benchmark.measuring import VARIABLES, Command

T = TypeVar("T")

# It gets a finding wherever it runs, which only the interpreter can prove.
FAULT = "torch.ones(2, requires_grad=True).mul_(2)"
PAUSE_SECONDS, PATIENCE_SECONDS = 2, 60


def spread(items: Sequence[T], count: int) -> list[T]:
    """The middle item of each of this many equal parts."""
    count = min(count, len(items))
    return [items[len(items) * (2 * part + 1) // (2 * count)] for part in range(count)]


def statements(text: str, function: str | None = None) -> list[ast.stmt]:
    """The statements in the bodies of all functions, or of those of one name, in order."""
    found = (
        statement
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef) and function in (None, node.name)
        for statement in node.body
        if statement.lineno > node.lineno and not hasattr(statement, "decorator_list")
    )
    return sorted(found, key=lambda statement: statement.lineno)


def inserted(text: str, line: str, before: ast.stmt) -> str:
    lines = text.split("\n")
    indent = lines[before.lineno - 1][: before.col_offset]
    lines.insert(before.lineno - 1, indent + line)
    return "\n".join(lines)


class Editor:
    """Has one file open. The server is paused between edits, so that it disturbs nothing."""

    def __init__(self, server: Command, path: Path) -> None:
        pipe = subprocess.PIPE
        self._server = subprocess.Popen(
            server.arguments, cwd=server.folder, env=VARIABLES, stdin=pipe, stdout=pipe
        )
        self._text, self._document = path.read_text(), {"uri": path.as_uri(), "version": 0}
        self._send("initialize", {"capabilities": {}, "rootUri": server.folder.as_uri()}, id=0)
        item = {**self._document, "languageId": "python", "text": self._text}
        self._send("textDocument/didOpen", {"textDocument": item})
        self._diagnostics()
        self._server.send_signal(signal.SIGSTOP)

    def seconds_to_show(self, before: ast.stmt) -> float:
        """From adding FAULT, above any earlier edit, until its finding is published."""
        self._document["version"] += 1
        self._text = inserted(self._text, FAULT, before)
        changes = [{"text": self._text}]
        self._server.send_signal(signal.SIGCONT)
        start = time.perf_counter()
        self._send(
            "textDocument/didChange", {"textDocument": self._document, "contentChanges": changes}
        )
        give_up = threading.Timer(PATIENCE_SECONDS, self._server.kill)
        give_up.start()
        while all(d["range"]["start"]["line"] + 1 != before.lineno for d in self._diagnostics()):
            pass
        seconds = time.perf_counter() - start
        give_up.cancel()
        time.sleep(PAUSE_SECONDS)  # the next edit ends whatever is still running then
        self._server.send_signal(signal.SIGSTOP)
        return seconds

    def close(self) -> None:
        with self._server:
            self._server.kill()

    def _send(self, method: str, params: object, **more: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._server.stdin.flush()

    def _diagnostics(self) -> list[Any]:
        """The next that are published for the current version."""
        while True:
            if not (length := http.client.parse_headers(self._server.stdout)["Content-Length"]):
                raise SystemExit("The server did not show the finding of an edit.")
            params = json.loads(self._server.stdout.read(int(length))).get("params", {})
            if params.get("version") == self._document["version"]:
                return params["diagnostics"]
