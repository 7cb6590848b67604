"""train, eval and chunk, as a user meets them."""

import csv
import json
import re
import shutil

import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

from stance.predictions_file import as_cell
from tests.helpers import INPUTS, ROOT, python, read_jsonl, snapshot, tiny_flags, tiny_model, tiny_rows, write_jsonl

KEYS = (
    "documents ties accuracy precision recall f1 confidence cross_entropy jsd tvd entropy_correlation per_class "
    "confusion by_query by_agreement intervals"
)


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_two_headline_commands_on_the_sample(run, tmp_path):
    """Half the preset's training, to keep the tests short."""
    trained = run("train", "--approach", "soft", "--chunk", "--epochs", 1, "--out", tmp_path)
    assert "--model minilm" in trained.err and "synthetic and model-labelled" in trained.err
    scored = run("eval", tmp_path, "--split", "val")
    assert re.search(r"Approach +Model +Chunking +Acc\. +Prec\. +Rec\. +F1 +Avg\. Conf\.", scored.out)
    assert float(scored.out.splitlines()[1].split()[6]) > 55 and "synthetic" in scored.err


@pytest.mark.parametrize(
    "arguments",
    [["train.py", "--help"], ["eval.py", "--chunkk"], ["-m", "stance", "study", "-h"], ["-c", "import stance"]],
)
def test_help_a_mistyped_flag_and_the_import_need_no_torch(arguments):
    result = python("-X", "importtime", *arguments)
    assert result.returncode == (2 if "--chunkk" in arguments else 0)
    assert "stance.console" in result.stderr and not re.search(r"\| +(torch|numpy)$", result.stderr, re.MULTILINE)


def test_the_package_imports_no_reference_and_none_of_the_scripts():
    unwanted = re.compile(r"^\s*(import|from) (transformers|sklearn|scipy|chunkipy|chunk|train|eval)\b", re.MULTILINE)
    sources = list((ROOT / "stance").rglob("*.py"))
    assert sources and not [path for path in sources if unwanted.search(path.read_text(encoding="utf-8"))]


@pytest.mark.parametrize(
    "more, cause",
    [
        (["--data", "nowhere.jsonl"], "'nowhere.jsonl' does not exist"),
        (["--model", "./no/such/folder"], "--model ./no/such/folder"),
        (["--overlap", 1], "--overlap"),
        (["--lr", "nan"], "--lr"),
        (["--epochs", 0], "--epochs"),
        (["--approach", "majority"], "--approach"),
        (["--max-doc-words", 1], "40 too-long"),
        (["--text-column", "body"], "no column 'body'"),
        (["--query", "the plan " * 9], "line 1: the query has 18 tokens"),
        (["--encoding", "klingon"], "--encoding klingon"),
        (["--device", "cuda"], "--device cuda"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(flags, refused, tmp_path, monkeypatch, more, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert re.sub(r"line \d+", "line 1", refused("train", *flags, *more, "--out", tmp_path / "new/ckpt")).count(cause)


@pytest.mark.parametrize(
    "rows, cause",
    [
        ([row | {"votes": ["pro"]} for row in tiny_rows()], "only one label"),
        ([row | {"votes": ["pro", "con"]} for row in tiny_rows()], "--break-ties"),
        (tiny_rows(2), "split empty"),
    ],
)
def test_data_that_cannot_be_trained_on(model, refused, tmp_path, rows, cause):
    flags = tiny_flags(model, write_jsonl(tmp_path / "data.jsonl", rows))
    assert cause in refused("train", *flags, "--approach", "baseline", "--out", tmp_path / "ckpt")


def test_an_unknown_or_unsuitable_model(flags, model, refused, tmp_path, monkeypatch):
    def absent(*_, **__):
        raise LocalEntryNotFoundError("check your connection")

    command = ["train", *flags, "--out", tmp_path / "ckpt"]
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", absent)
    assert "--model berd" in refused(*command, "--model", "berd")
    assert "over the 512 tokens" in refused(
        *command, "--model", tiny_model(tmp_path / "roberta", "roberta", positions=512), "--max-length", 514
    )
    other = shutil.copytree(model, tmp_path / "other")
    (other / "model.safetensors").write_bytes(b"cut off")
    assert "cannot read the weights" in refused(*command, "--model", other)
    (other / "config.json").write_text('{"model_type": "gpt2"}')
    assert "'gpt2'" in refused(*command, "--model", other)
    for file in ("model.safetensors", "tokenizer.json"):
        (other / file).unlink()
        assert f"has no {file}" in refused(*command, "--model", other)


@pytest.mark.parametrize("name", ["thesis.tex", "config.json", "run.json"])
def test_someone_elses_folder_is_refused_even_with_overwrite(flags, refused, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    assert name in refused("train", *flags, "--out", tmp_path, "--overwrite")
    assert "is a file" in refused("train", *flags, "--out", tmp_path / name)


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
    assert list(json.loads(run("eval", moved, "--json").out)) == KEYS.split()


def test_predictions_have_their_chunks_and_pool_as_documented(checkpoint, run, tmp_path):
    run("eval", checkpoint, "--split", "train", "--predictions", tmp_path / "new/p.jsonl")
    rows, texts = read_jsonl(tmp_path / "new/p.jsonl"), {row["id"]: row["text"] for row in tiny_rows()}
    assert [row["id"] for row in rows] == json.loads((checkpoint / "run.json").read_text())["splits"]["train"]
    assert max(len(row["chunks"]) for row in rows) > 1
    for row in rows:
        chunks = row["chunks"]
        assert set(row) == {"id", "query", "label", "probabilities", "confidence", "votes", "chunks"}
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
    assert "28 of these 40 documents were trained on" in run("eval", out, "--data", moved).err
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
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("texts, warned", [(29, True), (30, False)])
def test_intervals_from_few_texts_come_with_a_warning(checkpoint, run, tmp_path, texts, warned):
    result = run("eval", checkpoint, "--data", write_jsonl(tmp_path / "new.jsonl", tiny_rows(texts)))
    assert (f"the intervals rest on only {texts} texts" in result.err) == warned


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
        ("a;=b", "a;'=b"),
        ("a-b", "a-b"),
    ],
)
def test_text_stays_text_and_a_number_a_number_in_a_spreadsheet(value, cell):
    assert as_cell(value) == cell


def test_control_characters_do_not_reach_the_terminal(run, tmp_path):
    nasty = "\x1b[2J\x07\x9b\u202e"
    path = write_jsonl(tmp_path / "d.jsonl", [{"id": nasty, "text": nasty, "votes": [nasty], nasty: 1}])
    for command in (["audit", path], ["audit", path, "--json"], ["chunk", path, "--unit", "words"]):
        shown = "".join(run(*command)[1:])
        assert "1b[2" in shown and not set(nasty) - set("[2J") & set(shown)


def test_chunk_marks_the_overlap_and_reads_standard_input(run, tmp_path):
    text, options = "Aa b. Cc d.\nEe f.", ["--size", 4, "--unit", "words", "--overlap", 0.5, "--splitter", "rules"]
    (tmp_path / "a.txt").write_text(text)
    assert "[[Cc d.]]\nEe f." in run("chunk", tmp_path / "a.txt", *options).out
    lines = python("chunk.py", "-", *options, "--json", input=text).stdout.splitlines()
    assert json.loads(lines[1]) == {
        "document": "-",
        "index": 1,
        "text": "Cc d. Ee f.",
        "start": 6,
        "end": 17,
        "size": 4,
    }


def test_chunk_takes_a_data_file_and_leaves_short_texts_untouched(run, refused, model):
    found = [
        json.loads(line) for line in run("chunk", INPUTS / "long.csv", "--model", model, "--json").out.splitlines()
    ]
    assert [(c["document"], c["text"]) for c in found] == [
        (r["id"], r["text"]) for r in read_jsonl(INPUTS / "clean.jsonl")
    ]
    assert "--size" in refused("chunk", INPUTS / "long.csv", "--size", 0)
    assert "cannot read nowhere.txt" in refused("chunk", "nowhere.txt")


def test_training_with_real_stanza_records_it(shared, flags, run, tmp_path):
    run("train", *flags, "--chunk", "--splitter", "auto", "--out", tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["splitter"] == "stanza"
