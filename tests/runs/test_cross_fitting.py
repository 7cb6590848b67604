import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stance
from stance.model.bert import Bert
from stance.model.hub import MODEL_FILES, model_folder
from stance.prediction.classifier import predictor_of
from stance.tables.folds import fold_by_mark
from stance.tables.named_sets import sample_records
from tests.helpers import edit_json, tiny_rows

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


def with_shuffled_ids(base, folder):
    """The same model, but that its words have other numbers. BERT's special tokens are among its first 104."""
    folder.mkdir()
    for name in MODEL_FILES:
        shutil.copyfile(base / name, folder / name)
    tensors = load_file(folder / "model.safetensors")
    table = tensors["embeddings.word_embeddings.weight"]
    new_id = np.concatenate([np.arange(104), 104 + np.random.default_rng(0).permutation(len(table) - 104)])
    table[new_id] = table.copy()
    save_file(tensors, folder / "model.safetensors")

    def renumber(tokenizer):
        tokenizer["model"]["vocab"] = {word: int(new_id[id]) for word, id in tokenizer["model"]["vocab"].items()}

    edit_json(folder / "tokenizer.json", renumber)
    return folder


def test_predictions_do_not_depend_on_how_a_real_vocabulary_is_numbered(tmp_path):
    """Each fold has words that no other has."""
    rows = [
        {"query": r["query"], "text": r["text"][-120:], "votes": list(r["votes"].values())}
        for r in list(sample_records())[:45]
    ]
    pairs, found = [(row["query"], row["text"]) for row in rows], []
    for out, model in {"a": "minilm", "b": with_shuffled_ids(model_folder("minilm"), tmp_path / "shuffled")}.items():
        predictions = stance.train(rows, out, model=model, words=False, chunk=False, **OPTIONS).predict_many(pairs)
        found.append(np.array([list(prediction.probabilities.values()) for prediction in predictions]))
    assert found[0].std(0).min() > 0.01 and found[1] == pytest.approx(found[0], abs=1e-3)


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
