"""Keeping the findings of every open buffer current, while the editor goes on typing."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import ConfigurationError, Options
from torchlint.engine.configuration import Configurations
from torchlint.engine.hosted import hosted_target, misconfigured
from torchlint.engine.texts import as_text
from torchlint.server.buffers import Buffer
from torchlint.server.overlay import OverlayChecker

TYPING_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    diagnostics: tuple[Diagnostic, ...] = ()
    # Those that have been read so far, for this buffer or another.
    requirement_files: frozenset[str] = frozenset()
    # The text with its fixes made, if they were asked for and there are any.
    fixed: str | None = None


class Session:
    def __init__(
        self, overrides: Options | None, config: str | None, publish: Callable[[Result], None]
    ) -> None:
        self.buffers: dict[str, Buffer] = {}
        self._overrides = overrides
        self._config = config
        self._publish = publish
        # A buffer is in one of these two: its result is current, or it awaits a check.
        self._results: dict[str, Result] = {}
        self._waiting: dict[str, asyncio.Task[None]] = {}
        # Only this thread touches the checker.
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._checker = OverlayChecker()

    def update(self, buffer: Buffer) -> None:
        is_new = buffer.uri not in self.buffers
        self.buffers[buffer.uri] = buffer
        self._schedule(buffer.uri, 0 if is_new else TYPING_PAUSE_SECONDS)
        self._schedule_others(buffer.uri)

    def close(self, uri: str) -> None:
        if buffer := self.buffers.pop(uri, None):
            self._invalidate(uri)
            self._publish(Result(buffer))
            self._schedule_others(uri)

    def disk_changed(self) -> None:
        self._worker.submit(self._checker.forget_environments)
        for uri in self.buffers:
            self._schedule(uri)

    async def result(self, uri: str) -> Result | None:
        """The buffer's result now. None if it is not open, or is edited during the check."""
        buffer = self.buffers.get(uri)
        while (task := self._waiting.get(uri)) and not task.done():
            await asyncio.wait([task])
        return self._results.get(uri) if self.buffers.get(uri) is buffer else None

    async def run(self, buffer: Buffer, fix: bool = False) -> Result:
        texts = {other.real_path: other.source.text for other in self.buffers.values()}
        return await asyncio.wrap_future(self._worker.submit(self._check, buffer, texts, fix))

    def _schedule_others(self, changed: str) -> None:
        """Any of them may import it or ask what it uses. The cache answers for those that don't."""
        for uri in self.buffers.keys() - {changed}:
            self._schedule(uri)

    def _schedule(self, uri: str, delay: float = TYPING_PAUSE_SECONDS) -> None:
        self._invalidate(uri)
        self._waiting[uri] = asyncio.create_task(self._refresh(uri, delay))

    def _invalidate(self, uri: str) -> None:
        self._results.pop(uri, None)
        if task := self._waiting.pop(uri, None):
            task.cancel()

    async def _refresh(self, uri: str, delay: float) -> None:
        await asyncio.sleep(delay)
        # An edit cancels this task, so a result that arrives is current.
        result = self._results[uri] = await self.run(self.buffers[uri])
        del self._waiting[uri]
        self._publish(result)

    def _check(self, buffer: Buffer, texts: Mapping[str, str], fix: bool) -> Result:
        try:
            configurations = Configurations(self._overrides, self._config)
            target = hosted_target(buffer.path, buffer.text, configurations)
        except ConfigurationError as error:
            return Result(buffer, (misconfigured(buffer.path, error),))
        if target is None:
            return Result(buffer)
        self._checker.use_buffers(texts)
        report = self._checker.check(target, fix)
        fixed = as_text(report.change.after, buffer.text) if report.change else None
        return Result(buffer, report.diagnostics, self._checker.requirement_files, fixed)
