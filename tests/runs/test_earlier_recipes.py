"""Work that began under an earlier release's recipe, head or reading of a file."""

import json
import shutil
from pathlib import Path

import pytest

import stance
from stance.recipes.settings import BEST, RECIPES
from tests.helpers import ROOT, edit_json, read_jsonl, snapshot, write_jsonl

KEEPS = "keeps the earlier --recipe best"


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/format-2", tmp_path / "copy"))
    return json.loads(Path("deberta/expected.json").read_text())["options"]


def settings_in(record):
    return json.loads(Path(record).read_text())["settings"]


def test_a_run_keeps_its_edition_in_every_sitting_and_a_new_folder_gets_todays(options, capsys):
    for out, is_earlier in [("deberta/unfinished", True), ("deberta/unfinished", True), ("new", False), ("new", False)]:
        stance.train("data.jsonl", out, **options)
        assert (KEEPS in capsys.readouterr().err) == is_earlier
        assert settings_in(f"{out}/run.json")["freeze_lower_half"] != is_earlier


def test_other_work_in_its_place_gets_todays(options, capsys):
    with pytest.raises(stance.InputError, match="--seed was 42, now 1"):
        stance.train("data.jsonl", "deberta/finished", **options, seed=1)
    capsys.readouterr()
    stance.train("data.jsonl", "deberta/finished", **options, seed=1, overwrite=True)
    assert KEEPS not in capsys.readouterr().err and settings_in("deberta/finished/run.json")["freeze_lower_half"]


def test_a_study_keeps_its_runs_and_adds_a_seed_under_their_edition(options, monkeypatch, capsys):
    options = {name: options[name] for name in options.keys() - {"lr", "approach"}} | {"approaches": ["soft"]}
    with monkeypatch.context() as patch:
        patch.setitem(RECIPES, "best", BEST | {"lr": 2e-5})
        stance.study("data.jsonl", "study", **options, seeds=[1])
    [first] = Path("study/runs").iterdir()
    before = snapshot(first)
    found = stance.study("data.jsonl", "study", **options, seeds=[1, 2])
    assert KEEPS in capsys.readouterr().err and snapshot(first) == before
    assert [(run["seed"], run["lr"]) for run in found["runs"]] == [(1, 2e-5), (2, 2e-5)]


def test_work_of_release_1_2_0_keeps_its_english_model_and_has_no_words(options, capsys):
    edit_json(Path("deberta/finished/run.json"), lambda run: run["settings"].update(language="ca", model="deberta-nli"))
    stance.train("data.jsonl", "deberta/finished", **options | {"model": None}, language="ca")
    assert "finished already" in capsys.readouterr().err


def test_an_unfinished_run_goes_on_where_its_file_is_read_otherwise_now(options, warned):
    before = json.loads(Path("deberta/unfinished/run.json").read_text())["splits"]
    rows = read_jsonl("data.jsonl")
    write_jsonl(Path("data.jsonl"), [row | {"id": "new", "text": "Good toll."} for row in rows[:1]] + rows)
    stance.train("data.jsonl", "deberta/unfinished", **options)
    after = json.loads(Path("deberta/unfinished/run.json").read_text())["splits"]
    assert "misread" in warned() and after["test"] == before["test"] and "new" in after["train"]
    with pytest.raises(stance.InputError, match="the data differs"):
        stance.train("data.jsonl", "deberta/finished", **options)


def test_a_finished_study_opens_from_its_results_where_its_file_is_read_otherwise_now(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/format-1", tmp_path / "copy"))
    write_jsonl(Path("data.jsonl"), read_jsonl("data.jsonl")[1:])
    options = {"model": "base", "max_length": 32, "epochs": 12, "lr": 0.005, "splitter": "rules", "chunking": "yes"}
    before, found = snapshot(Path("study")), stance.study("data.jsonl", approaches=["baseline", "soft"], **options)
    assert found == json.loads(before["results.json"]) and snapshot(Path("study")) == before


def test_a_study_never_compares_two_kinds_of_head(options, warned):
    options = {name: options[name] for name in ("model", "max_length", "splitter")} | {"recipe": "quick", "seed": 1}
    stance.study("data.jsonl", approaches=["baseline"], **options)
    [first] = Path("study/runs").iterdir()
    edit_json(first / "result.json", lambda result: result["versions"].update(stance="1.3.0"))
    before, found = snapshot(first), stance.study("data.jsonl", approaches=["baseline", "soft"], **options)
    assert (
        "made again" in warned() and snapshot(Path("study/earlier-runs", first.name)) == before and not found["notes"]
    )
