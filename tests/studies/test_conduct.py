import json
import re
import shutil

import numpy as np
import pytest

from stance.paper import sentences
from stance.paper.perspectives import targets
from stance.recipes.settings import Settings
from stance.studies import conduct
from stance.studies.grid import GridRun, make_grid
from stance.studies.results import choose_rates
from tests.helpers import as_in_a_study, snapshot, voted


@pytest.fixture
def small(flags, tmp_path):
    return ["study", *flags, "--approaches", "baseline", "soft", "--chunking", "no", "--seeds", 1, 2, "--out", tmp_path]


def test_the_default_grid_is_the_papers_rows_and_the_matched_baseline_on_three_seeds():
    grid = make_grid({}, {}, Settings())
    assert len({run.name for run in grid}) == 36 and {run.model for run in grid} == {"bert", "roberta"}


def test_a_study_matches_steps_splits_sentences_once_and_keeps_no_weights(flags, run, tmp_path, monkeypatch):
    real, split = sentences.rule_ends, []
    monkeypatch.setattr(sentences, "rule_ends", lambda text: split.append(text) or real(text))
    result = run("study", *flags, "--out", tmp_path, "--json")
    found = json.loads(result.out)
    assert found == json.loads((tmp_path / "results.json").read_text()) and found["format"] == 1
    assert result.err.index("the study has 18 runs") < result.err.index("epoch 1")
    assert split and len(split) == len(set(split))
    assert not list(tmp_path.rglob("*.safetensors")) and len(list(tmp_path.rglob("predictions.jsonl"))) == 18

    assert set(found["runs"][0]) >= {"approach", "model", "chunk", "seed", "lr", "steps", "metrics"}
    steps = {(r["approach"], r["chunk"]): r["steps"] for r in found["runs"]}
    assert all(steps["baseline", c] < steps["baseline-matched", c] == steps["multi", c] for c in (False, True))
    assert len(found["comparisons"]) == 36 and all(c["verdict"] and c["adjusted_verdict"] for c in found["comparisons"])
    assert [c["metric"] for c in found["comparisons"][:18]] == ["f1", "cross_entropy"] * 9
    assert "run 2 of 18 (at this rate, " in result.err
    assert "made 36 comparisons" in (tmp_path / "results.md").read_text(encoding="utf-8")

    def mean(approach, chunk):
        return np.mean(
            [r["metrics"]["cross_entropy"] for r in found["runs"] if (r["approach"], r["chunk"]) == (approach, chunk)]
        )

    [chunking] = [c for c in found["comparisons"] if (c["a"], c["metric"]) == ("multi+chunk", "cross_entropy")]
    assert chunking["difference"] == pytest.approx(mean("multi", True) - mean("multi", False))


def test_a_studys_run_scores_as_train_and_eval_do(flags, checkpoint, run, tmp_path):
    study = run("study", *flags, "--approach", "multi", "--chunk", "--seed", 42, "--out", tmp_path, "--json")
    alone = run("eval", checkpoint, "--device", "cpu", "--precision", "fp32", "--json")
    assert [r["metrics"] | {"intervals": {}} for r in json.loads(study.out)["runs"]] == [
        as_in_a_study(json.loads(alone.out))
    ]


def test_an_interruption_or_a_failure_repeats_no_finished_run(small, run, tmp_path, monkeypatch):
    real, tried = conduct.fit_recipe, []
    faults = {1: RuntimeError("no luck"), 3: KeyboardInterrupt(), 4: RuntimeError("no luck")}

    def faulty(plan, *arguments, **options):
        tried.append((plan.settings.approach, plan.settings.seed))
        if len(tried) in faults:
            raise faults[len(tried)]
        return real(plan, *arguments, **options)

    monkeypatch.setattr(conduct, "fit_recipe", faulty)
    run(*small, status=130)
    partial = json.loads(run(*small, "--json", status=2).out)
    assert len(partial["runs"]) == 3 and partial["failed"][0]["error"] == "no luck"
    whole = json.loads(run(*small, "--json").out)
    assert tried == [
        ("baseline", 1),
        ("baseline", 2),
        ("soft", 1),
        ("baseline", 1),
        ("soft", 1),
        ("soft", 2),
        ("baseline", 1),
    ]
    assert [c["verdict"] for c in whole["comparisons"]] == [None] * 4  # two seeds

    before = snapshot(tmp_path)
    (tmp_path / "report.html").unlink()
    run(*small)
    assert len(tried) == 7 and snapshot(tmp_path) == before


def test_another_study_is_refused_unless_overwritten(small, run, refused, tmp_path):
    assert "--model ./nothing" in refused("study", *small[3:], "--models", small[2], "./nothing")
    run(*small)
    assert "--epochs was 2, now 1" in refused(*small, "--epochs", 1)
    assert "not both" in refused(*small, "--lrs", 0.1)
    (tmp_path / "runs/notes.txt").write_text("mine")
    found = json.loads(run(*small, "--epochs", 1, "--seeds", 1, "--overwrite", "--json").out)
    assert [r["steps"] for r in found["runs"]] == [2, 6] and len(list((tmp_path / "runs").iterdir())) == 3
    shutil.move(tmp_path / "study.json", tmp_path / "other.json")
    assert "holds other files" in refused(*small, "--overwrite")


def test_a_rate_is_chosen_on_validation_alone(model, data, run, tmp_path):
    flags = [
        "--model",
        model,
        "--data",
        data,
        "--max-length",
        32,
        "--approach",
        "soft",
        "--chunking",
        "no",
        "--epochs",
        1,
    ]
    found = json.loads(run("study", *flags, "--seeds", 1, "--lrs", 3.0, 0.001, "--out", tmp_path, "--json").out)
    assert [r["lr"] for r in found["runs"]] == [min(found["search"], key=lambda r: r["val_loss"])["lr"]] == [0.001]
    losses = {
        GridRun("m", False, "soft", seed, lr): loss
        for seed, lr, loss in [(1, 1, 0.1), (2, 1, 0.9), (1, 2, 0.4), (2, 2, 0.4), (1, 3, 0)]
    }
    assert {run.lr for run in choose_rates(losses)} == {2}


def test_stored_runs_that_are_left_out_are_named_with_the_way_to_include_them(flags, run, tmp_path):
    command = ["study", *flags, "--approach", "soft", "--chunking", "no", "--out", tmp_path, "--json"]
    run(*command, "--seeds", 1, 2)
    assert re.search(
        r"2 stored runs are left out.*\(seeds 1, 2\).*give --seeds 1 2 3\n", run(*command, "--seeds", 3).err
    )
    whole = run(*command, "--seeds", 1, 2, 3)
    assert "0 to make" in whole.err and "left out of" not in whole.err and len(json.loads(whole.out)["runs"]) == 3


def test_the_matched_baseline_trains_on_every_document_that_multi_does():
    settings, tied = (
        GridRun("bert", False, "baseline-matched", 1, 0.1).settings(Settings()),
        voted("1", "q", "t", ("a", "b")),
    )
    assert [target.sum() for target in targets(tied, ["a", "b"], settings)] == [1]
