"""The language server, driven over its standard streams by a real client."""

import asyncio
import http.client
import json
import re
import signal
import subprocess
import sys
from collections import defaultdict

import pytest
import pytest_asyncio
import samples
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities
from two_files import HARMFUL, HARMLESS, IMPORTER

pytestmark = pytest.mark.asyncio

COMMAND = [sys.executable, "-m", "torchlint", "--server"]
FAULTY, FIXED = samples.FAULTY.decode(), samples.FIXED.decode()
FIX_ALL = "source.fixAll.torchlint"
PATIENCE_SECONDS = 60
LITERALS = types.TextDocumentClientCapabilities(
    code_action=types.CodeActionClientCapabilities(
        code_action_literal_support=types.ClientCodeActionLiteralOptions(
            types.ClientCodeActionKindOptions([])
        )
    )
)


class Editor:
    def __init__(self, root):
        self.root = root
        self.texts = {}
        self.versions = defaultdict(int)
        self.watched = []
        self._published = defaultdict(asyncio.Queue)

    async def start(self, *options, capabilities=None, folders=None):
        self.client = await ClientServerConfig([*COMMAND, *options], self._client).start()
        params = types.InitializeParams(
            capabilities or client_capabilities("visual-studio-code"),
            root_uri=None if folders else self.root.as_uri(),
            workspace_folders=folders,
        )
        await self.client.initialize_session(params)

    def _client(self):
        client = LanguageClient()

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self._published[params.uri].put_nowait(params)

        @client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def registered(params):
            watchers = params.registrations[0].register_options["watchers"]
            self.watched += [watcher["globPattern"] for watcher in watchers]

        @client.feature(types.WINDOW_SHOW_MESSAGE)
        def shown(params):
            client.messages.append(params.message)

        return client

    def uri(self, name):
        return name if ":" in name else (self.root / name).as_uri()

    def open(self, name, text, language="python"):
        self.texts[name] = text
        item = types.TextDocumentItem(self.uri(name), language, self.versions[name], text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.texts[name] = text
        self.versions[name] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name))
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def save(self, name):
        (self.root / name).write_bytes(self.texts[name].encode())
        document = types.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(document))

    def close(self, name):
        document = types.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(document))

    def notice(self, name):
        event = types.FileEvent(self.uri(name), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def diagnostics(self, name):
        """The next that are published for the current version."""
        while True:
            params = await asyncio.wait_for(self._published[self.uri(name)].get(), PATIENCE_SECONDS)
            if params.version == self.versions[name]:
                return params.diagnostics

    async def codes(self, name):
        return [found.code for found in await self.diagnostics(name)]

    async def actions(self, name, line=0, **context):
        cursor = types.Position(line, 0)
        params = types.CodeActionParams(
            types.TextDocumentIdentifier(self.uri(name)),
            types.Range(cursor, cursor),
            types.CodeActionContext([], **context),
        )
        request = self.client.text_document_code_action_async(params)
        return list(await asyncio.wait_for(request, PATIENCE_SECONDS))

    def applied(self, name, action, encoding="utf-16-le"):
        if action.edit.changes:
            edits = action.edit.changes[self.uri(name)]
        else:
            [change] = action.edit.document_changes
            assert change.text_document.version == self.versions[name]
            edits = change.edits
        lines = [line.encode(encoding) for line in re.split(r"(?<=\n)", self.texts[name])]

        def offset(position):
            unit = len(" ".encode(encoding))
            return sum(map(len, lines[: position.line])) + position.character * unit

        data = b"".join(lines)
        for edit in reversed(edits):
            start, end = offset(edit.range.start), offset(edit.range.end)
            data = data[:start] + edit.new_text.encode(encoding) + data[end:]
        return data.decode(encoding)


@pytest_asyncio.fixture
async def unstarted(workspace):
    editor = Editor(workspace.root)
    yield editor
    await editor.client.shutdown_session()
    await editor.client.stop()
    assert editor.client.messages == []


@pytest_asyncio.fixture
async def editor(unstarted):
    await unstarted.start()
    return unstarted


def span(place):
    start, end = place.range.start, place.range.end
    return start.line, start.character, end.line, end.character


async def test_follows_an_unsaved_buffer(editor, workspace):
    workspace.write("m.py", FIXED)
    editor.open("m.py", FAULTY)
    [found] = await editor.diagnostics("m.py")
    assert (found.source, span(found)) == ("torchlint", (11, 8, 11, 14))
    assert workspace.run("-", stdin=FAULTY).out == f"-:12:9: {found.code} {found.message}\n"
    [saved] = found.related_information
    assert (saved.location.uri, span(saved.location)) == (editor.uri("m.py"), (10, 12, 10, 37))

    editor.type("m.py", FAULTY.replace("+= 1", "+= 1  # noqa: TL101"))
    assert await editor.codes("m.py") == []
    editor.type("m.py", FAULTY)
    assert await editor.codes("m.py") == ["TL101"]
    editor.close("m.py")
    assert await editor.codes("m.py") == []


async def test_a_half_typed_file_gets_one_line_and_no_actions(editor):
    editor.open("m.py", "")
    for length in range(FAULTY.index("(x))")):
        editor.type("m.py", FAULTY[: length + 1])
    [found] = await editor.diagnostics("m.py")
    assert found.code == "TL001"
    assert await editor.actions("m.py", found.range.start.line) == []


@pytest.mark.parametrize(("encoding", "column"), [("utf-16-le", 15), ("utf-8", 18)])
async def test_columns_and_edits_count_the_editors_units(unstarted, encoding, column):
    def dressed(text):
        text = text.replace("        y += ", "        'é😀'; y += ")
        text = text.replace("        y = y ", "        'é😀'; y = y ")
        return ("# coding: latin-1 \u2028\n\f\n" + text).replace("\n", "\r\n")

    editor = unstarted
    general = types.GeneralClientCapabilities(position_encodings=[encoding.removesuffix("-le")])
    await editor.start(
        capabilities=types.ClientCapabilities(general=general, text_document=LITERALS)
    )
    editor.open("é m.py", dressed(FAULTY))
    [found] = await editor.diagnostics("é m.py")
    assert span(found) == (13, column, 13, column + 6)
    fix, *_, fix_all = await editor.actions("é m.py", 13)
    assert (found.related_information, fix.is_preferred) == (None, None)
    assert editor.applied("é m.py", fix, encoding) == dressed(FIXED)
    assert editor.applied("é m.py", fix_all, encoding) == dressed(FIXED)


async def test_a_quick_fix_is_for_one_finding_and_fix_all_for_every_one(editor, workspace):
    editor.open("m.py", FAULTY)
    other = FAULTY.replace("Net", "Other")
    # The request comes before these findings are published.
    editor.type("m.py", FAULTY + other)
    fix, *_ = await editor.actions("m.py", 11, only=["quickfix"])
    assert fix.is_preferred and editor.applied("m.py", fix) == FIXED + other
    assert await editor.actions("m.py", 0, trigger_kind=types.CodeActionTriggerKind.Automatic) == []
    for kind in ("source.fixAll", FIX_ALL):
        [fix_all] = await editor.actions("m.py", only=[kind])
        assert editor.applied("m.py", fix_all) == FIXED + FIXED.replace("Net", "Other")
    assert await editor.actions("m.py", 11, only=["source.organizeImports"]) == []
    assert not (workspace.root / "m.py").exists()


@pytest.mark.parametrize(
    ("comment", "expected"), [("", "  # noqa: TL101"), ("  # noqa: E501", "  # noqa: E501, TL101")]
)
async def test_adds_noqa(editor, comment, expected):
    editor.open("m.py", FAULTY.replace("+= 1", "+= 1" + comment))
    _, silence = await editor.actions("m.py", 11, only=["quickfix"])
    silenced = editor.applied("m.py", silence)
    assert silenced == FAULTY.replace("+= 1", "+= 1" + expected) and not silence.is_preferred
    editor.type("m.py", silenced)
    assert await editor.codes("m.py") == []


async def test_an_unsafe_fix_is_marked_and_left_out_of_fix_all(editor, workspace):
    workspace.configure('extend-select = ["TL090"]')
    editor.open("m.py", "x = 1  # noqa: TL101 on purpose\n")
    [fix] = await editor.actions("m.py")
    assert fix.title.endswith("(unsafe)") and not fix.is_preferred
    workspace.configure('extend-select = ["TL090"]\nunsafe-fixes = true')
    [fix_all] = await editor.actions("m.py", only=[FIX_ALL])
    assert editor.applied("m.py", fix_all) == "x = 1\n"


async def test_a_save_brings_in_what_the_whole_project_does(editor):
    model = FIXED.replace("(4, 4)", "(4, 4)\n        self.shift = torch.ones(4)")
    editor.open("m.py", model.replace("y + 1", "y + self.shift"))
    editor.save("m.py")  # or no script could import it
    assert await editor.codes("m.py") == []
    editor.open("train.py", "import torch\nimport m\n\ntorch.nn.DataParallel(m.Net())\n")
    editor.save("train.py")
    while (codes := await editor.codes("m.py")) == ["TL702"]:
        pass  # its callers have yet to run
    assert codes == ["TL305", "TL702"]


async def test_a_related_location_in_another_file(editor, workspace):
    workspace.write("layers.py", HARMFUL.replace("return", "'😀'; return"))
    editor.open("m.py", IMPORTER)
    [found] = await editor.diagnostics("m.py")
    [saved] = found.related_information
    assert (saved.location.uri, span(saved.location)) == (editor.uri("layers.py"), (4, 17, 4, 33))


async def test_follows_the_buffer_of_an_imported_module(editor, workspace):
    workspace.write("layers.py", HARMLESS)
    editor.open("layers.py", HARMLESS)
    editor.open("m.py", IMPORTER)
    assert await editor.codes("m.py") == []
    editor.type("layers.py", HARMFUL)
    assert await editor.codes("m.py") == ["TL101"]
    editor.type("layers.py", HARMFUL + "def half(")
    assert await editor.codes("m.py") == []
    editor.type("layers.py", HARMFUL)
    assert await editor.codes("m.py") == ["TL101"]
    editor.close("layers.py")
    assert await editor.codes("m.py") == []


async def test_follows_an_imported_module_on_disk(editor, workspace):
    editor.open("m.py", IMPORTER)
    assert await editor.codes("m.py") == []
    assert "**/*.py" in editor.watched
    workspace.write("layers.py", HARMFUL)
    editor.notice("layers.py")
    assert await editor.codes("m.py") == ["TL101"]
    # An editor that watches nothing sees it at the next edit.
    workspace.write("layers.py", HARMLESS)
    editor.type("m.py", IMPORTER)
    assert await editor.codes("m.py") == []


async def test_follows_settings(editor, workspace):
    editor.open("m.py", FAULTY)
    assert await editor.codes("m.py") == ["TL101"]
    for settings, expected in [
        ('ignore = ["TL101"]', []),
        ("ignore = [", ["TL000"]),
        ('exclude = ["m.py"]', []),
        ("", ["TL101"]),
    ]:
        await editor.actions("m.py")  # awaits the round, which could read a half-written file
        workspace.configure(settings)
        editor.notice("pyproject.toml")
        assert await editor.codes("m.py") == expected


async def test_options_of_the_command_overrule_settings(unstarted, workspace):
    workspace.configure('ignore = ["TL101"]')
    await unstarted.start("--select", "TL1")
    unstarted.open("m.py", FAULTY)
    assert await unstarted.codes("m.py") == ["TL101"]


async def test_checks_only_the_users_own_python(editor):
    skipped = ["notes.md", "env/site-packages/m.py", "git:/m.py", "vscode-notebook-cell:/n.ipynb#a"]
    for name in skipped:
        editor.open(name, FAULTY, "markdown" if name.endswith(".md") else "python")
        assert await editor.actions(name, 11) == []
    editor.open("untitled:Untitled-1", FAULTY)
    [found] = await editor.diagnostics("untitled:Untitled-1")
    assert found.related_information[0].location.uri == "untitled:Untitled-1"


async def test_a_buffer_without_a_name_is_in_the_first_folder(unstarted, workspace):
    workspace.configure('ignore = ["TL101"]', "lenient")
    workspace.configure("", "strict")
    folders = [types.WorkspaceFolder(unstarted.uri(name), name) for name in ("lenient", "strict")]
    await unstarted.start(folders=folders)
    unstarted.open("untitled:Untitled-1", FAULTY)
    assert await unstarted.codes("untitled:Untitled-1") == []
    event = types.WorkspaceFoldersChangeEvent(added=[], removed=folders[:1])
    params = types.DidChangeWorkspaceFoldersParams(event)
    unstarted.client.workspace_did_change_workspace_folders(params)
    assert await unstarted.codes("untitled:Untitled-1") == ["TL101"]


@pytest.mark.parametrize("is_relative", [False, True])
async def test_watches_the_files_that_requirements_include(unstarted, workspace, is_relative):
    editor = unstarted
    watching = types.DidChangeWatchedFilesClientCapabilities(True, is_relative)
    abilities = types.WorkspaceClientCapabilities(did_change_watched_files=watching)
    await editor.start(capabilities=types.ClientCapabilities(workspace=abilities))
    workspace.write("requirements.txt", "-r deps/pins.txt\n")
    editor.open("m.py", "import torch\ntorch.symeig(a)\n")
    assert await editor.codes("m.py") == ["TL501"]
    relative = {"baseUri": editor.uri("deps"), "pattern": "pins.txt"}
    absolute = (workspace.root / "deps/pins.txt").as_posix()
    assert (relative if is_relative else absolute) in editor.watched
    workspace.write("deps/pins.txt", "torch==1.7.1\n")
    editor.notice("deps/pins.txt")
    assert "TL501" not in await editor.codes("m.py")


async def test_fixes_a_script_with_magics_and_a_broken_cell(editor):
    def script(code):
        return f"# %%\n!ls 😀\n# %%\n{code}# %%\nhalf(\n"

    editor.open("m.py", script(FAULTY))
    assert await editor.codes("m.py") == ["TL101", "TL001"]
    fix, silence, fix_all = await editor.actions("m.py", 14)
    assert editor.applied("m.py", fix) == editor.applied("m.py", fix_all) == script(FIXED)
    assert editor.applied("m.py", silence) == script(FAULTY.replace("+= 1", "+= 1  # noqa: TL101"))


async def test_a_client_without_action_literals_gets_commands(unstarted):
    editor, edits = unstarted, []
    abilities = types.WorkspaceClientCapabilities(apply_edit=True)
    await editor.start(capabilities=types.ClientCapabilities(workspace=abilities))

    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply(params):
        edits.append(params)
        return types.ApplyWorkspaceEditResult(applied=True)

    editor.open("m.py", FAULTY)
    [found] = await editor.diagnostics("m.py")
    fix, *_ = await editor.actions("m.py", found.range.start.line)
    params = types.ExecuteCommandParams(fix.command, fix.arguments)
    await editor.client.workspace_execute_command_async(params)
    assert [editor.applied("m.py", edit) for edit in edits] == [FIXED]


def send(server, method):
    message = {"jsonrpc": "2.0", "method": method}
    message |= {} if method == "exit" else {"id": method}
    message |= {"params": {"capabilities": {}}} if method == "initialize" else {}
    body = json.dumps(message).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def error_code(server, method):
    send(server, method)
    length = int(http.client.parse_headers(server.stdout)["Content-Length"])
    return json.loads(server.stdout.read(length)).get("error", {}).get("code")


async def test_requests_out_of_order_get_errors(workspace):
    command = [*COMMAND, "--stdio", "--clientProcessId=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        methods = ["shutdown", "initialize", "initialize", "shutdown", "shutdown"]
        codes = [error_code(server, method) for method in methods]
    assert codes == [-32002, None, -32600, None, -32600]


@pytest.mark.parametrize(
    ("methods", "status"), [(["exit"], 1), (["shutdown", "exit"], 0), ([], -signal.SIGTERM)]
)
async def test_exit_status(workspace, methods, status):
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert error_code(server, "initialize") is None
        for method in methods:
            send(server, method)
        if not methods:
            server.terminate()
        assert server.wait(PATIENCE_SECONDS) == status
