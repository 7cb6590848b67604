"""What is promised to stay: the Python names, and the formats of checkpoints and studies."""

import json
import re
import shutil
from pathlib import Path

import pytest

import stance
from stance.paper.documents import digest, split_documents
from stance.recipes.settings import Settings
from stance.runs.run import read_state
from stance.tables.corpus import load_corpus
from stance.tables.named_sets import NAMED_SETS
from tests.helpers import CUT_FLAGS, INPUTS, ROOT, assert_holds, flags_of, read_csv, read_jsonl, snapshot

FORMAT_1 = ROOT / "tests" / "format-1"  # written by release 1.0.0, and never to be written again


def stored(path):
    """Without the intervals of macro averages, which 1.0.0 got wrong where a resample lacks a label."""
    found = json.loads(path.read_text())
    for metrics in [run["metrics"] for run in found["runs"]] if "runs" in found else [found]:
        for key in ("precision", "recall", "f1"):
            del metrics["intervals"][key]
    for comparison in found.get("comparisons", []):
        if comparison["metric"] == "f1":
            del comparison["interval"]
    return found


def released_rows(found):
    """Rows for later metrics come after all of these."""
    released = sum(row["metric"] in ("f1", "cross_entropy") for row in found["comparisons"])
    assert {row["metric"] for row in found["comparisons"][released:]} == {"entropy_correlation"}
    return found | {"comparisons": found["comparisons"][:released]}


def test_the_package_offers_these_names():
    released = {"load", "Classifier", "Prediction", "ChunkPrediction", "InputError"}
    names = released | {"audit", "train", "evaluate", "study", "label", "shares", "InputWarning"}
    names |= {"draw", "regress"}
    assert {name: getattr(stance, name).__name__ for name in stance.__all__} == {name: name for name in names}
    assert names <= set(dir(stance))


READING_FLAGS = "--query-column --text-column --vote-columns --query --encoding"
SETTING_FLAGS = (
    "--data --approach --chunk --model --epochs --batch-size --lr --max-length --max-steps --break-ties --overlap "
    "--splitter --language --seed --split-seed --split-by --max-doc-words --device --precision --micro-batch-tokens"
)


@pytest.mark.parametrize(
    "command, released",
    [
        ("train", f"--out --overwrite {SETTING_FLAGS}"),
        ("eval", "--split --predictions --report --pool --data --device --precision --splitter --json"),
        ("chunk", "--size --unit --overlap --model --splitter --language --json"),
        ("audit", "--max-length --split-seed --split-by --max-doc-words --json"),
        ("study", f"--out --overwrite --models --approaches --chunking --seeds --lrs --json {SETTING_FLAGS}"),
    ],
)
def test_each_command_keeps_its_released_flags(command, released):
    assert {*released.split(), *READING_FLAGS.split()} - CUT_FLAGS.get(command, set()) <= flags_of(command)


def test_a_format_1_checkpoint_still_opens_and_predicts_the_same(run, tmp_path, no_network):
    data = ["--data", FORMAT_1 / "data.jsonl", "--split", "test", "--device", "cpu", "--precision", "fp32"]
    outputs = ["--predictions", tmp_path / "p.jsonl", "--report", tmp_path / "r.html"]
    found = run("eval", FORMAT_1 / "checkpoint", *data, *outputs, "--json")
    assert_holds(json.loads(found.out), stored(FORMAT_1 / "metrics.json") | {"intervals": {}})  # too few texts for any
    assert_holds(read_jsonl(tmp_path / "p.jsonl"), read_jsonl(FORMAT_1 / "predictions.jsonl"))


def test_a_format_1_study_still_opens_without_training(run, tmp_path, monkeypatch, no_network):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    found = run(
        "study", "--data", "data.jsonl", "--model", "base", "--max-length", 32, "--epochs", 12, "--lr", 0.005,
        "--splitter", "rules", "--approaches", "baseline", "soft", "--chunking", "yes", "--out", "study", "--json",
    )  # fmt: skip
    assert "6 finished, 0 to make" in found.err and (tmp_path / "copy/study/report.html").exists()
    assert_holds(released_rows(json.loads(found.out)), stored(FORMAT_1 / "study/results.json"))


def test_the_sample_stays_the_data_that_stored_checkpoints_were_trained_on():
    assert load_corpus(Settings()).fingerprint == "569a097740ed0845"


@pytest.mark.parametrize("folder, file", [("checkpoint", "run.json"), ("study", "study.json")])
def test_a_newer_format_is_refused(flags, refused, tmp_path, folder, file):
    copy = shutil.copytree(FORMAT_1 / folder, tmp_path / folder)
    (copy / file).write_text('{"format": 6}')
    commands = (
        [["study", *flags, "--out"]] if folder == "study" else [["eval"], ["train", *flags, "--overwrite", "--out"]]
    )
    for command in commands:
        assert "has format 6" in refused(*command, copy)


UNFINISHED = [
    "--model",
    "encoder",
    "--data",
    "data.jsonl",
    "--chunk",
    "--max-length",
    "32",
    "--batch-size",
    "16",
    "--epochs",
    "3",
    "--lr",
    "0.005",
    "--splitter",
    "rules",
    "--device",
    "cpu",
    "--precision",
    "fp32",
]


@pytest.fixture
def unfinished(tmp_path, monkeypatch, no_network):
    copy = shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "copy")
    shutil.copy(FORMAT_1 / "data.jsonl", copy)
    monkeypatch.chdir(copy)
    return copy


def test_an_unfinished_format_1_run_goes_on(run, unfinished):
    before = read_jsonl("run/log.jsonl")
    assert "resuming after step 12" in run("train", *UNFINISHED, "--out", "run").err
    log = read_jsonl("run/log.jsonl")
    assert log[: len(before)] == before
    assert_holds(log, read_jsonl("unbroken/log.jsonl"), within=0.02)  # today's dropout is not that of the release


def test_an_unfinished_format_1_study_goes_on_and_keeps_its_finished_run(run, unfinished):
    [finished] = [path.parent for path in unfinished.glob("study/runs/*/result.json")]
    before, options = snapshot(finished), [*UNFINISHED, "--approaches", "baseline-matched", "soft", "--json"]
    found = run("study", *options, "--seed", 42)
    assert "1 finished, 1 to make" in found.err and "resuming after step 12" in found.err
    scores, unbroken = (
        [run["metrics"]["cross_entropy"] for run in results["runs"]]
        for results in (json.loads(found.out), stored(unfinished / "unbroken/results.json"))
    )
    assert scores == pytest.approx(unbroken, abs=0.01) and snapshot(finished) == before

    more = json.loads(run("study", *options, "--seeds", 42, 43).out)
    assert len(more["runs"]) == 4 and any("1.0.0" in note for note in more["notes"])


def test_a_stored_study_with_folds_opens_and_makes_its_missing_fold(tmp_path, monkeypatch, no_network):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/format-2", tmp_path / "copy"))
    expected = json.loads(Path("folds/expected.json").read_text())
    before = {path.parent: snapshot(path.parent) for path in Path("folds/study").rglob("result.json")}
    found = stance.study("data.jsonl", "folds/study", **expected["options"])
    assert len(before) == 5 and {folder: snapshot(folder) for folder in before} == before and not found["failed"]
    for row, stored in zip(found["comparisons"], expected["comparisons"], strict=False):
        assert row["metric"] == stored["metric"] and stored["interval"][0] <= row["difference"] <= stored["interval"][1]


@pytest.mark.parametrize("name, pinned", json.loads((FORMAT_1 / "fingerprints.json").read_text()).items())
def test_data_keeps_its_fingerprint_and_its_split(request, monkeypatch, name, pinned):
    if name in NAMED_SETS:
        monkeypatch.setenv("STANCE_DATA", str(request.getfixturevalue("shared") / "data"))
    corpus = load_corpus(Settings(data=name if name in NAMED_SETS else str(INPUTS / name)))
    ids = [document.id for split in split_documents(corpus.documents, 0, "text").values() for document in split]
    assert {"fingerprint": corpus.fingerprint, "split": digest(*ids)} == pinned


@pytest.mark.parametrize("format, name", [(2, "segments"), (2, "deberta"), (2, "modernbert"), (3, "deberta")])
def test_a_later_formats_run_predicts_the_same_and_goes_on(format, name, tmp_path, monkeypatch, no_network, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / f"tests/format-{format}", tmp_path / "copy"))
    expected = json.loads(Path(name, "expected.json").read_text())
    assert json.loads(Path(name, "unfinished/run.json").read_text())["format"] == format
    assert read_state(Path(name, "unfinished"))[1]["step"] == 5
    model = stance.train("data.jsonl", Path(name, "finished"), **expected["options"])
    scores = stance.evaluate(model, predictions="found.jsonl")
    assert scores["vote_cross_entropy"] == pytest.approx(expected["vote_cross_entropy"], abs=1e-4)
    assert_holds(read_jsonl("found.jsonl"), read_jsonl(Path(name, "predictions.jsonl")), within=1e-4)

    stance.train("data.jsonl", Path(name, "unfinished"), **expected["options"])
    assert "resuming after step 5" in capsys.readouterr().err
    log, unbroken = (read_jsonl(Path(name, run, "log.jsonl")) for run in ("unfinished", "finished"))
    assert [line for line in log if line["step"] == 4] == [line for line in unbroken if line["step"] == 4]
    assert log[-1]["step"] > 5 and log[-1]["val_loss"] == pytest.approx(unbroken[-1]["val_loss"], abs=0.1)


def test_format_4_predicts_and_estimates_the_same_and_goes_on(tmp_path, monkeypatch, no_network, each_processor):
    shutil.copytree(ROOT / "tests/format-3", tmp_path / "format-3")
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/format-4", tmp_path / "copy"))
    expected = json.loads(Path("expected.json").read_text())
    found = stance.label("crossed", "corpus.jsonl", query="plan 1?", precision="fp32")
    assert [row["p_pro"] for row in found] == pytest.approx(
        [float(row["p_pro"]) for row in read_csv("labelled.csv")], abs=1e-4
    )
    assert_holds(stance.shares("labelled.csv", "side", checked="sheet.csv"), expected["shares"], within=0.01)
    progress = read_state(Path("unfinished"))[1]
    assert progress["tags"] == {"machine_weight": 0.25}
    stance.train("sheet.csv", "unfinished", **expected["options"])
    log, before = (
        [line for line in own if line["step"]] for own in (read_jsonl("unfinished/log.jsonl"), progress["log"])
    )
    assert log[: len(before)] == before and log[-1]["machine_weight"] >= 0.25 and len(log) > len(before)


def test_format_5_predicts_and_estimates_the_same_and_goes_on(tmp_path, monkeypatch, no_network, capsys):
    shutil.copytree(ROOT / "tests/format-3", tmp_path / "format-3")
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/format-5", tmp_path / "copy"))
    expected, stored = json.loads(Path("expected.json").read_text()), read_csv("labelled.csv")
    found = stance.label("quick", "corpus.jsonl", precision="fp32")
    assert [row["p_pro"] for row in found] == pytest.approx([float(row["p_pro"]) for row in stored], abs=1e-4)
    assert_holds(stance.shares("labelled.csv", "side", checked="sheet.csv"), expected["shares"])
    [run] = stance.study("sheet.csv", "study", **expected["options"], **expected["study"])["runs"]
    assert run["metrics"]["cross_entropy"] == pytest.approx(expected["cross_entropy"])
    stance.train("sheet.csv", "unfinished", recipe="best", **expected["options"])
    assert re.search("(?s)1 finished, 0 to make.*resuming after step", capsys.readouterr().err)
