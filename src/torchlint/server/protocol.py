"""The messages that the server answers."""

import os
from collections.abc import Iterable

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from torchlint import __version__
from torchlint.server.actions import FIX_ALL, QUICK_FIX, Actions, is_wanted
from torchlint.server.buffers import Buffer, python_buffer
from torchlint.server.checks import Setup
from torchlint.server.lifecycle import OrderlyProtocol
from torchlint.server.results import Result
from torchlint.server.session import Session
from torchlint.server.translation import Translator
from torchlint.server.watching import USUAL_FILES, pattern_for, registration

WATCHING = "workspace.did_change_watched_files"
LITERALS = "text_document.code_action.code_action_literal_support"
# For a client without those, each action is this command, with the edit as its argument.
APPLY_EDIT = "torchlint.applyEdit"


class Server(LanguageServer):
    protocol: OrderlyProtocol

    def __init__(self, setup: Setup) -> None:
        # pygls misplaces an incremental change that follows a form feed.
        whole = types.TextDocumentSyncKind.Full
        super().__init__("torchlint", __version__, whole, protocol_cls=OrderlyProtocol)
        self.session = Session(setup, self._publish, self._watch_requirements)
        self._watched: set[str] = set()

    @property
    def root(self) -> str:
        """Where a buffer without a name is taken to be."""
        folders = (to_fs_path(folder.uri) for folder in self.workspace.folders.values())
        return next(filter(None, folders), None) or self.workspace.root_path or os.getcwd()

    def watch(self, name: str, patterns: Iterable[str | types.RelativePattern]) -> None:
        if self.supports(f"{WATCHING}.dynamic_registration"):
            self.client_register_capability(registration(name, patterns))

    def follow(self, uri: str) -> None:
        if buffer := python_buffer(self.workspace.get_text_document(uri), self.root):
            self.session.update(buffer)

    def supports(self, capability: str) -> bool:
        value: object = self.client_capabilities
        for name in capability.split("."):
            value = getattr(value, name, None)
        return bool(value)

    def translator(self, buffer: Buffer) -> Translator:
        return Translator(self.workspace.position_codec, buffer, self.session.buffers.values())

    def actions(self, buffer: Buffer) -> Actions:
        names_version = self.supports("workspace.workspace_edit.document_changes")
        marks_preferred = self.supports("text_document.code_action.is_preferred_support")
        return Actions(self.translator(buffer), names_version, marks_preferred)

    def _watch_requirements(self, paths: frozenset[str]) -> None:
        """A requirements file may include one of any name."""
        if added := sorted(paths - self._watched):
            self._watched.update(added)
            relative = self.supports(f"{WATCHING}.relative_pattern_support")
            self.watch(f"torchlint {added[0]}", (pattern_for(path, relative) for path in added))

    def _publish(self, result: Result) -> None:
        buffer = result.buffer
        shown = list(map(self.translator(buffer).diagnostic, result.diagnostics))
        if not self.supports("text_document.publish_diagnostics.related_information"):
            for diagnostic in shown:
                diagnostic.related_information = None
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(buffer.uri, shown, buffer.version)
        )


def create_server(setup: Setup) -> Server:
    server = Server(setup)
    server.feature(types.INITIALIZE)(_offer_actions)
    server.feature(types.INITIALIZED)(_watch_files)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_edited)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_edited)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_disk_changed)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_disk_changed)
    server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)(_folders_changed)
    server.feature(types.EXIT)(_exit)
    return server


def _offer_actions(server: Server, params: types.InitializeParams) -> None:
    if server.supports(LITERALS):
        kinds = types.CodeActionOptions([QUICK_FIX, FIX_ALL])
        server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(_code_actions)
    else:
        server.feature(types.TEXT_DOCUMENT_CODE_ACTION)(_commands)
        server.command(APPLY_EDIT)(_apply_edit)


def _watch_files(server: Server, params: types.InitializedParams) -> None:
    server.watch("torchlint", USUAL_FILES)


def _edited(
    server: Server, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
) -> None:
    server.follow(params.text_document.uri)


def _closed(server: Server, params: types.DidCloseTextDocumentParams) -> None:
    server.session.close(params.text_document.uri)


def _disk_changed(server: Server, params: object) -> None:
    server.session.disk_changed()


def _folders_changed(server: Server, params: object) -> None:
    for uri in list(server.session.buffers):
        server.follow(uri)


def _exit(server: Server, params: object) -> None:
    """pygls loses the status. A normal exit would also wait for a check that is under way."""
    os._exit(0 if server.protocol.is_shut_down else 1)


async def _code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri = params.text_document.uri
    if (result := await server.session.result(uri)) is None:
        return []
    actions = server.actions(result.buffer)
    offered: list[types.CodeAction] = []
    if is_wanted(QUICK_FIX, params.context):
        offered += actions.quick_fixes(result.diagnostics, params.range, result.is_whole)
    # Fixing everything takes the callers too, so only a request that names it waits for them.
    may_fix = any(d.fix for d in result.diagnostics) if result.is_whole else params.context.only
    if may_fix and is_wanted(FIX_ALL, params.context):
        if (fixed := await server.session.fixed(result.buffer)) is not None:
            offered.append(actions.fix_all(fixed))
    return offered if server.session.buffers.get(uri) is result.buffer else []


async def _commands(server: Server, params: types.CodeActionParams) -> list[types.Command]:
    actions = await _code_actions(server, params) if server.supports("workspace.apply_edit") else []
    return [types.Command(action.title, APPLY_EDIT, arguments=[action.edit]) for action in actions]


async def _apply_edit(server: Server, edit: types.WorkspaceEdit) -> None:
    await server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit))
