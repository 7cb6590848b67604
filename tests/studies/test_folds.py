"""Studies with folds, their controls, and the work that they save."""

import json
import math
import shlex
from collections import Counter

import numpy as np
import pytest

import stance
from stance.paper.bert import Bert
from stance.studies import conduct
from stance.studies.grid import GridRun
from stance.studies.results import choose_rates
from tests.helpers import (
    CUES,
    assert_holds,
    read_csv,
    read_jsonl,
    tiny_flags,
    tiny_model,
    tiny_rows,
    write_jsonl,
)

QUICK = ["--recipe", "quick", "--chunk-size", 16]


def study(run, flags, out, *more, status=0):
    result = run("study", *flags, "--folds", 3, "--chunking", "yes", *more, "--out", out, "--json", status=status)
    return json.loads(result.out), result.err


def predictions_of(out, approach):
    return [row for path in sorted(out.glob(f"runs/*_{approach}_*/predictions.jsonl")) for row in read_jsonl(path)]


def shares_of(rows):
    return np.array([[row["votes"].count(label) / len(row["votes"]) for label in CUES] for row in rows])


def test_each_seed_tests_every_document_once_and_one_seed_gives_verdicts(model, run, refused, tmp_path):
    rows = [row | {"split": "test" if number < 9 else "train"} for number, row in enumerate(tiny_rows())]
    flags, out = tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", rows)), tmp_path / "study"
    found, messages = study(run, flags, out, "--approaches", "baseline", "soft")
    assert found["folds"] == 3 and "set aside" in messages and "set aside" in found["notes"][0]
    assert [r["metrics"]["documents"] for r in found["runs"]] == [40, 40]
    assert len(found["comparisons"]) == 4 and all(c["verdict"] for c in found["comparisons"])

    stored = predictions_of(out, "soft")
    assert sorted(row["id"] for row in stored) == sorted(row["id"] for row in rows)
    p = np.array([list(row["probabilities"].values()) for row in stored])
    assert found["runs"][1]["metrics"]["cross_entropy"] == pytest.approx(-(shares_of(stored) * np.log(p)).sum(1).mean())

    again, messages = study(run, flags, out, "--approach", "soft", "--seeds", 42, 7)
    assert "3 finished, 3 to make" in messages and again["runs"][0] == found["runs"][1]
    first_folds = [
        {row["id"] for row in read_jsonl(path)} for path in out.glob("runs/*soft*fold1of3/predictions.jsonl")
    ]
    assert len(first_folds) == 2 and first_folds[0] != first_folds[1]
    assert "--folds was 3, now not given" in refused("study", *flags, "--out", out)


@pytest.mark.parametrize(
    "command, cause",
    [
        (["study", "--folds", 1], "from 2 to 50"),
        (["study", "--folds", 45], "too few different texts"),
        (["study", "--folds", 6, "--split-by", "query"], "too few queries"),
        (["train", "--fold", "4/3"], "--fold takes K/N"),
    ],
)
def test_impossible_folds_are_refused(flags, refused, tmp_path, command, cause):
    assert cause in refused(*command, *flags, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    "kind, approach, more", [("bert", "baseline-matched", []), ("bert", "soft", QUICK), ("roberta", "baseline", QUICK)]
)
def test_a_runs_command_trains_it_again(data, run, tmp_path, monkeypatch, kind, approach, more):
    monkeypatch.chdir(tmp_path)
    flags = [*tiny_flags(tiny_model(tmp_path / "a model", kind), data), "--skip", "text=-*", "id=d1"]
    found, _ = study(run, flags, tmp_path / "study", "--approaches", approach, *more)
    _, _, _, *command = shlex.split(found["search"][1]["command"])
    run(*command)
    stance.evaluate(command[-1], predictions="again.jsonl", precision="fp32", quiet=True)
    assert_holds(read_jsonl("again.jsonl"), read_jsonl(f"study/runs/{command[-1]}/predictions.jsonl"), within=1e-3)


def test_the_matched_baseline_is_validated_after_every_pass_over_its_labels(flags, run, tmp_path):
    run("study", *flags, "--approach", "baseline", "--break-ties", "--seed", 1, "--chunk", "--out", tmp_path / "a")
    run("study", *flags, "--approaches", "baseline-matched", "--seed", 1, "--chunk", "--out", tmp_path / "b")
    plain, matched = (
        [0] + [line["step"] for line in read_jsonl(*tmp_path.glob(f"{s}/runs/*/log.jsonl"))] for s in "ab"
    )
    assert matched[-1] > 2 * plain[-1] and np.diff(matched).max() <= np.diff(plain).min()


def test_calibrated_rows_use_each_runs_own_temperature(flags, run, tmp_path):
    found, _ = study(run, flags, tmp_path / "plain", "--approaches", "baseline", "soft")
    tempered_by_train, _ = study(run, flags, tmp_path / "calibrated", "--approaches", "baseline", "soft", "--calibrate")
    losses = [r["metrics"]["cross_entropy"] for r in tempered_by_train["runs"]]
    assert [r["calibrated_cross_entropy"] for r in found["runs"]] == pytest.approx(losses)
    for results in (found, tempered_by_train):
        gaps = {c["metric"]: c["difference"] for c in results["comparisons"]}
        before = [r["metrics"]["cross_entropy"] for r in found["runs"]]
        assert gaps["calibrated_cross_entropy"] == pytest.approx(losses[1] - losses[0])
        assert gaps["cross_entropy"] == pytest.approx(before[1] - before[0]) != gaps["calibrated_cross_entropy"]


def test_a_frozen_encoder_reads_each_chunk_once_for_all_folds_seeds_and_approaches(flags, run, tmp_path, monkeypatch):
    real, read = Bert.embed, []
    monkeypatch.setattr(Bert, "embed", lambda self, batch: read.extend(batch.lengths) or real(self, batch))
    found, _ = study(run, flags, tmp_path, *QUICK, "--seeds", 1, 2)
    assert len(found["search"]) == 18
    assert 2 * len(read) == sum(len(row["chunks"]) for row in predictions_of(tmp_path, "soft"))


def test_with_one_vote_a_document_the_approaches_are_trained_once(model, run, tmp_path, monkeypatch):
    rows = [row | {"votes": row["votes"][:1]} for row in tiny_rows()]
    flags, real, trained = tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", rows)), conduct.fit_recipe, []
    monkeypatch.setattr(conduct, "fit_recipe", lambda *a, **k: trained.append(a[0].settings.fold) or real(*a, **k))
    study(run, flags, tmp_path / "s", "--approach", "baseline")
    found, _ = study(run, flags, tmp_path / "s", "--approaches", "baseline", "baseline-matched", "multi", "soft")
    assert trained == ["1/3", "2/3", "3/3"] and "9 of the 12 runs" in found["notes"][0]
    assert {(c["difference"], c["verdict"]) for c in found["comparisons"] if c["metric"] == "f1"} == {
        (0, "not distinguishable")
    }


def test_a_system_with_a_failed_fold_is_left_out_until_it_is_made(flags, run, tmp_path, monkeypatch):
    real = conduct.fit_recipe

    def faulty(plan, *arguments, **options):
        if (plan.settings.approach, plan.settings.fold) == ("soft", "2/3"):
            raise RuntimeError("no luck")
        return real(plan, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(conduct, "fit_recipe", faulty)
        found, _ = study(run, flags, tmp_path, "--approaches", "baseline", "soft", status=2)
    assert [r["approach"] for r in found["runs"]] == ["baseline"] and found["failed"][0]["fold"] == 2
    found, messages = study(run, flags, tmp_path, "--approaches", "baseline", "soft")
    assert len(found["runs"]) == 2 and "5 finished, 1 to make" in messages


def test_a_fold_chooses_its_rate_without_the_other_folds_validation():
    losses = {(1, 1.0): 0.1, (1, 2.0): 0.2, (2, 1.0): 0.9, (2, 2.0): 0.3}
    chosen = choose_rates({GridRun("m", False, "soft", 1, lr, fold, 2): loss for (fold, lr), loss in losses.items()})
    assert [(run.fold, run.lr) for run in chosen] == [(1, 1.0), (2, 2.0)]


def test_a_vote_is_scored_with_the_departure_of_the_fold_that_tested_it(model, run, tmp_path):
    rows = [
        {"id": row["id"], "query": row["query"], "text": row["text"], "annotator": person, "label": vote}
        for row in tiny_rows()
        for person, vote in zip(["ann", "bo", "cy"], [*row["votes"][:2], "pro"], strict=True)
    ]
    flags, out = tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", rows)), tmp_path / "s"
    found, _ = study(run, flags, out, *QUICK, "--approaches", "soft", "personal")
    losses = []
    for folder in out.glob("runs/*personal*"):
        departures = json.loads((folder / "annotators.json").read_text())
        by_id = {
            row["id"]: np.log(list(row["probabilities"].values())) for row in read_jsonl(folder / "predictions.jsonl")
        }
        for row in (row for row in rows if row["id"] in by_id):
            own, logits = departures[row["annotator"]], by_id[row["id"]] - by_id[row["id"]].mean()
            weights = np.exp((1 + own["scale"]) * logits + own["offset"])
            losses.append(-math.log(weights[list(CUES).index(row["label"])] / weights.sum()))
    soft, personal = (r["metrics"]["vote_cross_entropy"] for r in found["runs"])
    assert len(losses) == 120 and personal == pytest.approx(np.mean(losses)) and personal < soft


def test_review_leads_with_the_votes_that_are_least_expected_and_keeps_text_as_text(model, run, tmp_path):
    rows = tiny_rows(90)
    rows[3] |= {"text": "=1+1 " + rows[3]["text"], "votes": ["pro"] * 12}  # its words say 'against'
    flags, out = tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", rows)), tmp_path / "s"
    study(run, flags, out, *QUICK, "--approach", "soft")
    review = read_csv(out / "review.csv")
    assert (review[0]["id"], review[0]["line"], review[0]["text"][:5]) == ("d3", "4", "'=1+1")
    assert Counter(row["id"] for row in review) == Counter(row["id"] for row in rows)
    [stored] = [row for row in predictions_of(out, "soft") if row["id"] == "d3"]
    results = {path.parent: json.loads(path.read_text()) for path in out.glob("runs/*/result.json")}
    [fitted] = [own for folder, own in results.items() if stored in read_jsonl(folder / "predictions.jsonl")]
    powers = {label: p ** (1 / fitted["fitted_temperature"]) for label, p in stored["probabilities"].items()}
    assert float(review[0]["surprise"]) == pytest.approx(-12 * math.log(powers["pro"] / sum(powers.values())), abs=1e-3)
