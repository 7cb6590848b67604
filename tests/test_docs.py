import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest

import stance
from stance.cli import build_parser
from stance.tables.named_sets import LABELS, sample_records, sentence_bank
from tests.helpers import ROOT, tiny_model, tiny_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_walkthrough_prints_what_it_shows(monkeypatch):
    monkeypatch.setattr("stance.paper.kernels.PREFERS_ONEDNN", False)  # filler would draw other dropout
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


@pytest.fixture(scope="module")
def first_command(tmp_path_factory):
    """As it is written, after its pip install. Returns its folder, and what it printed last."""
    tmp_path = tmp_path_factory.mktemp("readme")
    install, *commands = blocks("sh")[0].strip().split(" && ")
    assert install == "pip install -r requirements.txt"
    if trained := os.environ.get("STANCE_README_RUN"):  # train then finds its run finished
        shutil.copytree(Path(trained, "ckpt"), tmp_path / "ckpt")
    for command in commands:
        _, script, *arguments = shlex.split(command)
        result = subprocess.run(
            [sys.executable, ROOT / script, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0 and "synthetic and model-labelled" in result.stderr, result.stderr
    return tmp_path, result.stdout


def test_the_readmes_first_command_prints_its_table(first_command):
    """The figures move a little with the processor and its precision."""
    shown, printed, number = blocks("text")[0], first_command[1].partition("\nBy query")[0], re.compile(r"-?\d+\.\d+")
    assert number.sub("N", printed).split() == number.sub("N", shown).split()
    for found, expected in zip(*(map(float, number.findall(text)) for text in (printed, shown)), strict=True):
        assert found == pytest.approx(expected, abs=5 if expected > 1 else 0.15)
    found, expected = (float(re.search(r"against all votes +\S+ +(\S+)", text)[1]) for text in (printed, shown))
    assert found == pytest.approx(expected, abs=0.02)  # the JSD


def test_the_readmes_five_lines_go_from_a_dataframe_to_scores(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, **_: tmp_path / "small" / file)
    tiny_model(tmp_path / "small", positions=512)
    pd.DataFrame(tiny_rows()).to_csv("labels.csv", index=False)
    [code] = blocks("python")
    exec(code, {})
    assert len([line for line in code.splitlines() if line]) == 5
    assert float(capsys.readouterr().out.split()[-1]) == stance.evaluate("mine", "labels.csv", "test")["f1"]


def test_on_the_sample_the_sentence_that_explains_a_label_is_one_that_takes_the_stance(first_command):
    model, background, hits = stance.load(first_command[0] / "ckpt", quiet=True), sentence_bank()["background"], []
    for number, row in enumerate(row for row in sample_records() if row["split"] == "test"):
        found = model.explain(row["query"], row["text"])
        if found["label"] == LABELS[number % 4]:
            top = max(found["sentences"], key=lambda sentence: sentence["effect"])
            hits.append(row["text"][top["start"] : top["end"]] not in background)
    print(f"the top sentence takes a stance in {sum(hits)} of {len(hits)} rightly labelled documents")
    assert len(hits) > 90 and sum(hits) >= 0.8 * len(hits)


def test_the_walk_from_a_corpus_to_a_finding(shared, run, tmp_path, monkeypatch):
    """Its blocks in order, but with a tiny model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, **_: tmp_path / "small" / file)
    tiny_model(tmp_path / "small", positions=512)
    shutil.copytree(shared / "data/narrative-frames", "data/narrative-frames")
    page = (ROOT / "docs/corpus.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.S):
        if language == "python":
            assert subprocess.run([sys.executable, "-c", block]).returncode == 0
            continue
        for program, *words in map(shlex.split, block.replace("\\\n", "").splitlines()):
            if program == "export":
                monkeypatch.setenv(*words[0].split("="))
            else:
                run(*(words[2:] if words[0] == "-m" else [words[0].removesuffix(".py"), *words[1:]]))
    found = stance.shares("labelled.csv", "mbfc", checked=["sheet.csv"])
    assert sum(item["checked"] for item in found[::2]) == 200 and "mbfc = right" in Path("finding.tex").read_text()
    assert all(item["interval"] for item in found) and "<svg" in Path("shares.html").read_text(encoding="utf-8")
