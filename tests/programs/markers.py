"""The one way in which a test program says what must be reported in it.

A comment of codes, `# TL101` or `# TL101, TL104`, ends each line that gets those reports.
"""

import re

MARKER = re.compile(r"# (TL\d{3}(?:, TL\d{3})*)$")


def marked(source):
    """The line and code of each report that `source` asks for, in order."""
    return sorted(
        (number, code)
        for number, line in enumerate(source.splitlines(), 1)
        if (match := MARKER.search(line))
        for code in match[1].split(", ")
    )


def reported(findings):
    """What `programs.lint` found in one program, in the form of `marked`."""
    return sorted((line, code) for line, code, _ in findings)
