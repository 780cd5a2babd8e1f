"""TL0xx: the file could not be checked or fixed. The engine reports these itself."""

from torchlint.rules.rule import Rule
from torchlint.source.errors import Cause

SYNTAX = """
The file cannot be parsed.

No rule ran on it and `--fix` left it alone. To the files that import it, it is unknown. In a
notebook or a script with `# %%` cells, only the broken cell is left out.

The usual causes are a typing error, Python 2 code, a pasted no-break space and an unresolved merge
conflict. Syntax up to Python 3.14 is read, whichever Python runs torchlint.

LibCST rejects a little valid Python, such as `(x): int = 1`, and the message says so. Drop the
parentheses.
"""

ENCODING = """
The file cannot be decoded.

torchlint decodes as Python does: UTF-8, unless one of the first two lines declares another
encoding, as in `# coding: gbk`. Python cannot import this file either. Save it as UTF-8, or declare
the encoding that it has.
"""

UNREADABLE = """
The file or folder cannot be read.

The message gives the operating system's reason, most often a missing permission. Named pipes and
devices are never opened: pass `-` to check standard input.
"""

TOO_LARGE = """
The file is larger than `max-file-size`.

The default is 2,000,000 bytes. Larger files are nearly always generated data, and parsing one takes
hundreds of times its size in memory. In a notebook only the code counts, and the whole file may be
50 times as large. Exclude the file, or raise the limit:

```toml
[tool.torchlint]
max-file-size = 5_000_000
```
"""

TOO_DEEP = """
The file nests more deeply than `max-depth`.

Each block, `elif` and bracket is a level, and so is each link in a chain of operators, attributes
or calls. The default of 1,000 is far above what people write. Exclude the file, or raise the limit,
up to 10,000:

```toml
[tool.torchlint]
max-depth = 5_000
```
"""

INTERNAL = """
torchlint failed on this file.

This is a bug in torchlint, not in the file. If the message names a rule, only that rule's findings
are missing; otherwise the file was left alone. Please report the message, with the file if you
can. Until it is mended, exclude the file or put `# torchlint: noqa: TL006` in it.
"""

NOT_FIXED = """
The file's fixes were not written.

The file is as it was, and its findings are still reported. The message gives the cause:

- The file or its folder is read-only, or the disk is full.
- Something else changed the file while it was being checked. Run again.
- The file's declared encoding cannot hold the fix. Save the file as UTF-8.
- The fixes broke the syntax or never settled. That is a bug in torchlint: please report it.
"""

NOTEBOOK = """
The file is not a notebook that can be read.

A notebook is UTF-8 JSON in format 4, with a list of cells. The message says what is wrong, and the
line is that of the JSON. The usual causes are an unresolved merge conflict, a download that was cut
short, and a Git LFS pointer in place of the file.
"""

RULES = (
    Rule(Cause.SYNTAX.value, "syntax-error", SYNTAX),
    Rule(Cause.ENCODING.value, "encoding-error", ENCODING),
    Rule(Cause.UNREADABLE.value, "unreadable-file", UNREADABLE),
    Rule(Cause.TOO_LARGE.value, "file-too-large", TOO_LARGE),
    Rule(Cause.TOO_DEEP.value, "nesting-too-deep", TOO_DEEP),
    Rule(Cause.INTERNAL.value, "internal-error", INTERNAL),
    Rule(Cause.NOT_FIXED.value, "fix-not-written", NOT_FIXED),
    Rule(Cause.NOTEBOOK.value, "invalid-notebook", NOTEBOOK),
)
