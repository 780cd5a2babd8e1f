"""The manual's links lead somewhere, and it names every option and setting."""

import re
from pathlib import Path

import click

from torchlint import __version__
from torchlint.cli import main
from torchlint.engine.options import PARSERS

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_pages_and_headings():
    broken = []
    for page in PAGES:
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_every_option_and_setting_is_documented():
    page = prose(ROOT / "docs" / "configuration.md")
    options = [each for each in main.params if isinstance(each, click.Option) and not each.hidden]
    names = [*PARSERS, *(name for option in options for name in option.opts)]
    assert [name for name in names if not re.search(f"`{name}[` ]", page)] == []


def test_the_changelog_has_this_version():
    assert f"\n## {__version__}\n" in prose(ROOT / "CHANGELOG.md")
