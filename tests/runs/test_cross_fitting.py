import json
from pathlib import Path

import pytest

import stance
from stance.data.folds import fold_by_mark
from stance.model.bert import Bert
from stance.prediction.classifier import predictor_of
from tests.helpers import tiny_rows

OPTIONS = {
    "recipe": "quick",
    "cross_fit": 3,
    "max_length": 32,
    "splitter": "rules",
    "precision": "fp32",
    "device": "cpu",
}


def test_a_documents_prediction_does_not_depend_on_its_own_votes_and_each_text_is_read_once(model, monkeypatch):
    rows, read, real = tiny_rows(), [], Bert.summaries
    fold = [fold_by_mark(row["text"], 3) for row in rows]
    changed = [row | {"votes": ["pro"]} if own == 1 else row for row, own in zip(rows, fold, strict=True)]
    with monkeypatch.context() as patch:
        patch.setattr(Bert, "summaries", lambda self, batch: read.extend(batch.lengths) or real(self, batch))
        first = stance.train(rows, "a", model=model, **OPTIONS)
    pairs = [(row["query"], row["text"]) for row in rows]
    before, after = first.predict_many(pairs), stance.train(changed, "b", model=model, **OPTIONS).predict_many(pairs)
    assert [
        a.probabilities == pytest.approx(b.probabilities, abs=1e-6) for a, b in zip(before, after, strict=True)
    ] == [own == 1 for own in fold]
    assert len(read) == sum(len(found.chunks) for found in before)
    assert first.explain(*pairs[7])["probabilities"] == pytest.approx(before[7].probabilities, abs=1e-5)


def test_transformers_opens_the_first_fold(model):
    from transformers import AutoModelForSequenceClassification

    trained = stance.train(tiny_rows(), "a", model=model, **OPTIONS)
    theirs = AutoModelForSequenceClassification.from_pretrained("a").classifier.weight
    assert (theirs.detach().numpy() == predictor_of(trained).folds["weight"][0]).all()
    assert json.loads(Path("a/run.json").read_text())["format"] == 4


def test_each_fold_has_its_own_annotators(model):
    rows = [row | {"annotators": ["x", "y", "z"]} for row in tiny_rows()]
    trained = stance.train(rows, "a", model=model, approach="personal", **OPTIONS)
    assert trained.annotators == ["x", "y", "z"] and trained.predict("plan 1?", "Good.", "z") != trained.predict(
        "plan 1?", "Good."
    )
    assert stance.evaluate(trained, rows, "test")["documents"] == 40


@pytest.mark.parametrize(
    "command, more, words",
    [
        ("train", [], "frozen encoder"),
        ("train", ["--recipe", "quick", "--fold", "1/2"], "no --fold"),
        ("study", [], "--folds"),
    ],
)
def test_what_cannot_be_cross_fitted_is_refused(flags, refused, command, more, words):
    assert words in refused(command, *flags, "--cross-fit", 3, *more)
