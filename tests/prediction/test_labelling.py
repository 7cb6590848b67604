import errno
import itertools
import os
import pickle
import re
import shutil
import sys
from copy import deepcopy

import pandas as pd
import pytest

import stance
from stance.paper import sentences
from stance.paper.bert import Bert
from stance.prediction import labelled_file, labelling
from stance.prediction.classifier import predictor_of
from tests.helpers import CUES, edit_json, python, read_csv, read_jsonl, tiny_rows, write_jsonl

OURS = ["predicted", "confidence", "p_against", "p_neutral", "p_pro", "reason", "seen"]


@pytest.fixture
def command(checkpoint, data, tmp_path):
    """With a few rows in a block."""
    flags = ["--device", "cpu", "--precision", "fp32", "--micro-batch-tokens", 32]
    return ["label", checkpoint, data, *flags, "--out", tmp_path / "out.csv"]


@pytest.fixture
def whole(command, run, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "out.csv"
    run(*command[:-1], out)
    return out.read_bytes()


@pytest.fixture
def interrupt(command, run, monkeypatch):
    """Stop the command as it writes its sixteenth row."""

    def interrupt(error, status):
        real, calls = labelled_file.encoded_row, itertools.count()

        def failing(*arguments):
            if next(calls) == 15:
                raise error
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(labelled_file, "SYNC_EVERY_SECONDS", 0)
            patch.setattr(labelled_file, "encoded_row", failing)
            return run(*command, status=status)

    return interrupt


@pytest.mark.parametrize("chunk", ["--chunk", "--no-chunk"])
def test_it_keeps_the_inputs_columns_and_gives_evals_probabilities(command, checkpoint, data, run, tmp_path, chunk):
    said = run(*command[:-1], tmp_path / "out.jsonl", *([chunk] if chunk == "--no-chunk" else [])).err
    run("eval", checkpoint, "--data", data, *command[3:7], chunk, "--predictions", tmp_path / "eval.jsonl")
    assert ("rows were cut at 32 tokens" in said) == (chunk == "--no-chunk")
    for given, row, expected in zip(
        *map(read_jsonl, [data, tmp_path / "out.jsonl", tmp_path / "eval.jsonl"]), strict=True
    ):
        assert list(row) == [*given, *OURS] and row | given == row
        assert (row["predicted"], row["reason"]) == (expected["label"], "")
        found = [row["confidence"], *(row[f"p_{label}"] for label in CUES)]
        assert found == pytest.approx([expected["confidence"], *expected["probabilities"].values()], abs=1e-6)


def test_a_small_models_blocks_are_larger_up_to_eight_times(checkpoint, monkeypatch):
    predictor = predictor_of(stance.load(checkpoint, device="cpu", precision="fp32"))
    rows = [{"query": "q", "text": f"{number:0491}"} for number in range(200)]  # each counts as 512 characters
    labeller = labelling.Labeller(predictor, rows, {})
    assert [len(block) for block in labeller.blocks()] == [128, 72]
    monkeypatch.setattr(labelling, "BASE_WEIGHTS", 1)
    assert len(next(labeller.blocks())) == 16


def test_the_function_gives_the_commands_rows_from_any_kind_of_data(command, checkpoint, data, run, tmp_path):
    run(*command[:-1], tmp_path / "out.jsonl")
    options, model = {"device": "cpu", "precision": "fp32", "micro_batch_tokens": 32}, stance.load(checkpoint)
    for rows in (data, tiny_rows(), iter(tiny_rows()), pd.DataFrame(tiny_rows())):
        assert list(stance.label(model, rows, **options)) == read_jsonl(tmp_path / "out.jsonl")
    assert list(stance.label(checkpoint, data, out=tmp_path / "b.csv", **options)) == read_jsonl(tmp_path / "out.jsonl")


def test_each_row_meets_each_query_and_a_text_is_split_once(checkpoint, monkeypatch, warned):
    real, split = sentences.rule_ends, []
    monkeypatch.setattr(sentences, "rule_ends", lambda text: split.append(text) or real(text))
    texts = [row["text"] for row in tiny_rows(16)] * 2
    queries = ["plan 1?", "toll?", "plan " * 20]
    found = list(stance.label(checkpoint, [{"text": text} for text in texts], query=queries, micro_batch_tokens=32))
    assert [(row["text"], row["query"]) for row in found] == [(t, q.strip()) for t in texts for q in queries]
    assert [row["reason"] for row in found[:3]] == ["", "", "query-too-long"] and found[2]["predicted"] is None
    assert split and len(split) == len(set(split))
    assert "32 of 64 rows have a query that training never saw" in warned() and "32 query-too-long" in warned()


def test_users_cells_stay_text_and_their_columns_stay_theirs(checkpoint, run, tmp_path):
    (tmp_path / "in.csv").write_text('text,predicted,note,note\n=1+1,mine,"<script>\nx",a\n\nGood.,,@b,c\n')
    assert "stance_" in run("label", checkpoint, tmp_path / "in.csv", "--query=-a", "--out", tmp_path / "a.csv").out
    first, blank, last = read_csv(tmp_path / "a.csv")
    assert list(first) == ["text", "predicted", "note", "note.1", *(f"stance_{name}" for name in ["query", *OURS])]
    assert list(first.values())[:5] == ["'=1+1", "mine", "<script>\nx", "a", "'-a"] and last["note"] == "'@b"
    assert (blank["stance_reason"], blank["stance_predicted"]) == ("blank", "")
    again = next(stance.label(checkpoint, tmp_path / "a.csv", query="plan?"))
    assert list(again) == [*first, *(f"stance_stance_{name}" for name in ["query", *OURS])]


def test_nothing_is_overwritten_unasked(command, checkpoint, run, refused, whole, tmp_path):
    mine = write_jsonl(tmp_path / "in.jsonl", tiny_rows(3))
    assert "would overwrite the data" in refused("label", checkpoint, mine, "--out", mine, "--overwrite")
    run(*command)
    assert "finished already" in run(*command).err and sorted(os.listdir(tmp_path))[1:] == ["in.jsonl", "out.csv"]
    assert "--chunk was True, now False" in refused(*command, "--no-chunk")
    (tmp_path / "out.csv").write_bytes(whole + b"my votes")
    assert "edited" in refused(*command)
    run(*command, "--overwrite")
    assert (tmp_path / "out.csv").read_bytes() == whole


def test_a_model_that_needs_a_query_is_refused_without_one(checkpoint, refused, tmp_path):
    rows = write_jsonl(tmp_path / "in.jsonl", [{"text": "Good.", "headline": "plan?"}])
    assert "--query-column" in refused("label", checkpoint, rows, "--out", tmp_path / "out.csv")


def test_after_a_full_disk_it_goes_on_where_it_stopped(command, interrupt, run, whole, tmp_path):
    assert "No space left" in interrupt(OSError(errno.ENOSPC, "No space left on device"), status=2).err
    assert os.listdir(tmp_path) == ["out.csv.unfinished"]
    assert re.search(r"resuming after row 1\d of 40", run(*command).err)
    assert (tmp_path / "out.csv").read_bytes() == whole and not (tmp_path / "out.csv.unfinished").exists()


KILLED = """
import os, signal, sys
from stance.cli import main
from stance.prediction import labelled_file
labelled_file.SYNC_EVERY_SECONDS, real = 0, labelled_file.write_json
def write_json(path, written):
    if written["rows"] > 20:  # the rows are on disk, and their count is not
        os.kill(os.getpid(), signal.SIGKILL)
    real(path, written)
labelled_file.write_json = write_json
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_after_a_kill_two_processes_finish_it_to_the_same_bytes(command, whole, tmp_path):
    assert python("-c", KILLED, *command).returncode == -9 and not (tmp_path / "out.csv").exists()
    result = python("-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2, "-m", "stance", *command)
    assert result.returncode == 0 and result.stderr.count("resuming after row") == 1, result.stderr
    assert (tmp_path / "out.csv").read_bytes() == whole


def test_resuming_is_refused_with_another_input_or_model(command, checkpoint, interrupt, run, refused, tmp_path):
    interrupt(KeyboardInterrupt(), status=130)
    other = write_jsonl(tmp_path / "other.jsonl", [*tiny_rows(39), {"query": "plan?", "text": "Bad."}])
    assert "the input's rows have changed" in refused(*command[:2], other, *command[3:])
    weights = shutil.copytree(checkpoint, tmp_path / "copy") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert "the model has changed" in refused("label", weights.parent, *command[2:])
    assert "resuming" not in run("label", weights.parent, *command[2:], "--overwrite").err


def test_an_input_that_changes_during_the_work_is_never_finished(command, run, tmp_path, monkeypatch):
    mine, real = write_jsonl(tmp_path / "in.jsonl", tiny_rows()), labelling.Labeller.blocks
    monkeypatch.setattr(labelling.Labeller, "blocks", lambda *a: write_jsonl(mine, tiny_rows(39)) and real(*a))
    assert "changed while" in run(*command[:2], mine, *command[3:], status=2).err
    assert not (tmp_path / "out.csv").exists()


def test_a_classifier_travels_as_its_folders_name(checkpoint, tmp_path):
    folder, pair = shutil.copytree(checkpoint, tmp_path / "ckpt"), ("plan?", "The toll is good. " * 20)
    model = stance.load(folder, chunk=False)
    sent = pickle.dumps(model)
    assert len(sent) < 500 and pickle.loads(sent) is pickle.loads(sent)
    assert pickle.loads(sent).predict(*pair) == deepcopy(model).predict(*pair) == model.predict(*pair)
    sent = pickle.dumps(stance.load(folder))
    edit_json(folder / "run.json", lambda record: record["best"].update(val_loss=9.0))
    with pytest.raises(stance.InputError, match="another run"):
        pickle.loads(sent)


def test_a_text_that_repeats_far_apart_is_read_once(checkpoint, monkeypatch):
    real, read, rows = Bert.embed, [], tiny_rows(20)
    monkeypatch.setattr(
        Bert, "embed", lambda self, batch: read.extend(own.key for own in batch.passages) or real(self, batch)
    )
    found = list(stance.label(checkpoint, rows * 3, micro_batch_tokens=32))
    assert found == found[:20] * 3 and len(read) == len(set(read))


def test_an_edit_that_is_undone_leaves_no_edited_row(command, whole, run, data, tmp_path, monkeypatch):
    command[2] = mine = shutil.copy(data, tmp_path / "mine.jsonl")
    edited, real = (
        [row | {"text": "Edited."} if n > 25 else row for n, row in enumerate(tiny_rows())],
        labelling.Labeller.blocks,
    )
    with monkeypatch.context() as patch:
        patch.setattr(labelled_file, "SYNC_EVERY_SECONDS", 0)
        patch.setattr(labelling.Labeller, "blocks", lambda *a: write_jsonl(mine, edited) and real(*a))
        assert "undo the change" in run(*command, status=2).err
    shutil.copy(data, mine)
    assert "resuming" in run(*command).err and command[-1].read_bytes() == whole
