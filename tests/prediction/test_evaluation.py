import json
import shutil
from collections import Counter

import numpy as np
import pytest

import stance
from stance.paper.documents import Document
from stance.prediction.classifier import predictor_of
from stance.prediction.scores import bootstrap_groups
from stance.tables.writing import as_cell
from tests.helpers import (
    INPUTS,
    read_csv,
    read_jsonl,
    snapshot,
    tiny_flags,
    tiny_rows,
    write_jsonl,
)

KEYS = (
    "documents ties accuracy precision recall f1 confidence cross_entropy jsd tvd entropy_correlation "
    "vote_accuracy vote_cross_entropy per_class "
    "confusion by_query by_agreement intervals references"
)


def test_a_checkpoint_holds_no_text_can_be_moved_and_needs_no_network(checkpoint, run, tmp_path, no_network):
    moved = shutil.copytree(checkpoint, tmp_path / "moved")
    files = snapshot(moved)
    assert sorted(files) == [
        "config.json",
        "log.jsonl",
        "model.safetensors",
        "run.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ]
    assert not any(row["text"][:20].encode() in content for row in tiny_rows() for content in files.values())
    assert run("eval", moved, "--json").out == run("eval", checkpoint, "--json").out
    assert list(json.loads(run("eval", moved, "--json").out)) == [*KEYS.split(), "seen"]


def test_predictions_have_their_chunks_and_pool_as_documented(checkpoint, run, tmp_path):
    run("eval", checkpoint, "--split", "train", "--predictions", tmp_path / "new/p.jsonl")
    rows, texts = read_jsonl(tmp_path / "new/p.jsonl"), {row["id"]: row["text"] for row in tiny_rows()}
    assert [row["id"] for row in rows] == json.loads((checkpoint / "run.json").read_text())["splits"]["train"]
    assert max(len(row["chunks"]) for row in rows) > 1
    for row in rows:
        chunks = row["chunks"]
        assert set(row) == {"id", "query", "label", "probabilities", "confidence", "votes", "chunks", "line"}
        assert (chunks[0]["start"], chunks[-1]["end"]) == (0, len(texts[row["id"]]))
        weighted = sum(c["tokens"] * max(c["probabilities"].values()) for c in chunks) / sum(
            c["tokens"] for c in chunks
        )
        assert row["confidence"] == pytest.approx(weighted)


def test_eval_refuses_missing_or_changed_data_and_takes_a_moved_copy(model, run, refused, tmp_path):
    data, out = write_jsonl(tmp_path / "data.jsonl", tiny_rows()), tmp_path / "ckpt"
    run("train", *tiny_flags(model, data), "--out", out)
    scores = run("eval", out, "--json").out
    assert "would overwrite" in refused("eval", out, "--predictions", data)
    assert ".jsonl or .csv" in refused("eval", out, "--predictions", tmp_path / "p.txt")
    moved = data.rename(tmp_path / "moved.jsonl")
    assert "--data FILE --split test" in refused("eval", out)
    assert run("eval", out, "--json", "--data", moved, "--split", "test").out == scores
    write_jsonl(data, [tiny_rows()[0] | {"votes": ["pro"]}, *tiny_rows()[1:]])
    assert "have changed" in refused("eval", out)
    assert "not scored: 34 of 40 documents" in run("eval", out, "--data", moved).err
    assert "no checkpoint" in refused("eval", tmp_path)


def test_every_input_id_gets_its_row(checkpoint, run, refused, tmp_path):
    rows = [
        {"id": "b", "query": "plan?", "text": "Good.", "votes": ["pro"]},
        {"id": "a", "query": "plan?", "text": " Good."},
        {"id": "empty", "query": "plan?", "text": ""},
        {"id": "long", "query": "plan?", "text": "The bridge is bad. " * 2100},
        {"id": "huge", "query": "plan?", "text": "x" * 2_000_001},
    ]
    command = ["eval", checkpoint, "--data", write_jsonl(tmp_path / "new.jsonl", rows), "--json"]
    assert json.loads(run(*command, "--predictions", tmp_path / "p.jsonl").out)["documents"] == 1
    found = read_jsonl(tmp_path / "p.jsonl")
    assert [(r["id"], r["label"] is None, r.get("reason")) for r in found] == [
        ("b", False, None), ("a", False, None), ("empty", True, "no-text"),
        ("long", False, None), ("huge", True, "too-long"),
    ]  # fmt: skip
    write_jsonl(tmp_path / "new.jsonl", [rows[0] | {"votes": ["unsure"]}])
    assert "line 1: the model does not know the label 'unsure'" in refused(*command)


def test_predictions_line_up_with_a_table_that_has_no_ids_and_repeats_a_text(checkpoint, run, tmp_path):
    (tmp_path / "new.csv").write_text("query,text\nplan?,Good.\nplan?,Bad.\nplan?,Good.\ntoll?,Bad.\n")
    run("eval", checkpoint, "--data", tmp_path / "new.csv", "--predictions", tmp_path / "p.jsonl")
    found = read_jsonl(tmp_path / "p.jsonl")
    assert [row["query"] for row in found] == ["plan?", "plan?", "plan?", "toll?"]
    assert [row.pop("line") for row in found] == [2, 3, 4, 5]
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("texts, is_warned", [(29, True), (30, False)])
def test_few_texts_give_no_intervals(checkpoint, run, tmp_path, texts, is_warned):
    rows = [row | {"text": f"{row['text']} New."} for row in tiny_rows(texts)]
    result = run("eval", checkpoint, "--data", write_jsonl(tmp_path / "new.jsonl", rows), "--json")
    assert (f"the intervals rest on only {texts} texts" in result.err) == is_warned
    assert any(json.loads(result.out)["intervals"].values()) != is_warned


def test_a_new_user_trains_on_mturk_then_labels_a_csv_without_votes(model, run, tmp_path):
    trained = run("train", *tiny_flags(model, INPUTS / "mturk.csv"), "--max-length", 64, "--out", tmp_path / "ckpt")
    assert "votes = 'Answer.stance.label'" in trained.err and "12 documents" in trained.err
    assert json.loads(run("eval", tmp_path / "ckpt", "--json").out)["documents"] == 2
    (tmp_path / "new.csv").write_text("id,query,text\n=1+1,@plan,Good.\n-7,+ or -,Bad.\n")
    run("eval", tmp_path / "ckpt", "--data", tmp_path / "new.csv", "--predictions", tmp_path / "labels.csv")
    rows = read_csv(tmp_path / "labels.csv")
    assert [(row["id"], row["query"]) for row in rows] == [("'=1+1", "'@plan"), ("-7", "'+ or -")]
    assert all(row["label"] in json.loads(row["probabilities"]) and 0 < float(row["confidence"]) < 1 for row in rows)


def test_new_documents_are_read_with_the_runs_column_flags(model, run, tmp_path):
    write_jsonl(tmp_path / "d.jsonl", [{"story": r["text"], "mine": r["votes"]} for r in tiny_rows()])
    named = ["--text-column", "story", "--vote-columns", "mine", "--query", "plan?"]
    run("train", *tiny_flags(model, tmp_path / "d.jsonl"), *named, "--out", tmp_path / "ckpt")
    (tmp_path / "new.csv").write_text("story\nGood.\n")
    run("eval", tmp_path / "ckpt", "--data", tmp_path / "new.csv", "--predictions", tmp_path / "p.csv")
    assert [row["query"] for row in read_csv(tmp_path / "p.csv")] == ["plan?"]


@pytest.mark.parametrize(
    "value, cell",
    [
        ("-1", "-1"),
        ("+2.5e3", "+2.5e3"),
        (0.5, 0.5),
        ("-1+1", "'-1+1"),
        (" =a", "' =a"),
        ("a;=b", "a;=b"),
        ("a-b", "a-b"),
    ],
)
def test_text_stays_text_and_a_number_a_number_in_a_spreadsheet(value, cell):
    assert as_cell(value) == cell


def test_the_bootstrap_draws_what_the_split_drew():
    documents = [Document("1", "q", "a"), Document("2", "r", " a"), Document("3", "r", "b")]
    by_text, by_query = bootstrap_groups(documents, "text"), bootstrap_groups(documents, "query")
    assert by_text[0] == by_text[1] != by_text[2] and by_query[0] != by_query[1] == by_query[2]


def test_pool_vote_gives_the_label_that_wins_most_chunks(checkpoint, monkeypatch, tmp_path):
    chunks = np.array([[0.0, 0.0, 1.0], [0.4, 0.3, 0.3], [0.4, 0.3, 0.3]])
    outputs = np.hstack(
        [np.log(chunks + 1e-9) - predictor_of(stance.load(checkpoint)).heads[0].classifier_bias, 0 * chunks]
    )
    monkeypatch.setattr("stance.prediction.predictor.read_documents", lambda *_: [outputs])
    rows, labels = [{"query": "plan 1?", "text": "The toll is good. " * 14}], []
    for pool in ("mean", "vote"):
        stance.evaluate(checkpoint, rows, pool=pool, predictions=tmp_path / "p.jsonl")
        labels += [row["label"] for row in read_jsonl(tmp_path / "p.jsonl")]
    assert labels == ["pro", "against"]


def test_the_record_counts_the_training_splits_votes(checkpoint):
    record = json.loads((checkpoint / "run.json").read_text())
    votes = Counter(vote for row in tiny_rows() if row["id"] in record["splits"]["train"] for vote in row["votes"])
    assert record["train_votes"] == [votes[label] for label in record["labels"]]
