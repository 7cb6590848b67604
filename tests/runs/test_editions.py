"""Work that began under an earlier edition of a recipe."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

import stance
from stance.runs.editions import EARLIER_EDITIONS, RECIPES
from stance.runs.presets import settings_for
from stance.settings import Settings, overridden
from tests.helpers import ROOT, edit_json, snapshot

KEEPS = "began under an earlier --recipe best"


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
    stance.train("data.jsonl", "deberta/finished", **options, seed=1, overwrite=True)
    assert KEEPS not in capsys.readouterr().err and settings_in("deberta/finished/run.json")["freeze_lower_half"]


def test_a_study_keeps_its_runs_and_adds_a_seed_under_their_edition(options, monkeypatch, capsys):
    options = {name: options[name] for name in options.keys() - {"lr", "approach"}} | {"approaches": ["soft"]}
    with monkeypatch.context() as patch:
        patch.setitem(RECIPES, "best", EARLIER_EDITIONS["best"][0])
        stance.study("data.jsonl", "study", **options, seeds=[1])
    edit_json(Path("study/study.json"), lambda record: record["settings"].pop("freeze_lower_half"))
    [first] = Path("study/runs").iterdir()
    before = snapshot(first)
    found = stance.study("data.jsonl", "study", **options, seeds=[1, 2])
    assert KEEPS in capsys.readouterr().err and snapshot(first) == before
    assert [(run["seed"], run["lr"]) for run in found["runs"]] == [(1, 2e-5), (2, 2e-5)]


def test_the_earlier_best_is_the_released_one(options):
    """The stored run was made with these options over release 1.1.0's recipe."""
    asked = asdict(overridden(Settings(), {**EARLIER_EDITIONS["best"][0], **options}))
    released = settings_in("deberta/finished/run.json")
    assert {name: asked[name] for name in released.keys() - {"data"}} == {
        k: v for k, v in released.items() if k != "data"
    }
    assert len(EARLIER_EDITIONS["best"][0].keys() - options.keys()) >= 9


def test_work_of_release_1_2_0_keeps_its_english_model_and_has_no_words(options):
    settings, recipe = {"recipe": "quick", "language": "ca"}, EARLIER_EDITIONS["quick"][0]
    record = Path("deberta/finished/run.json")
    earlier = asdict(overridden(Settings(), {**recipe, **settings}))
    edit_json(record, lambda stored: stored.update(settings={name: earlier[name] for name in stored["settings"]}))
    found = settings_for("data.jsonl", settings, record=record)[0]
    assert (found.model, found.words) == ("deberta-nli", False)
