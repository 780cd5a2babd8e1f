"""The messages that the specification refuses before `initialize` and after `shutdown`."""

from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest, JsonRpcServerNotInitialized
from pygls.protocol import LanguageServerProtocol


class OrderlyProtocol(LanguageServerProtocol):
    """pygls serves a request that comes too early, and never answers one that comes too late."""

    is_initialized = False
    is_shut_down = False

    def handle_message(self, message: Any) -> None:
        method = getattr(message, "method", None)
        if method in (None, types.EXIT) or not (refusal := self._refusal(method)):
            self.is_initialized |= method == types.INITIALIZE
            self.is_shut_down |= method == types.SHUTDOWN
            super().handle_message(message)
        elif hasattr(message, "id"):
            self._send_response(message.id, error=refusal.to_response_error())

    def _refusal(self, method: str | None) -> JsonRpcException | None:
        if self.is_shut_down:
            return JsonRpcInvalidRequest("The server has been shut down.")
        if method == types.INITIALIZE:
            return JsonRpcInvalidRequest("Already initialized.") if self.is_initialized else None
        return None if self.is_initialized else JsonRpcServerNotInitialized("Not initialized.")
