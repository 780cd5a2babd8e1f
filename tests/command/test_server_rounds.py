"""What the server runs after an edit, in which order, and what it shows meanwhile."""

import asyncio
import random
import threading
import time

import pytest
from lsprotocol import types
from pygls.workspace import PositionCodec
from samples import FAULTY

from torchlint.core.cancellation import stop_if_cancelled
from torchlint.engine.checker import Checker
from torchlint.engine.configuration import Configurations
from torchlint.engine.hosted import hosted_target
from torchlint.rules import context
from torchlint.server.actions import Actions
from torchlint.server.buffers import Buffer
from torchlint.server.checks import Setup
from torchlint.server.session import Session
from torchlint.server.translation import Translator

pytestmark = pytest.mark.asyncio

PATIENCE_SECONDS = 60
# Only a caller shows that `squash` is given a tensor that needs grad.
OPS = "import torch\n\n\ndef squash(x):\n    y = x.sigmoid()\n    y += 1\n    return y\n"
LAYER = FAULTY.decode().partition("\n\n\n")[2]
NETS = "import torch\nfrom torch import nn\nfrom ops import squash\n" + "".join(
    LAYER.replace("Net", name).replace("y += 1", "y = y * 2") for name in ("A", "B", "C")
)
MAIN = """import torch
from nets import A, B
from ops import squash

squash(A()(B()(torch.ones(4)))).sum().backward()
"""


class Editor:
    def __init__(self, root, monkeypatch):
        self.root, self.texts, self.published = root, {}, []
        self.analysed, self.stalling, self.stalled = [], None, threading.Event()
        self.session = Session(Setup(), self.published.append, lambda paths: None)
        analyse = context.analyse

        def noting(module, project, only):
            name = module.source.path.rpartition("/")[2]
            self.analysed.append((name, *sorted(only)) if only else name)
            while name == self.stalling:
                self.stalled.set()
                stop_if_cancelled()
                time.sleep(0.01)
            return analyse(module, project, only)

        monkeypatch.setattr(context, "analyse", noting)

    def type(self, name, text):
        self.texts[name] = text
        self.session.update(Buffer(name, None, str(self.root / name), text))

    def close(self, name):
        del self.texts[name]
        self.session.close(name)

    def shown(self, name):
        last = next((each for each in reversed(self.published) if each.buffer.uri == name), None)
        return last and [(found.code, found.location.line) for found in last.diagnostics]

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            await asyncio.sleep(0.005)

    async def stall(self, name):
        """Returns once the entries of that file have begun, which then run until cancelled."""
        self.stalling = name
        self.stalled.clear()
        await self.until(self.stalled.is_set)

    async def finished(self, name):
        while not (result := await self.session.result(name)).is_whole:
            pass
        return result


@pytest.fixture
def editor(workspace, monkeypatch):
    for name, text in ("ops.py", OPS), ("nets.py", NETS), ("main.py", MAIN):
        workspace.write(name, text)
    editor = Editor(workspace.root, monkeypatch)
    yield editor
    editor.stalling = None


async def test_own_findings_come_first_and_a_callers_stay_up_meanwhile(editor):
    editor.type("ops.py", OPS + "torch.symeig(a)\n")
    await editor.stall("main.py")
    assert editor.shown("ops.py") == [("TL501", 8)]
    editor.stalling = None
    await editor.finished("ops.py")
    assert editor.shown("ops.py") == [("TL101", 6), ("TL501", 8)]

    editor.type("ops.py", "\n" + OPS)
    await editor.stall("main.py")
    assert editor.shown("ops.py") == [("TL101", 7)]
    editor.type("ops.py", OPS.replace("x.sigmoid()", "x + 1"))
    await editor.until(lambda: editor.shown("ops.py") == [])


async def test_no_buffer_waits_behind_a_long_check(editor):
    editor.type("main.py", MAIN)
    await editor.stall("main.py")
    editor.type("other.py", FAULTY.decode())
    await editor.until(lambda: editor.shown("other.py") == [("TL101", 12)])
    editor.close("main.py")
    await asyncio.wait_for(editor.finished("other.py"), PATIENCE_SECONDS)


async def test_a_fix_is_not_called_safe_before_the_callers_have_run(editor):
    async def offered():
        result = await editor.session.result("nets.py")
        line = types.Position(editor.shown("nets.py")[0][1] - 1, 0)
        actions = Actions(Translator(PositionCodec(), result.buffer, []), True, True)
        fixes = actions.quick_fixes(result.diagnostics, types.Range(line, line), result.is_whole)
        return next(fixes)

    editor.type("nets.py", NETS + LAYER)
    await editor.stall("main.py")
    early = await offered()
    assert early.title.endswith("(callers not checked yet)") and not early.is_preferred
    editor.stalling = None
    await editor.finished("nets.py")
    assert (await offered()).is_preferred


async def test_an_edit_runs_what_it_touches_first_and_spares_other_files(editor):
    editor.type("other.py", FAULTY.decode())
    editor.type("nets.py", NETS)
    await editor.finished("other.py")
    editor.analysed.clear()
    editor.type("nets.py", NETS.replace("y = y * 2", "y *= 2", 1))
    await editor.stall("main.py")
    assert editor.analysed == [("nets.py", "A"), "nets.py", "main.py"]
    assert editor.shown("nets.py") == [("TL101", 11)]


async def test_a_function_is_not_judged_without_its_caller(editor):
    helper = "def bump(x):\n    y = nn.Linear(2, 2)(x).exp()\n    {}\n    y.sum().backward()\n"
    text = f"{NETS}{helper}def run(x):\n    bump(x)\n"
    editor.type("nets.py", text.format("pass"))
    await editor.finished("nets.py")
    editor.type("nets.py", text.format("y += 1"))
    await editor.finished("nets.py")
    assert ("nets.py", "bump", "run") in editor.analysed


async def test_a_failure_is_shown_and_ends_no_round(editor, monkeypatch):
    monkeypatch.setattr(Checker, "batches", lambda *arguments: 1 / 0)
    editor.type("ops.py", OPS)
    editor.type("nets.py", NETS)
    await editor.until(lambda: editor.shown("ops.py") == editor.shown("nets.py") == [("TL006", 1)])


async def test_the_commands_cache_answers(editor, workspace):
    workspace.run()
    editor.analysed.clear()
    editor.type("ops.py", OPS)
    await editor.finished("ops.py")
    assert (editor.shown("ops.py"), editor.analysed) == ([("TL101", 6)], [])


async def test_only_saved_text_reaches_the_disk(editor, workspace):
    cache = workspace.root / ".torchlint_cache"
    editor.type("ops.py", OPS + "token = 'never saved'\n")
    await editor.finished("ops.py")
    assert not cache.exists()
    editor.type("ops.py", OPS)
    await editor.finished("ops.py")
    assert cache.exists()


LINES = (
    *("y += 1", "y *= 2", "y = y + 1", "y = y.exp(); y -= 1", "y = squash(y)", "y = y.detach()"),
    *("y = (", ""),
)


def edited(text, chance):
    lines = text.split("\n")
    inside = [at for at, line in enumerate(lines) if line.lstrip().startswith(("y ", "return"))]
    inside = [at for at in inside if "sigmoid" not in lines[at]]
    at = chance.choice(inside)
    indent = lines[at].removesuffix(lines[at].lstrip())
    lines[at : at + ("return" not in lines[at])] = [indent + chance.choice(LINES)]
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(3))
async def test_after_any_edits_the_findings_are_those_of_a_fresh_run(editor, workspace, seed):
    chance, with_findings = random.Random(seed), 0
    for _ in range(25):
        name = chance.choice(["ops.py", "nets.py"])
        text = editor.texts.get(name, workspace.read(name).decode())
        text = edited(text.replace("y = (", "y = y"), chance)
        action = chance.choice(["type", "type", "type", "save", "close"])
        if action == "save":
            workspace.write(name, text)
            editor.session.disk_changed()
        editor.type(name, text)
        if action == "close":
            editor.close(name)
        if chance.random() < 0.4:
            await asyncio.sleep(chance.random() / 20)  # the next edit overtakes this one
            continue
        unsaved = {str(workspace.root / name): text for name, text in editor.texts.items()}
        for name, text in editor.texts.items():
            result = await editor.finished(name)
            target = hosted_target(str(workspace.root / name), text, Configurations(None, None))
            assert result.diagnostics == Checker(None, unsaved).check(target).diagnostics
            assert editor.shown(name) == [(d.code, d.location.line) for d in result.diagnostics]
            with_findings += any(found.code == "TL101" for found in result.diagnostics)
    assert with_findings
