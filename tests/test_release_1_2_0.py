"""Release 1.2.0's flags and keys, its labelled files and its check sheets."""

import json
import shutil
from pathlib import Path

import pytest

import stance
from tests.helpers import CUT_FLAGS, ROOT, edit_json, flags_of, read_csv
from tests.surface import released_outputs

SURFACE = json.loads((ROOT / "tests/release-1.2.0/surface.json").read_text())
LABEL = ["label", "../format-3/deberta/finished", "corpus.csv", "--query", "plan 1?", "--device", "cpu"]
LABEL += ["--precision", "fp32", "--micro-batch-tokens", 32, "--out"]


@pytest.fixture(autouse=True)
def in_a_copy(in_an_empty_folder, tmp_path, monkeypatch, no_network):
    shutil.copytree(ROOT / "tests/format-3", tmp_path / "format-3")
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release-1.2.0", tmp_path / "release"))


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_each_command_keeps_its_flags(command):
    assert set(SURFACE["flags"][command].split()) - CUT_FLAGS.get(command, set()) <= flags_of(command)


def test_each_output_keeps_its_keys(tmp_path):
    found = released_outputs(tmp_path)
    lost = {name: set(keys.split()) - set(found[name].split()) for name, keys in SURFACE["keys"].items()}
    assert lost == dict.fromkeys(found, set())


def test_a_finished_labelling_is_known_again_and_read_back(run):
    before = Path("labelled.csv").read_bytes()
    assert "finished already" in run(*LABEL, "labelled.csv").err and Path("labelled.csv").read_bytes() == before
    rows = stance.label(LABEL[1], "corpus.csv", query="plan 1?", precision="fp32", out="labelled.csv")
    assert [row["predicted"] or "" for row in rows] == [row["predicted"] for row in read_csv("labelled.csv")]


def test_an_unfinished_labelling_ends_as_the_unbroken_one(run):
    assert "resuming after row 46 of 120" in run(*LABEL, "stopped.csv").err
    for found, stored in zip(read_csv("stopped.csv"), read_csv("labelled.csv"), strict=True):
        assert list(found) == list(stored)
        for name, cell in stored.items():
            is_number = cell and name.startswith(("p_", "confidence"))
            assert float(found[name]) == pytest.approx(float(cell), abs=1e-4) if is_number else found[name] == cell


def test_a_filled_sheet_gives_its_votes():
    """Release 1.2.0 counted second votes that only some rows have, and weighed a model that may have seen the sheet."""
    found, sheet = stance.shares("labelled.csv", "outlet", checked="check.csv"), read_csv("check.csv")
    labelled = read_csv("labelled.csv")
    for row in sheet:  # its key ends with which copy of its text it is
        row["outlet"] = [own["outlet"] for own in labelled if own["text"] == row["text"]][int(row["row"][-1]) - 1]
    for item, stored in zip(found, json.loads(Path("shares.json").read_text()), strict=True):
        for key in ("query", "group", "label", "documents", "checked", "model_share"):
            assert item[key] == stored[key]
        votes = [row["vote1"] for row in sheet if row["outlet"] == item["group"]["outlet"]]
        assert item["share"] == pytest.approx(votes.count(item["label"]) / len(votes))
    assert sum(stance.audit("check.csv")["votes"].values()) == 75


def test_an_unfinished_labelling_of_rows_that_are_read_otherwise_now_starts_anew_and_loses_nothing(run):
    rows = Path("stopped.csv.unfinished/rows").read_bytes()
    edit_json(Path("stopped.csv.unfinished/progress.json"), lambda written: written["job"].update(input="misread"))
    assert "starts anew" in run(*LABEL, "stopped.csv").err
    assert len(read_csv("stopped.csv")) == 120 and Path("stopped.csv.earlier-rows").read_bytes() == rows
