"""LibCST's parser without LibCST's node classes, which cost more to build than the parse itself.

The parser is an extension that looks up each node's class on the `libcst` module as it goes. With
a stand-in there it builds plain records under the same class and field names, and the package,
whose import takes longer than checking a file, is not needed. Such a tree is only for lowering.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

# The name of the threads that torchlint starts.
OWN_THREAD = "torchlint"
# The lowering asks at most whether one of these is there.
_TRIVIA = (
    *("SimpleWhitespace", "ParenthesizedWhitespace", "TrailingWhitespace", "Newline", "EmptyLine"),
    *("Comment", "Comma", "Dot", "Colon", "AssignEqual", "LeftParen", "RightParen"),
    *("LeftSquareBracket", "RightSquareBracket", "LeftCurlyBrace", "RightCurlyBrace"),
)


class _Record(SimpleNamespace):
    """The parser leaves out the fields that have no value."""

    __slots__ = ()
    annotation = asname = asynchronous = bound = cause = comma = default = exc = finalbody = None
    format_spec = guard = inner_for_in = keyword = lower = module = msg = name = orelse = None
    pattern = rest = returns = star_arg = star_kwarg = step = type = type_parameters = None
    upper = value = None


class Try(SimpleNamespace):
    """LibCST's classes refuse one thing that its grammar allows and Python does not."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(**{"orelse": None, "finalbody": None, **fields})
        if not all(handler.type for handler in self.handlers[:-1]):
            raise SyntaxError


class ParserSyntaxError(Exception):
    def __init__(self, *details: object, **more: object) -> None:
        pass


def light_tree(text: str) -> Any:
    """The tree of a module, or None if it is for `libcst.parse_module` to give or to refuse."""
    if not _is_alone() or not (parse := _native_parser()):
        return None
    real = sys.modules.get("libcst")
    try:
        sys.modules["libcst"] = _stand_in()
        return _call_without_imports(parse, text)
    except Exception:
        return None
    finally:
        del sys.modules["libcst"]
        if real:
            sys.modules["libcst"] = real


def _call(parse: Callable[[str], object], text: str) -> object:
    return parse(text)


# For each node the parser calls its caller's `__import__`, and then reads `sys.modules` anyway.
_call_without_imports = FunctionType(_call.__code__, {"__builtins__": {"__import__": "".format}})


def _is_alone() -> bool:
    """A host program's threads may be using LibCST too. The main thread is waiting for this one."""
    main = threading.main_thread()
    return all(thread is main or thread.name == OWN_THREAD for thread in threading.enumerate())


@cache
def _native_parser() -> Callable[[str], object] | None:
    native = sys.modules.get("libcst.native")
    if native is None and (package := find_spec("libcst")):
        spec = PathFinder.find_spec("libcst.native", package.submodule_search_locations)
        if spec and spec.loader:
            native = module_from_spec(spec)
            spec.loader.exec_module(native)
    return getattr(native, "parse_module", None)


@cache
def _stand_in() -> ModuleType:
    def record_class(name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        kind = vars(module)[name] = type(name, (_Record,), {"__slots__": ()})
        return kind

    module = module_from_spec(ModuleSpec("libcst", None))
    # The import system asks for this once for each node, and is slow to find that it is missing.
    vars(module.__spec__)["_initializing"] = False
    # No callable is quicker to ignore its keyword arguments than this one.
    vars(module).update(dict.fromkeys(_TRIVIA, "trivia".format))
    vars(module).update(__getattr__=record_class, Try=Try, ParserSyntaxError=ParserSyntaxError)
    return module
