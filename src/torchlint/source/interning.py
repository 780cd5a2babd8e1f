"""Having LibCST's parser build each distinct token once, which saves a quarter of its time.

Most of a tree is tokens and small parts. The parser looks their classes up on the `libcst`
module as it goes, so memoized constructors can stand there. Nodes are immutable and still
validated, but one may appear in many places: such a tree is for reading, never for a codemod.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# The name of the threads that torchlint starts.
OWN_THREAD = "torchlint"
INTERNED = (
    *("SimpleWhitespace", "ParenthesizedWhitespace", "TrailingWhitespace", "Newline", "EmptyLine"),
    *("Comma", "Dot", "AssignEqual", "LeftParen", "RightParen"),
    *("LeftSquareBracket", "RightSquareBracket", "Name", "Integer", "Float", "SimpleString"),
    *("Colon", "LeftCurlyBrace", "RightCurlyBrace", "Add", "Subtract", "Multiply", "Divide"),
    *("Attribute", "Annotation", "Arg", "Element", "AssignTarget", "Index", "SubscriptElement"),
)


@contextmanager
def tokens_interned() -> Iterator[None]:
    import libcst

    classes = {name: getattr(libcst, name) for name in INTERNED} if _is_alone() else {}
    try:
        vars(libcst).update({name: cache(kind) for name, kind in classes.items()})
        yield
    finally:
        vars(libcst).update(classes)


def _is_alone() -> bool:
    """A host program's threads may be using LibCST too. The main thread is waiting for this one."""
    main = threading.main_thread()
    return all(thread is main or thread.name == OWN_THREAD for thread in threading.enumerate())
