"""What `eval` says beside its figures."""

import json
import re
import shutil
import tracemalloc
from pathlib import Path

import pytest

import stance
from stance.cli import main
from tests.helpers import CUES, ROOT, edit_json, read_csv, read_jsonl, tiny_flags, tiny_rows, write_jsonl


@pytest.fixture(scope="module")
def cutting(tmp_path_factory, flags):
    out = tmp_path_factory.mktemp("cutting") / "ckpt"
    assert main(["train", *map(str, flags), "--out", str(out)]) == 0
    return out


def test_cut_documents_are_counted_and_chunk_reads_them(cutting, run, tmp_path, warned):
    rows = [{"query": "plan 1?", "text": text, "votes": ["pro"]} for text in ("Good. ", "Good. " * 52)]
    command = [
        "eval",
        cutting,
        "--data",
        write_jsonl(tmp_path / "d.jsonl", rows),
        "--predictions",
        tmp_path / "p.jsonl",
    ]
    assert "1 of 2 documents were cut at 32 tokens, so the model read 24% of their text. --chunk" in run(*command).err
    chunked = run(*command, "--chunk")
    assert "were cut" not in chunked.err and chunked.out.splitlines()[1].split()[2] == "yes"
    assert read_jsonl(tmp_path / "p.jsonl")[1]["chunks"][-1]["end"] == 311
    assert len(stance.load(cutting, chunk=True).predict("plan 1?", rows[1]["text"]).chunks) > 1 and warned() == ""
    stance.load(cutting).predict("plan 1?", rows[1]["text"])
    assert "1 of 1 documents were cut" in warned()


def test_each_prediction_says_its_line_and_a_long_query_costs_its_own_row_alone(checkpoint, run, tmp_path):
    (tmp_path / "d.csv").write_text(f'query,text\nplan 1?,"Good.\nVery."\n\n{"the plan " * 9},Bad.\n,\nplan 2?,Bad.\n')
    result = run("eval", checkpoint, "--data", tmp_path / "d.csv", "--predictions", tmp_path / "p.csv")
    found = [(row["line"], bool(row["label"]), row["reason"]) for row in read_csv(tmp_path / "p.csv")]
    assert found == [("2", True, ""), ("5", False, "query-too-long"), ("7", True, "")]
    assert "1 documents whose query has over 16 tokens" in result.err and "never saw" not in result.err


def test_new_queries_get_one_warning_with_their_count(checkpoint, run, tmp_path):
    rows = [{"query": query, "text": f"Good {n}."} for n, query in enumerate(["plan 1?", "toll?", "toll?", "school?"])]
    warnings = run("eval", checkpoint, "--data", write_jsonl(tmp_path / "d.jsonl", rows)).err
    assert (
        warnings.count("never saw") == 1 and "3 of 4 documents have a query that training never saw (2 such" in warnings
    )


def test_a_rare_label_is_named(checkpoint, run, tmp_path):
    rows = [row | {"votes": [list(CUES)[n % 2]]} for n, row in enumerate(tiny_rows(100)[40:])]
    rows[0]["votes"] = ["pro"]
    result = run("eval", checkpoint, "--data", write_jsonl(tmp_path / "d.jsonl", rows), "--json")
    assert re.search("too rare for the intervals.*: 'pro', the majority of at most 1 ", result.err)
    intervals = json.loads(result.out)["intervals"]
    assert intervals["f1"] is None and intervals["accuracy"]


def test_a_runs_renaming_holds_for_new_data_whatever_columns_are_named(model, data, run, refused, tmp_path):
    run("train", *tiny_flags(model, data), "--map-labels", "neutral=pro", "--skip", "id=d1", "--out", tmp_path / "ckpt")
    (tmp_path / "d.csv").write_text("story,label\nGood.,neutral\nBad.,con\n")
    command = ["eval", tmp_path / "ckpt", "--data", tmp_path / "d.csv", "--text-column", "story", "--json"]
    assert "label 'con'. With --map-labels" in refused(*command)
    assert json.loads(run(*command, "--map-labels", "neutral=pro", "con=").out)["per_class"]["pro"]["n"] == 1
    assert json.loads(run(*command, "--skip", "label=con").out)["per_class"]["pro"]["n"] == 1


def test_a_run_on_a_file_that_1_0_0_misread_opens_and_says_why_its_split_is_gone(run, refused, tmp_path):
    out, appen = (
        shutil.copytree(ROOT / "tests/format-1/checkpoint", tmp_path / "ckpt"),
        ROOT / "tests/exports/appen_golden.csv",
    )
    edit_json(
        out / "run.json", lambda r: (r["data"].update(source=str(appen)), r["settings"].update(vote_columns=["side"]))
    )
    message = refused("eval", out)
    assert "the release that trained it misread them" in message and "--data FILE alone" in message
    assert json.loads(run("eval", out, "--data", appen, "--json").out)["documents"] == 6


def test_a_thousand_labels_fit_the_screen_and_little_memory(model, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"text": f"plan {n}", "votes": [f"label-{n}", f"label-{n}", f"label-{n // 2}"]} for n in range(1000)]
    flags = tiny_flags(shutil.copytree(model, "base"), write_jsonl(Path("d.jsonl"), rows))
    Path("new.csv").write_text("text\n" + "".join(f"toll {n}\n" for n in range(400)))
    printed = [run("audit", "d.jsonl"), run("train", *flags, "--max-steps", 2), run("eval", "ckpt")]
    tracemalloc.start()
    printed.append(run("eval", "ckpt", "--data", "new.csv", "--predictions", "p.jsonl"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    lines = [line for result in printed for line in (result.out + result.err).splitlines()]
    assert max(len(line) for line in lines if not line.startswith("warning")) <= 120 and len(lines) < 100
    assert max(map(len, lines)) < 260 and peak < 40e6  # the rows themselves would take 100 MB
