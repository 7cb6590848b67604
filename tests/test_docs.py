import doctest
import re

import pytest

from stance.cli import build_parser
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_walkthrough_prints_what_it_shows():
    result = doctest.testfile(str(ROOT / "docs/walkthrough.md"), module_relative=False, encoding="utf-8")
    assert result.attempted > 30 and result.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for script, command, rest in re.findall(
        r"^python (?:(train|eval|chunk)\.py|-m stance (\w+))([^#\n]*)", text.replace("\\\n", ""), re.M
    ):
        assert build_parser().parse_args([script or command, *rest.split()]).command == (script or command)
