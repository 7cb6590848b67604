"""train, eval and chunk, as a user meets them."""

import json
import re
import shutil

import huggingface_hub
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

from tests.helpers import CHUNK, EVAL, INPUTS, TRAIN, python, read_jsonl, tiny_flags, tiny_model, tiny_rows, write_jsonl


@pytest.mark.parametrize(
    "arguments",
    [[TRAIN, "--help"], [EVAL, "--chunkk"], ["-m", "stance", "study", "-h"], ["-c", "import stance"]],
)
def test_help_a_mistyped_flag_and_the_import_need_no_torch(arguments):
    result = python("-X", "importtime", *arguments)
    assert result.returncode == (2 if "--chunkk" in arguments else 0)
    assert "stance.console" in result.stderr and not re.search(r"\| +(torch|numpy)$", result.stderr, re.MULTILINE)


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
        (["--query", "the plan " * 9], "data.jsonl line 1: the query has 18 tokens"),
        (["--encoding", "klingon"], "--encoding klingon"),
        (["--device", "cuda"], "--device cuda"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(flags, refused, tmp_path, monkeypatch, more, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert cause in refused("train", *flags, *more, "--out", tmp_path / "new/ckpt")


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
    lines = python(CHUNK, "-", *options, "--json", input=text).stdout.splitlines()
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


@pytest.mark.parametrize("line", [1, 18, 40])
def test_a_long_query_is_named_by_its_own_line(model, refused, tmp_path, line):
    rows = tiny_rows()
    rows[line - 1]["query"] = "the plan " * 9
    flags = tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", rows))
    assert f"d.jsonl line {line}: the query" in refused("train", *flags, "--out", tmp_path / "ckpt")
