import re
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import stance
from benchmarks.head import coverage
from stance.paper.bert import Bert
from stance.paper.downloads import MODEL_FILES
from stance.paper.pretrained import model_folder
from stance.tables.named_sets import sample_records
from tests.helpers import edit_json, read_csv, tiny_rows

OPTIONS = {
    "recipe": "quick",
    "cross_fit": 3,
    "max_length": 32,
    "splitter": "rules",
    "precision": "fp32",
    "device": "cpu",
}


@pytest.fixture
def sheet():
    rows = tiny_rows(90)
    votes = {row["text"]: row["votes"] for row in rows}
    pd.DataFrame(rows)[["text"]].to_csv("corpus.csv", index=False)
    drawn = stance.draw("corpus.csv", 50, query="plan 1?")
    pd.DataFrame(drawn).assign(vote1=[votes[row["text"]][0] for row in drawn]).to_csv("sheet.csv", index=False)
    return {row["text"] for row in drawn}


def test_a_sheet_trains_quick_on_every_row_and_label_knows_its_query(model, sheet, run, monkeypatch):
    read, real = [], Bert.embed
    with monkeypatch.context() as patch:
        patch.setattr(
            Bert, "embed", lambda self, batch: read.extend(own.key for own in batch.passages) or real(self, batch)
        )
        trained = run("train", "--data", "sheet.csv", "--model", model, "--max-length", 32, "--splitter", "rules")
    assert "--recipe quick sets" in trained.err and len(read) == len(set(read))
    scores = stance.evaluate("ckpt")
    assert (scores["documents"], scores["seen"]) == (len(sheet), 0) and scores["accuracy"] > 0.8
    for figures in (scores, scores["references"]["bag-of-words"]):
        assert re.search(f"{figures['cross_entropy']:.3f} +{100 * figures['f1']:.1f}", trained.out)
    rows = list(stance.label("ckpt", "corpus.csv"))
    assert {(row["query"], row["seen"]) for row in rows} == {("plan 1?", "")}
    assert {row["text"] for row in stance.label("ckpt", "corpus.csv", query="toll?") if row["seen"]} == sheet
    assert {row["text"] for row in stance.label("ckpt", "corpus.csv", pool="vote") if row["seen"]} == sheet


def test_a_sheet_keeps_the_recipe_that_its_run_began_under(model, sheet, run):
    command = ["train", "--data", "sheet.csv", "--model", model, "--max-length", 32, "--max-steps", 1]
    run(*command, "--recipe", "paper")
    assert "finished already" in run(*command).err


def test_a_wrong_vote_does_not_reach_its_own_texts_prediction(model):
    rows = [row | {"text": f"{row['text']} Zebra {n}quux{n}."} for n, row in enumerate(tiny_rows(60))]
    assert rows[0]["votes"][0] == "against"
    copies = [rows[0] | {"id": query, "query": query, "votes": ["pro"] * 9} for query in ("plan 0?", "plan 1?")]
    trained = stance.train(copies + rows[1:], model=model, **OPTIONS)
    left_out, echo = (trained.predict("plan 0?", rows[0]["text"] + more).probabilities["pro"] for more in ("", " We."))
    without = stance.train(rows[1:], "without", model=model, **OPTIONS).predict("plan 0?", rows[0]["text"])
    assert left_out == pytest.approx(without.probabilities["pro"], abs=0.15) and left_out < echo - 0.05
    found = trained.explain("plan 0?", rows[0]["text"])
    assert found["probabilities"]["pro"] == left_out and all(abs(own["effect"]) < 1 for own in found["sentences"])


def test_what_a_teacher_has_learnt_is_seen_though_the_student_left_it_out(model, checkpoint, data):
    list(stance.label(checkpoint, data, out="taught.csv"))
    student = stance.train(data, model=model, teacher="taught.csv", **OPTIONS)
    assert [row["seen"] for row in stance.label(student, data)] == [row["seen"] for row in read_csv("taught.csv")]


def test_a_document_that_the_baseline_drops_is_predicted_and_not_seen(model):
    found = stance.evaluate(stance.train(tiny_rows(), model=model, approach="baseline", **OPTIONS), tiny_rows(), "test")
    assert (found["documents"], found["ties"], found["seen"]) == (40, 4, 0)


def test_intervals_hold_from_a_sheet_to_shares_with_a_useless_encoder_and_retweets(tmp_path):
    held, worth = coverage(20, retweets=True, telling=True, folder=tmp_path / "model")
    assert held >= 0.92 and worth > 1.2


def with_shuffled_ids(base, folder):
    """The same model, but that its words have other numbers. BERT's special tokens are among its first 104."""
    folder.mkdir()
    for name, *_ in MODEL_FILES:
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


def test_annotators_are_learnt_too(model):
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
    ],
)
def test_what_cannot_be_cross_fitted_is_refused(flags, refused, command, more, words):
    assert words in refused(command, *flags, "--cross-fit", 3, *more)
