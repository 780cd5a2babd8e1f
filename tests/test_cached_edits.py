"""After an edit to a function, each file's cached analysis equals a fresh one."""

import ast
import random
import re
from dataclasses import astuple

from tests import programs
from tests.programs import fixtures, layouts
from tests.programs.fixtures import SOURCES
from torchlint.core.settings import Settings
from torchlint.engine.checker import Checker
from torchlint.engine.reports import Target
from torchlint.project.store import MemoryStore
from torchlint.rules import registry

LAYOUT = [layouts.base_classes, layouts.arithmetic_helpers, layouts.engine, layouts.evaluators]
DEFINITION = re.compile(r"(?m)^(?:@.*\n)*(?:class|def) ")
UNUSED = "def unused(self, loss):\n    return loss\n\n"
# What rules look for in code that does not run, and a comment that only moves the rest.
STATEMENTS = [
    "return None",
    "self.fc = self.fc.half(); loss.backward(); optimizer.zero_grad()",
    "torch.ones(2, requires_grad=True).mul_(2)",
    "global torch, nn",
    "yield",
    "# a note" + " and more" * 50,
]


def edited(text, chance):
    """The text with a statement before one of those in its functions."""
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    node = chance.choice([node for f in functions for node in f.body if node.lineno > f.lineno])
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    lines = text.split("\n")
    lines.insert(first - 1, " " * node.col_offset + chance.choice(STATEMENTS))
    return "\n".join(lines)


def analyses(paths, store=None):
    checker, settings = Checker(store), Settings(codes=frozenset(registry.RULES))
    jobs = [checker.read(Target(str(path), settings)).job for path in paths]
    # As tuples, since facts do not compare their wording.
    return [astuple(checker.analyser.attempt(job)) for job in jobs]


def test_cached_analyses_equal_fresh_ones(tmp_path, monkeypatch):
    chance, check, checked, spared = random.Random(0), registry.check, [], 0

    def checking(module, *rest):
        checked.append(module.source.path)
        return check(module, *rest)

    monkeypatch.setattr(registry, "check", checking)
    for name in chance.sample(sorted(SOURCES), 60):
        source = SOURCES[name]
        source = layouts.lay_out(source, LAYOUT) if layouts.can_be_laid_out(source) else source
        source = DEFINITION.sub(UNUSED + r"\g<0>", source)
        folder = fixtures.write(tmp_path, [name], {name: source}) / name
        paths = [folder / path for path in programs.files(source) if path.endswith(".py")]
        defining = [path for path in paths if "def " in path.read_text()]
        store = MemoryStore()
        analyses(paths, store)
        for path in chance.sample(defining, min(len(defining), 2)):
            path.write_text(edited(path.read_text(), chance))
            checked.clear()
            cached = analyses(paths, store)
            ran, fresh = set(checked), analyses(paths)
            assert cached == fresh, (name, path.read_text())
            users = {user for user, *_, consulted in fresh if str(path) in consulted}
            spared += len(users - ran)
    assert spared > 20
