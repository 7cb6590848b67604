"""The public functions: the commands' results from rows in memory, in a process that stays as it was."""

import io
import json
import os
import re
import signal
import sys
from inspect import signature

import datasets
import numpy as np
import pandas as pd
import pytest

import stance
from stance.paper import loop
from stance.recipes.settings import Settings
from stance.runs.run import read_state
from stance.settings import dashed
from stance.tables.corpus import load_corpus
from tests.helpers import INPUTS, ROOT, flags_of, python, tiny_rows


@pytest.fixture
def options(model):
    return {
        "model": model, "max_length": 32, "batch_size": 16, "epochs": 2, "lr": 0.01, "splitter": "rules",
        "device": "cpu", "precision": "fp32",
    }  # fmt: skip


def test_rows_in_memory_give_the_commands_weights_and_figures(options, checkpoint, data, run, tmp_path):
    model = stance.train(tiny_rows(), tmp_path / "ckpt", chunk=True, **options)
    assert (tmp_path / "ckpt/model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()
    assert stance.audit(iter(tiny_rows())) == json.loads(run("audit", data, "--json").out)

    command = ["eval", checkpoint, "--json", "--device", "cpu", "--precision", "fp32"]
    on_test = json.loads(run(*command).out)
    assert stance.evaluate(model, tiny_rows(), "test") == on_test
    assert stance.evaluate(checkpoint, device="cpu", precision="fp32") == on_test
    by_vote = json.loads(run(*command, "--data", data, "--pool", "vote").out)
    assert stance.evaluate(model, pd.DataFrame(tiny_rows()), pool="vote") == by_vote
    with pytest.raises(stance.InputError, match="Give them again"):
        stance.evaluate(model)
    assert (
        json.loads(run(*command[:1], tmp_path / "ckpt", *command[2:], "--data", data, "--split", "test").out) == on_test
    )


def test_a_study_of_rows_in_memory_gives_the_commands_results(options, flags, run, tmp_path):
    grid = {"approaches": ("baseline", "soft"), "chunking": False, "seeds": np.arange(1, 3)}
    found = stance.study(tiny_rows(), tmp_path / "a", **grid, **options)
    more = ["--approaches", "baseline", "soft", "--chunking", "no", "--seeds", 1, 2]
    from_file = json.loads(run("study", *flags, *more, "--out", tmp_path / "b", "--json").out)
    assert found == json.loads((tmp_path / "a/results.json").read_text())
    for searched in (*found["search"], *from_file["search"]):
        del searched["command"]  # which names the data
    assert found == from_file
    assert list(pd.DataFrame(found["comparisons"])["metric"][:2]) == ["f1", "cross_entropy"]


def test_a_classifier_is_scored_as_it_was_loaded_though_its_folder_has_moved_on(options, tmp_path):
    first = stance.train(tiny_rows(), tmp_path, **options)
    before = stance.evaluate(first, tiny_rows(), "test")
    second = stance.train(tiny_rows(), tmp_path, split_seed=1, overwrite=True, **options)
    assert stance.evaluate(first, tiny_rows(), "test") == before != stance.evaluate(second, tiny_rows(), "test")


CSV = "id,query,text,vote1,vote2,vote3\n1,Toll?,Yes.,1,1,0\n2,Toll?, No. ,0,,-1\n3,,Maybe.,0.1,0,\n4,Toll?,,1,1,1\n"


def frame(**options):
    return pd.read_csv(io.StringIO(CSV), **options)


def numpy_rows():
    rows = frame().assign(text=lambda table: table.text.str.strip()).to_dict("records")
    return [row | {"id": np.int64(row["id"]), "vote1": np.float32(row["vote1"])} for row in rows]


@pytest.mark.parametrize(
    "rows",
    [
        frame,
        lambda: frame().convert_dtypes(),
        lambda: frame(index_col="id"),
        lambda: frame().astype({"query": "category"}).reindex(range(6)),
        lambda: frame().assign(votes=lambda t: list(t.filter(like="vote").to_numpy()))[
            ["id", "query", "text", "votes"]
        ],
        numpy_rows,
        lambda: (row for row in numpy_rows()),
        lambda: datasets.Dataset.from_pandas(frame().assign(text=lambda table: table.text.str.strip())),
    ],
    ids=["frame", "nullable", "indexed", "blank rows", "arrays", "dicts", "generator", "Dataset"],
)
def test_each_kind_of_rows_gives_the_documents_and_votes_of_the_csv(tmp_path, rows):
    (tmp_path / "d.csv").write_text(CSV)
    expected = load_corpus(Settings(data=str(tmp_path / "d.csv")))
    assert [d.labels for d in expected.documents] == [["1", "1", "0"], ["0", "-1"], ["0.1", "0"]]
    assert load_corpus(Settings(data=rows())).documents == expected.documents
    assert stance.audit(rows()) == stance.audit(tmp_path / "d.csv")


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: stance.audit(tiny_rows(), max_lenght=3), "Did you mean 'max_length'"),
        (lambda: stance.audit(tiny_rows(), epochs=3), "no option 'epochs'"),
        (lambda: stance.train(tiny_rows(), epochs="3"), "epochs must be a whole number, not '3'"),
        (lambda: stance.train(tiny_rows(), chunk="no"), "chunk must be true or false"),
        (lambda: stance.train(tiny_rows(), approach="majority"), "one of baseline, multi"),
        (lambda: stance.train(tiny_rows(), out=3), "out must be a path"),
        (lambda: stance.study(tiny_rows(), seeds=[]), "at least one"),
        (lambda: stance.study(tiny_rows(), seeds=[1, 2.5]), r"seeds\[1\] must be a whole number"),
        (lambda: stance.evaluate("ckpt", split="dev"), "split must be one of"),
        (lambda: stance.evaluate(None), "must be a path"),
        (lambda: stance.load("ckpt", devise="cpu"), "no option 'devise'"),
        (lambda: stance.audit({"text": ["a"], "label": ["b"]}), "make a DataFrame"),
        (lambda: stance.audit(iter([])), "only once"),
        (lambda: stance.audit([3]), r"rows\[0\]: expected an object"),
        (lambda: stance.audit([{"text": "a", "label": "b"}, {"text": ["a"], "label": "b"}]), r"rows\[1\]"),
        (lambda: stance.audit([{"text": b"a", "label": "b"}]), "Decode it"),
    ],
)
def test_a_mistake_is_an_input_error_that_names_it(call, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(stance.InputError, match=words):
        call()
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "command, function, by_position",
    [
        ("audit", stance.audit, "data"),
        ("train", stance.train, "data out"),
        ("eval", stance.evaluate, "checkpoint data split"),
        ("study", stance.study, "data out"),
        ("label", stance.label, "checkpoint data"),
        ("shares", stance.shares, "data by"),
        ("draw", stance.draw, "data size"),
        ("regress", stance.regress, "data label on"),
    ],
)
def test_the_keywords_are_the_commands_flags(command, function, by_position):
    parameters = signature(function).parameters
    assert [name for name, own in parameters.items() if own.kind != own.KEYWORD_ONLY] == by_position.split()
    flags = {flag for flag in flags_of(command) if not flag.startswith("--no-")}
    assert set(map(dashed, parameters)) - {"--checkpoint", "--data"} == flags - {"--json", "--data"}


def test_warnings_are_pythons_and_point_at_the_caller_and_quiet_silences_progress(options, capfd, tmp_path):
    rows = [*tiny_rows(), {"query": "plan?", "text": "Good.", "votes": ["n/a"]}]
    capfd.readouterr()
    with pytest.warns(stance.InputWarning, match="'n/a' is taken as a label") as caught:
        model = stance.train(rows, tmp_path, quiet=True, **options)
    stance.evaluate(model, rows, quiet=True)
    assert caught[0].filename == __file__ and capfd.readouterr() == ("", "")
    stance.train(rows, tmp_path, **options)
    printed = capfd.readouterr()
    assert "finished already" in printed.err and printed.out == ""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_then_reaches_the_caller(options, checkpoint, tmp_path, monkeypatch, number):
    heard, update = [], loop.add_gradient
    before = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(
                loop, "add_gradient", lambda s, *more: (s.step == 2 and signal.raise_signal(number)) or update(s, *more)
            )
            stance.train(tiny_rows(), tmp_path, chunk=True, **options)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert read_state(tmp_path)[1]["step"] == 3 and heard == ([number] if number == signal.SIGTERM else [])
    stance.train(tiny_rows(), tmp_path, chunk=True, **options)
    assert (tmp_path / "model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()


FRESH_PROCESS = """
import csv, json, logging, os, random, signal, sys, threading
import numpy, torch
import stance

def state():
    return {
        "environment": dict(os.environ), "folder": os.getcwd(), "cells": csv.field_size_limit(),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": (torch.get_num_threads(), threading.active_count()), "gradients": torch.is_grad_enabled(),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "logging": [logging.getLogger(name).handlers for name in ("", "stance")],
    }

model, data, table, out, splitter = sys.argv[1:]
options = dict(model=model, max_length=32, epochs=1, chunk=True, splitter=splitter)
torch.set_grad_enabled(False)
before = state()
stance.audit(table)
assert "pandas" not in sys.modules
classifier = stance.train(data, out + "/ckpt", **options)
classifier.predict("plan?", "The toll is good. " * 20)
stance.evaluate(classifier, report=out + "/report.html")
stance.study(data, out + "/study", approach="soft", seed=1, **options)
stance.shares(stance.label(classifier, data, out=out + "/labelled.csv"))
after = state()
assert after["environment"] == before["environment"], after["environment"].items() ^ before["environment"].items()
print(json.dumps([key for key in before if before[key] != after[key]]))
"""


@pytest.mark.parametrize("splitter", ["rules", "stanza"])
def test_the_functions_leave_a_fresh_process_as_they_found_it(request, model, data, tmp_path, splitter):
    if splitter == "stanza":
        request.getfixturevalue("shared")
    unset = {name: value for name, value in os.environ.items() if not re.search("^TORCH|^KMP|CACHE_CAPACITY", name)}
    result = python("-c", FRESH_PROCESS, model, data, INPUTS / "long.csv", tmp_path, splitter, env=unset)
    assert result.stdout == "[]\n", result.stderr


def test_a_type_checker_knows_the_options_and_the_results_keys(tmp_path):
    (tmp_path / "use.py").write_text(
        "import stance\n"
        "model = stance.train([{'text': 'a'}], approach='soft', chunk=True)\n"
        "score: float | None = stance.evaluate(model)['f1']\n"
        "stance.audit('a.csv', max_lenght=3)\n"
        "stance.study('a.csv')['runs'][0]['metrics']['f2']\n"
    )
    errors = python("-m", "mypy", "--config-file", ROOT / "pyproject.toml", tmp_path / "use.py").stdout
    assert re.findall(r"use.py:(\d): error", errors) == ["4", "5"], errors
