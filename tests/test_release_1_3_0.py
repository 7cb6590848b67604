"""Release 1.3.0's flags, runs, sheets and labelled files."""

import json
import shutil
from pathlib import Path

import pytest

import stance
from tests.helpers import CUT_FLAGS, ROOT, assert_holds, flags_of, read_csv

EXPECTED = json.loads((ROOT / "tests/release-1.3.0/expected.json").read_text())
LABEL = {"query": "plan 1?", "device": "cpu", "precision": "fp32"}


@pytest.fixture(autouse=True)
def in_a_copy(in_an_empty_folder, tmp_path, monkeypatch, no_network):
    shutil.copytree(ROOT / "tests/format-3", tmp_path / "format-3")
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release-1.3.0", tmp_path / "release"))


@pytest.mark.parametrize("command", EXPECTED["flags"])
def test_each_command_keeps_its_flags(command):
    assert set(EXPECTED["flags"][command].split()) - CUT_FLAGS.get(command, set()) <= flags_of(command)


def test_a_quick_run_opens_and_predicts_the_same():
    rows = list(stance.label(stance.train("sheet.csv", "finished", **EXPECTED["options"]), "corpus.csv", **LABEL))
    assert [row["p_pro"] for row in rows] == pytest.approx(EXPECTED["finished"]["p_pro"], abs=1e-4)
    assert [row["id"] for row in rows if row["seen"]] == EXPECTED["finished"]["seen"]


def test_an_unfinished_quick_run_ends_as_a_new_one_does():
    models = [stance.train("sheet.csv", folder, **EXPECTED["options"]) for folder in ("unfinished", "new")]
    went_on, new = ([row["p_pro"] for row in stance.label(model, "corpus.csv", **LABEL)] for model in models)
    assert went_on == pytest.approx(new, abs=1e-6)


def test_its_split_is_scored_again_over_its_predictions():
    before = read_csv("predictions.csv")
    stance.evaluate("finished", predictions="predictions.csv", device="cpu", precision="fp32")
    assert [(row["id"], row["label"]) for row in read_csv("predictions.csv")] == [(r["id"], r["label"]) for r in before]


def test_a_cross_fitted_run_predicts_the_same_and_its_labelling_is_known_again():
    stored, before = [float(row["p_pro"]) for row in read_csv("labelled.csv")], Path("labelled.csv").read_bytes()
    assert [row["p_pro"] for row in stance.label("crossed", "corpus.csv", **LABEL)] == pytest.approx(stored, abs=1e-4)
    assert [row["p_pro"] for row in stance.label("crossed", "corpus.csv", out="labelled.csv", **LABEL)] == stored
    assert Path("labelled.csv").read_bytes() == before


def test_its_sheets_give_the_same_findings(warned):
    assert_holds(stance.shares("labelled.csv", "side", checked="sheet.csv"), EXPECTED["shares"])
    assert_holds(stance.shares("labelled.csv", checked="by-year.csv"), EXPECTED["by_year"])
    found = stance.regress("labelled.csv", "pro", "side", checked="sheet.csv", cluster="id")
    assert_holds(found, EXPECTED["regress"])
    assert not warned()
