"""Folders that were cut short, edited, or cannot be written."""

import errno
import json
import math
import os
import shutil
import sys
from collections import Counter

import pytest
from safetensors.torch import load_file, save_file

import stance
from stance.cli import main
from stance.console import InputError
from stance.prediction.classifier import predictor_of
from stance.prediction.evaluation import recorded_split
from tests.helpers import (
    edit_json,
    read_csv,
    read_jsonl,
    snapshot,
    stop_after_first_epoch,
    tiny_flags,
    tiny_rows,
    write_jsonl,
)


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "ckpt")


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, path.stat().st_size - 9), os.remove])
def test_damage_to_a_finished_run_is_named_and_overwrite_trains_anew(flags, checkpoint, copy, run, refused, name, harm):
    harm(copy / name)
    command = ["train", *flags, "--chunk", "--out", copy]
    for message in (refused(*command), refused("eval", copy)):
        assert name in message and "--overwrite" in message
    run(*command, "--overwrite")
    assert snapshot(copy) == snapshot(checkpoint)


@pytest.mark.parametrize("name", ["model.safetensors", "state.safetensors"])
def test_so_is_damage_to_an_unfinished_one(flags, checkpoint, tmp_path, run, refused, monkeypatch, name):
    command = ["train", *flags, "--chunk", "--out", tmp_path]
    stop_after_first_epoch(run, monkeypatch, command)
    os.truncate(tmp_path / name, 20_000)
    assert f"{name} is damaged" in refused(*command)
    run(*command, "--overwrite")
    assert snapshot(tmp_path) == snapshot(checkpoint)


def test_reordered_labels_are_refused(copy, refused):
    edit_json(copy / "run.json", lambda record: record["labels"].reverse())
    assert "disagree with id2label in config.json" in refused("eval", copy)


def spoilt(value):
    """Every way to drop one key or to give one value another type, at any depth."""
    yield from (other for other in (None, "x", 7, [[]], {"x": {}}) if type(other) is not type(value))
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
            yield from (value | {key: item} for item in spoilt(value[key]))
    elif isinstance(value, list) and value:
        yield from ([item, *value[1:]] for item in spoilt(value[0]))


def test_a_spoilt_run_json_gives_a_message_or_the_same_figures(copy):
    whole, expected, refusals = json.loads((copy / "run.json").read_text()), stance.load(copy).predict("q", "t"), 0
    for record in spoilt(whole):
        (copy / "run.json").write_text(json.dumps(record))
        try:
            model = stance.load(copy)
            assert model.predict("q", "t") == expected and recorded_split(predictor_of(model).record, "test", {}).voted
        except InputError:
            refusals += 1
    assert refusals > 200


@pytest.mark.parametrize("name", ["study.json", "result.json", "predictions.jsonl"])
def test_a_spoilt_file_of_a_study_gives_a_message(flags, run, refused, tmp_path, monkeypatch, capsys, name):
    command = ["study", *map(str, flags), "--approach", "soft", "--no-chunk", "--seed", "1", "--out", str(tmp_path)]
    run(*command)
    monkeypatch.setattr("stance.prediction.scores.resamples", lambda *_: [])
    monkeypatch.setattr("stance.studies.comparisons.resamples", lambda *_: [])
    [path] = tmp_path.rglob(name)
    first, *rest = read_jsonl(path) if name.endswith("l") else [json.loads(path.read_text())]
    statuses = Counter()
    for record in spoilt(first):
        write_jsonl(path, [record, *rest])
        statuses[main(command)] += 1
    assert statuses.keys() == {0, 2} and statuses[2] > statuses[0]


def test_a_read_only_folder_is_refused_before_the_work(flags, checkpoint, tmp_path, refused, monkeypatch):
    """Permissions do not stop root, so the file system's answer is stood in for."""

    def read_only(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    monkeypatch.setattr(os, "mkdir", read_only)
    monkeypatch.setattr("stance.tables.corpus.plain_source", None)
    for command in (
        ["eval", checkpoint, "--predictions", tmp_path / "p.csv"],
        ["eval", checkpoint, "--report", tmp_path / "new/r.html"],
        ["train", *flags, "--out", tmp_path / "ckpt"],
        ["study", *flags, "--out", tmp_path],
    ):
        message = refused(*command)
        assert f"cannot write in {tmp_path} (Read-only file system)" in message and "Errno" not in message


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf_8_works_for_data_and_is_refused_for_weights(model, run, refused, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    (tmp_path / odd).mkdir()
    write_jsonl(tmp_path / odd / f"{odd}.jsonl", tiny_rows())
    flags, outputs = tiny_flags(model, tmp_path / odd), ["--report", tmp_path / f"{odd}.html"]
    run("train", *flags, "--out", tmp_path / "ckpt")
    run("eval", tmp_path / "ckpt", *outputs, "--predictions", tmp_path / f"{odd}.csv")
    assert read_csv(tmp_path / f"{odd}.csv")[0]["file"] == r"caf\udce9.jsonl"
    assert "not UTF-8" in refused("train", *flags, "--out", tmp_path / f"{odd}-out")
    odd_model = shutil.copytree(model, tmp_path / f"{odd}-model")
    assert "not UTF-8" in refused("train", *flags, "--model", odd_model, "--out", tmp_path / "other")


def test_a_changed_base_model_is_refused_on_resuming_and_in_a_study(model, data, run, refused, tmp_path, monkeypatch):
    base = shutil.copytree(model, tmp_path / "base")
    train = ["train", *tiny_flags(base, data), "--out", tmp_path / "ckpt"]
    study = [
        "study",
        *tiny_flags(base, data),
        "--approach",
        "soft",
        "--no-chunk",
        "--out",
        tmp_path / "s",
        "--seeds",
        1,
    ]
    stop_after_first_epoch(run, monkeypatch, train)
    run(*study)
    save_file(
        {name: 2 * tensor for name, tensor in load_file(base / "model.safetensors").items()}, base / "model.safetensors"
    )
    for command in (train, [*study, 2]):
        assert "has changed since, in model.safetensors" in refused(*command)
    assert "1 finished, 0 to make" in run(*study).err
    assert "resuming" not in run(*train, "--overwrite").err and "0 finished" in run(*study, 2, "--overwrite").err


def test_divergence_says_truly_whether_anything_was_saved(flags, run, tmp_path, monkeypatch):
    monkeypatch.setattr("stance.paper.loop.validation_loss", lambda *_: math.nan)
    message = run("train", *flags, "--out", tmp_path, status=2).err
    assert "nothing had been saved yet. Try a lower --lr" in message and not (tmp_path / "state.safetensors").exists()


@pytest.mark.parametrize("command", ["train", "eval", "audit"])
def test_advice_on_memory_is_for_the_command_that_ran_out(
    flags, checkpoint, data, refused, tmp_path, monkeypatch, command
):
    def full(*_):
        raise MemoryError

    monkeypatch.setattr("stance.tables.corpus.plain_source", full)
    arguments = {"train": [*flags, "--out", tmp_path / "ckpt"], "eval": [checkpoint], "audit": [data]}[command]
    assert ("--micro-batch-tokens" in refused(command, *arguments)) == (command != "audit")


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_gets_a_warning(flags, run, tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    result = run("train", *flags, "--out", tmp_path)
    assert "cannot be locked" in result.err and "holds epoch" in result.out
