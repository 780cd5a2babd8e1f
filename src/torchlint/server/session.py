"""Keeping the findings of every open buffer current, while the editor goes on typing.

Any change ends the running check and starts a new round. Each buffer, the latest edit ahead, runs
the entries that its edit touches and then all its own. Last come the callers, with which a buffer
has the findings of the command. The cache answers for each file that the change spares.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from torchlint.core.cancellation import Cancelled, cancellable
from torchlint.engine.stack import on_deep_stack
from torchlint.server.buffers import Buffer
from torchlint.server.checks import Checks, Extent, Outcome, Setup
from torchlint.server.results import Result, Update

# Enough for a burst of changes to count as one. A check that starts too early is just ended.
PAUSE_SECONDS = 0.02
# How long a request waits for the callers, once it has the buffer's own findings.
PATIENCE_SECONDS = 1


class Session:
    def __init__(
        self,
        setup: Setup,
        publish: Callable[[Result], None],
        watch: Callable[[frozenset[str]], None],
    ) -> None:
        self.buffers: dict[str, Buffer] = {}  # the latest edit last
        self._publish, self._watch = publish, watch
        self._published: dict[str, Result] = {}
        self._results: dict[str, Result] = {}  # the latest for which all its own entries ran
        self._current: dict[str, Result] = {}  # those of them that are of this round
        self._round: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._running: set[threading.Event] = set()  # setting one ends its check
        # Only this thread touches the checks.
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._checks = Checks(setup)

    def update(self, buffer: Buffer) -> None:
        self.buffers.pop(buffer.uri, None)
        self.buffers[buffer.uri] = buffer
        self._start_round()

    def close(self, uri: str) -> None:
        if buffer := self.buffers.pop(uri, None):
            self._results.pop(uri, None)
            self._published.pop(uri, None)
            self._publish(Result(buffer))
            self._start_round()

    def disk_changed(self) -> None:
        self._worker.submit(self._checks.forget_environments)
        self._start_round()

    async def result(self, uri: str) -> Result | None:
        """The buffer's result now. None if it is not open, or is edited meanwhile."""
        buffer = self.buffers.get(uri)

        def is_gone() -> bool:
            return buffer is None or self.buffers.get(uri) is not buffer

        await self._until(lambda: is_gone() or uri in self._current)
        with suppress(asyncio.TimeoutError):
            whole = self._until(lambda: is_gone() or self._is_whole(uri))
            await asyncio.wait_for(whole, PATIENCE_SECONDS)
        return None if is_gone() else self._results[uri]

    async def fixed(self, buffer: Buffer) -> str | None:
        """The text that `--fix` would leave. None if it is the same, or is edited meanwhile."""
        while self.buffers.get(buffer.uri) is buffer:
            if outcome := await self._run(buffer, "fix"):
                return outcome.fixed
        return None

    def _is_whole(self, uri: str) -> bool:
        return uri in self._current and self._current[uri].is_whole

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    def _start_round(self) -> None:
        for request in self._running:
            request.set()
        if self._round:
            self._round.cancel()
        self._current.clear()
        self._round = asyncio.create_task(self._check_all())
        self._changed.set()

    async def _check_all(self) -> None:
        await asyncio.sleep(PAUSE_SECONDS)
        buffers = list(reversed(self.buffers.values()))
        for buffer in buffers:
            update = Update(buffer, self._results.get(buffer.uri))
            if update.edited_lines and (touched := await self._run(buffer, update.edited_lines)):
                self._show(update.with_touched(touched.diagnostics))
            if own := await self._run(buffer, "own"):
                self._keep(update.with_own(own.diagnostics))
        for buffer in buffers:
            if whole := await self._run(buffer, "whole"):
                self._keep(Result(buffer, whole.diagnostics, self._current[buffer.uri].own))

    def _keep(self, result: Result) -> None:
        self._results[result.buffer.uri] = self._current[result.buffer.uri] = result
        self._changed.set()
        self._show(result)

    def _show(self, result: Result) -> None:
        last = self._published.get(result.buffer.uri)
        self._published[result.buffer.uri] = result
        if not last or (last.buffer, last.diagnostics) != (result.buffer, result.diagnostics):
            self._publish(result)

    async def _run(self, buffer: Buffer, extent: Extent) -> Outcome | None:
        """None if there is nothing to show, or a new round has begun since."""
        texts = {other.real_path: other.source.text for other in self.buffers.values()}
        request = threading.Event()

        def check() -> Outcome | None:
            with suppress(Cancelled), cancellable(request):
                return self._checks.check(buffer.path, buffer.text, texts, extent)
            return None

        self._running.add(request)
        try:
            outcome = await asyncio.wrap_future(self._worker.submit(on_deep_stack, check))
        finally:
            is_stale = request.is_set()
            request.set()  # the editor may have withdrawn its request
            self._running.remove(request)
        if outcome:
            self._watch(outcome.requirement_files)
        return None if is_stale else outcome
