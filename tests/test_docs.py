import doctest
import re
import shlex
import subprocess
import sys

import huggingface_hub
import pandas as pd
import pytest

import stance
from stance.cli.parser import build_parser
from tests.helpers import ROOT, tiny_model, tiny_rows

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
        assert build_parser().parse_args([script or command, *shlex.split(rest)]).command == (script or command)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.S)


def test_the_readmes_first_command_prints_its_table(tmp_path):
    """As it is written, after its pip install. The figures move a little with the processor and its precision."""
    install, *commands = blocks("sh")[0].strip().split(" && ")
    assert install == "pip install -r requirements.txt"
    for command in commands:
        _, script, *arguments = shlex.split(command)
        result = subprocess.run(
            [sys.executable, ROOT / script, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0 and "synthetic and model-labelled" in result.stderr, result.stderr
    shown, printed, number = blocks("text")[0], result.stdout, re.compile(r"-?\d+\.\d+")
    assert number.sub("N", printed).split() == number.sub("N", shown).split()
    for found, expected in zip(*(map(float, number.findall(text)) for text in (printed, shown)), strict=True):
        assert found == pytest.approx(expected, abs=5 if expected > 1 else 0.15)


def test_the_readmes_five_lines_go_from_a_dataframe_to_scores(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, **_: tmp_path / "small" / file)
    tiny_model(tmp_path / "small", positions=512)
    pd.DataFrame(tiny_rows()).to_csv("labels.csv", index=False)
    [code] = blocks("python")
    exec(code, {})
    assert len([line for line in code.splitlines() if line]) == 5
    assert (
        float(capsys.readouterr().out.split()[-1])
        == stance.evaluate("mine", "labels.csv", "test", precision="fp32")["f1"]
    )
