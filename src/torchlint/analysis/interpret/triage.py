"""Which calls are worth following.

Following everything would run a model's small layers and a library's bookkeeping hundreds of
times. A call that is not followed gives an unknown result.
"""

import re
from collections.abc import Iterator

from torchlint.analysis.model import effort
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Choice,
    Class,
    Const,
    Function,
    Instance,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import networks
from torchlint.analysis.semantics.conditions import kind_of
from torchlint.ir import nodes
from torchlint.knowledge import names, operators
from torchlint.project.modules import LoadedModule


def is_worth_running(m: Machine, function: Function, is_forward: bool) -> bool:
    caller, node, spent = m.frame, function.node, m.effort
    if caller.depth >= effort.DEEPEST_CALL or _recurs(caller, function):
        return False
    is_own = function.scope.module is m.module
    if is_own and not spent.follows_imports:
        spent.follows_imports = mentions_training(m, node.body)
    is_free = spent.steps < spent.free_steps
    is_new = is_own and (is_free or node not in m.visited)
    if is_forward:
        if not (caller.forward and caller.forward.depth > 1):
            spent.layer_limit = spent.steps + max(effort.LAYER_STEPS, spent.free_steps)
        return spent.steps <= spent.layer_limit and (is_new or spent.follows_imports)
    if function in spent.idle and not is_free and spent.budget is not effort.THOROUGH:
        return False
    is_costly = function in spent.costly and not is_own
    if is_new or (node.name == "__init__" and not is_costly):
        return True
    if not (spent.follows_imports or caller.constructor):
        return False
    if is_free or spent.budget is effort.THOROUGH:
        return True
    if not is_own and (is_costly or spent.is_calm):
        return False
    if not caller.checked and spent.steps > max(spent.helper_limit, spent.layer_limit):
        return False
    if not is_own and _only_keeps_records(function):
        return False
    if caller.checked:
        spent.helper_limit = spent.steps + effort.HELPER_STEPS
    return True


def _only_keeps_records(function: Function) -> bool:
    """Whether it is a long procedure that shows no sign of building or changing a model."""
    body, module = function.node.body, function.scope.module
    count = 0
    for statement in _statements(body):
        if type(statement) is nodes.Return and statement.value:
            return False
        count += 1
    return (
        count > effort.LONG_PROCEDURE
        and not _mentions(module, body, names.BUILDING_WORDS)
        and not _mentions(module, body, names.WRITING_WORDS)
    )


def is_arithmetic(value: Value) -> bool:
    """Whether a value may be a size or several, and is not known to be anything else."""
    if type(value) is Unknown:
        is_flag = value.default is not None and not value.kind
        return (
            not (value.tensor and (value.tensor.storage.is_tensor or value.tensor.history.node))
            and value.kind in ("", "number", "shape")
            and not is_flag
            and not (value.network and value.network.is_called)
        )
    if type(value) is Sequence:
        return bool(value.items) and all(is_arithmetic(item) for _, item in value.items)
    if type(value) is Choice:
        return all(is_arithmetic(option) for _, option in value.options)
    return type(value) is Const and type(value.value) in (int, float)


def arithmetic_kind(result: Value) -> str | None:
    """The kind of a helper's result, if it shows that the helper computes sizes."""
    kinds = {
        "shape" if type(option) is Sequence else kind_of(option) for _, option in options_of(result)
    }
    if kinds == {""} or not is_arithmetic(result):
        return None
    return kinds.pop() if len(kinds) == 1 else ""


def mentions_training(m: Machine, body: list[nodes.Node]) -> bool:
    """Whether code of the checked file may do what makes the calls into other files matter."""
    return _mentions(m.module, body, names.TRAINING_WORDS)


def _mentions(module: LoadedModule, body: list[nodes.Node], words: re.Pattern[str]) -> bool:
    return bool(body and words.search(module.source.text, body[0].start, body[-1].end))


def _recurs(frame: Frame, function: Function) -> bool:
    """Whether the function is already running twice."""
    running = 0
    while frame.called_at:
        running += frame.function is function
        frame = frame.called_at.frame
    return running > 1


def runs_backward(text: str) -> bool:
    """Whether a file seems to call backward, other than in a comment or a doctest."""
    for match in names.BACKWARD_CALL.finditer(text):
        line = text[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
        if not line.lstrip().startswith(("#", ">>>", "...")) and "`" not in line:
            return True
    return False


def holds_layers(instance: Value | None) -> bool:
    members = networks.members(instance) if type(instance) is Instance else []
    options = (option for _, member in members for _, option in options_of(member))
    return any(type(option) is Tensor or networks.is_module(option) for option in options)


def is_worth_entering(m: Machine, function: nodes.Function) -> bool:
    """Whether a function that nothing has called shows a sign of anything that a rule looks for."""
    if m.effort.free_steps or not function.body:
        return True
    if mentions_training(m, function.body) or _mentions(
        m.module, function.body, names.NOTABLE_WORDS
    ):
        return True
    is_property = any(getattr(node, "name", "") == "property" for node in function.decorators)
    return is_property or any(map(_drops_a_tensor, _statements(function.body)))


def calls_a_loss(m: Machine, method: nodes.Function, instance: Instance) -> bool:
    """Whether a method's text calls one of torch's losses that the instance holds."""
    return any(
        _mentions(m.module, method.body, re.compile(rf"\.{re.escape(str(name))}\("))
        for name, value in instance.attributes.items()
        for _, option in options_of(value)
        if type(option) is Instance and option.layer.endswith("Loss")
    )


def _statements(body: list[nodes.Node]) -> Iterator[nodes.Node]:
    for statement in body:
        yield statement
        for block in ("body", "otherwise"):
            yield from _statements(getattr(statement, block, []))


def _drops_a_tensor(statement: nodes.Node) -> bool:
    call = statement.value if type(statement) is nodes.Discard else None
    name = getattr(call.function, "name", "_") if type(call) is nodes.Call else "_"
    return not name.endswith("_") and operators.operator(f"Tensor.{name}") is not None


def is_calm(m: Machine, cls: Class) -> bool:
    """Whether a class of a large file shows no write, so that its layers' details cannot matter."""
    return not m.effort.free_steps and not any(
        _mentions(
            m.module,
            method.body,
            names.LAYER_WORDS if method.name == "__init__" else names.WRITING_WORDS,
        )
        for base in cls.lineage or ()
        if type(base) is Class and base.scope.module is m.module
        for method in base.node.body
        if type(method) is nodes.Function
    )
