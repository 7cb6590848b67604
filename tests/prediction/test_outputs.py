"""No output takes the place of someone's work, texts stay as they are, and nothing learnt is scored."""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import stance
from tests.helpers import ROOT, read_csv, read_jsonl, tiny_rows, write_jsonl

QUICK = {"recipe": "quick", "max_length": 32, "splitter": "rules", "device": "cpu", "precision": "fp32"}


def test_a_file_of_rows_replaces_only_an_earlier_output_of_its_kind(checkpoint, data, run, refused):
    pd.DataFrame(tiny_rows()).drop(columns="votes").to_csv("corpus.csv", index=False)
    pd.DataFrame(stance.draw("corpus.csv", 5)).assign(vote1="pro").to_csv("ben.csv", index=False)
    commands = {
        "predictions.csv": ["eval", checkpoint, "--predictions"],
        "labelled.csv": ["label", checkpoint, data, "--overwrite", "--out"],
        "documents.csv": ["audit", data, "--documents"],
    }
    for name, command in commands.items():
        run(*command, name), run(*command, name)
        pd.read_csv(name).assign(mine="pro").to_csv(f"noted-{name}", index=False)
    before = {path: path.read_bytes() for path in Path().glob("*.csv")}
    for name, command in commands.items():
        for path in before.keys() - {Path(name)}:
            assert "Give another name" in refused(*command, path)
    assert before == {path: path.read_bytes() for path in before}


def test_overwrite_keeps_votes_that_were_typed_into_a_labelled_file(checkpoint, run, refused):
    pd.DataFrame(tiny_rows(5)).drop(columns="votes").assign(vote1="").to_csv("corpus.csv", index=False)
    command = ["label", checkpoint, "corpus.csv", "--overwrite", "--out", "labelled.csv"]
    run(*command), run(*command, "--no-chunk")
    pd.read_csv("labelled.csv").assign(vote1="pro").to_csv("labelled.csv", index=False)
    assert "may hold votes" in refused(*command)
    pd.read_csv("labelled.csv").rename(columns={"vote1": "ben"}).to_csv("labelled.csv", index=False)
    assert "'ben' would be lost" in refused(*command)


TEXTS = ["Points:\n- one\n- two", "Good; -2 is bad\t=1", "-1 for that", "=SUM(A1)", "'=quoted", ' "@you"']


def test_only_the_start_of_a_cell_is_guarded_and_all_text_is_in_quotes(checkpoint):
    rows = [{"text": text.strip(), "side": "l"} for text in TEXTS]
    pd.DataFrame(rows).to_csv("corpus.csv", index=False)
    stance.draw("corpus.csv", 9, query="plan 1?", out="sheet.csv")
    with open("sheet.csv", encoding="utf-8-sig", newline="") as file:
        cells = [line[2] for line in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)]  # which fails on bare text
    assert sorted(cells[1:]) == sorted(TEXTS[:2] + [f"'{text.strip()}" for text in TEXTS[2:]])

    pd.DataFrame(read_csv("sheet.csv")).assign(vote1=["pro", "against"] * 3).to_csv("sheet.csv", index=False)
    list(stance.label(checkpoint, "corpus.csv", query="plan 1?", out="labelled.csv"))
    assert stance.audit("sheet.csv", join="labelled.csv", ignore_columns="query")["documents"] == 6
    stance.audit("sheet.csv", join="corpus.csv", documents="found.jsonl")
    assert {row["text"] for row in read_jsonl("found.jsonl")} == {row["text"] for row in rows}


def test_a_text_is_seen_only_as_it_was_learnt_unless_it_lost_characters_on_the_way(model):
    learnt = ["Great plan 👍", "Fine toll :)", "Why a bridge? 👍", "Bad school ??", "Good town Ã©"]
    rows = [row | {"split": ["train", "val", "test"][n % 3]} for n, row in enumerate(tiny_rows())]
    trained = stance.train(rows + [{"text": text, "votes": ["pro"]} for text in learnt], model=model, **QUICK)
    seen = [*learnt, "Great  plan 👍", "Bad school 👎", "Good town é"]
    unseen = ["Great plan 👎", "Great plan", "Fine toll :(", "Why a bridge? 👎"]
    assert [row["text"] for row in stance.label(trained, seen + unseen, query="plan 1?") if row["seen"]] == seen


@pytest.mark.parametrize("records_seen", [True, False])
def test_scores_leave_out_what_the_model_has_learnt_from_and_count_it(checkpoint, data, run, records_seen):
    record = json.loads((shutil.copytree(checkpoint, Path("ckpt")) / "run.json").read_text())
    if not records_seen:  # as up to release 1.2.0
        Path("ckpt/run.json").write_text(
            json.dumps({key: record[key] for key in record if "seen" not in key} | {"format": 2})
        )
    splits, result = record["splits"], run("eval", "ckpt", "--data", data, "--predictions", "p.jsonl", "--json")
    found, learnt = json.loads(result.out), len(splits["train"] + splits["val"])
    assert (found["documents"], found["seen"], len(read_jsonl("p.jsonl"))) == (len(splits["test"]), learnt, 40)
    assert found["cross_entropy"] == pytest.approx(stance.evaluate("ckpt")["cross_entropy"], abs=0.01)
    assert f"not scored: {learnt} of 40" in result.err
    assert stance.evaluate("ckpt", split="train")["documents"] == len(splits["train"])


def test_what_a_teacher_has_learnt_is_no_test_of_its_student(checkpoint, data, model):
    write_jsonl(Path("more.jsonl"), [{"query": "plan 1?", "text": f"The toll {n} is good."} for n in range(9)])
    list(stance.label(checkpoint, "more.jsonl", out="taught.csv"))
    options = {"model": model, "teacher": "taught.csv", "split_seed": 5, **QUICK}
    found = stance.evaluate(stance.train(data, "student", **options))
    theirs, ours = (json.loads(Path(run, "run.json").read_text())["splits"]["test"] for run in (checkpoint, "student"))
    assert (found["documents"], found["seen"]) == (len({*ours} & {*theirs}), len({*ours} - {*theirs})) and found["seen"]
    with pytest.raises(stance.InputError, match="--teacher has learnt"):
        stance.study(data, **options)
    with pytest.raises(stance.InputError, match="--model .* has learnt"):
        stance.study(data, model=checkpoint, folds=2, **QUICK)


def test_a_table_replaces_an_earlier_one_and_never_a_paper(run, refused):
    command = ["regress", ROOT / "tests/terms/percent.csv", "--label", "pro", "--on", "x", "--table"]
    run(*command, "table.tex"), run(*command, "table.tex")
    Path("paper.tex").write_text("\\documentclass{article}")
    assert "Give another name" in refused(*command, "paper.tex")
