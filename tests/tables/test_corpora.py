"""Corpora as people hold them. The files in tests/corpora are invented, model-written and model-labelled."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import stance
from stance.cli import main
from stance.console import InputError
from stance.files import check_writable
from stance.recipes.settings import Settings
from stance.settings import Reading
from stance.tables.corpus import load_corpus
from stance.tables.reading import Pairs
from tests.helpers import (
    ROOT,
    assert_holds,
    read_csv,
    read_jsonl,
    tiny_rows,
    write_jsonl,
)

CORPORA = ROOT / "tests/corpora"


def texts(data, **settings):
    return [pair.reason or pair.text for pair in Pairs(data, Reading(**settings))]


@pytest.mark.parametrize(
    "case", read_jsonl(CORPORA / "expected.jsonl"), ids=lambda case: " ".join([case["file"], *case["flags"]])
)
def test_each_case_gives_what_is_expected(case, checkpoint, capsys):
    command = ["audit", CORPORA / case["file"], "--json"]
    if case["command"] == "label":
        command = ["label", checkpoint, CORPORA / case["file"], "--query", "plan 1?", "--out", "out.csv"]
    status, (out, err) = main([*map(str, command), *case["flags"]]), capsys.readouterr()
    said = [line for line in err.splitlines() if line.startswith(("warning:", "error:"))]
    assert "says" not in case or any(case["says"] in line for line in said), err
    assert "--encoding" not in err and (status == 0 or case.keys().isdisjoint(["rows", "documents"])), err
    if "documents" in case:
        assert_holds(json.loads(out), {"documents": case["documents"]})
        assert json.loads(out)["votes"] == case["votes"]
    if "rows" in case:
        rows = read_csv("out.csv")
        assert (len(rows), sum(bool(row["predicted"]) for row in rows)) == (case["rows"], case["labelled"])


def test_the_texts_are_whole():
    assert [text.endswith("firmly against it.") for text in texts(CORPORA / "twitter_v1.jsonl")] == [False] * 4 + [
        True
    ] * 2
    flat = pd.json_normalize(read_jsonl(CORPORA / "twitter_v1.jsonl"))
    assert texts(flat) == texts(CORPORA / "twitter_v1.jsonl")
    assert texts(CORPORA / "telegram_result.json", records="messages")[1] == "A toll would ruin the shops by the river."
    assert texts(CORPORA / "json_paragraphs", text_column="body-paragraphs")[0] == (
        "Toll story 0\n\nThe bridge toll will pay for safer roads.\n\nThe toll report has forty pages. More follows."
    )
    rows = [{"title": "T", "a": "A", "b": "", "c": "C"}, {"title": "T", "a": "[removed]"}, {"a": "[deleted]"}]
    assert texts(rows, text_columns=["a", "b", "c"]) == ["T\n\nA\n\nC", "T", "no-text"]
    assert texts(["One.", None]) == texts(pd.Series(["One.", None])) == ["One.", "no-text"]


def test_a_sheet_drawn_from_a_corpus_in_pieces_fits_its_labelled_file(checkpoint):
    options = {"query": "plan 1?", "text_column": "body-paragraphs"}
    sheet = stance.draw(CORPORA / "json_paragraphs", 6, **options)
    list(stance.label(checkpoint, CORPORA / "json_paragraphs", **options, out="out.csv"))
    assert stance.shares("out.csv", checked=[row | {"vote1": "pro"} for row in sheet])[0]["checked"] == 6
    assert [row["text"] for row in stance.draw("out.csv", 6)] == [row["text"] for row in sheet]


def test_a_folder_of_json_files_with_a_linked_subfolder_reads_for_both(tmp_path):
    for folder in ("all", "elsewhere"):
        (tmp_path / folder).mkdir()
    for n, row in enumerate(tiny_rows(8)):
        (tmp_path / ("all" if n < 5 else "elsewhere") / f"{n}-test.json").write_text(json.dumps(row, indent=1))
    (tmp_path / "all/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "all")
    assert texts(tmp_path / "all") == [row["text"] for row in tiny_rows(8)]
    assert stance.audit(tmp_path / "all") == stance.audit(tiny_rows(8))


def test_a_doccano_user_called_test_and_appens_judgment_id(tmp_path):
    for user in ("admin", "test"):
        write_jsonl(tmp_path / f"{user}.jsonl", [{"id": n, "text": f"t{n}", "label": ["a"]} for n in range(4)])
    assert stance.audit(tmp_path)["annotators"].keys() == {"admin", "test"}
    rows = [{"_unit_id": 7, "_id": 90 + n, "_worker_id": n, "text": "t", "label": "a"} for n in range(2)]
    assert load_corpus(Settings(data=rows)).documents[0].id == "7"


@pytest.mark.parametrize("name, word", [("a.pdf", "pdftotext"), ("a.SAV", "SPSS"), ("a.docx", "Word")])
def test_a_kind_that_is_not_read_is_named(name, word, checkpoint, refused, tmp_path):
    (tmp_path / name).write_bytes(b"\xff\xfe\x00")
    for command in (
        ["audit", tmp_path / name],
        ["chunk", tmp_path / name],
        ["draw", tmp_path, "--size", 5, "--out", "s.csv"],
    ):
        message = refused(*command)
        assert word in message and "--encoding" not in message


def test_notes_in_a_file_for_review_are_never_lost(flags, data, run):
    commands = {
        "documents.csv": ["audit", data, "--documents", "documents.csv"],
        "study/review.csv": [
            "study",
            *flags,
            "--recipe",
            "quick",
            "--no-words",
            "--folds",
            2,
            "--approaches",
            "soft",
            "--overwrite",
        ],
    }
    for name, command in commands.items():
        run(*command)
        run(*command, "--skip", "id=d1")
        noted = Path(name).read_bytes().replace(b"neutral", b"Ann says pro", 1)
        Path(name).write_bytes(noted)
        run(*command, status=2 if command[0] == "audit" else 0)
        assert Path(name).read_bytes() == noted
    assert len(read_csv("study/review-2.csv")) == 40


def test_a_folder_that_cannot_be_written_is_tried_once(monkeypatch, tmp_path):
    tries = []

    def mkdir(*arguments):
        tries.append(arguments)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", mkdir)
    monkeypatch.delattr(tempfile, "mkdtemp")
    with pytest.raises(InputError, match="Access is denied"):
        check_writable("--out", tmp_path, tmp_path)
    assert len(tries) == 1


def test_two_threads_train_as_each_would_alone(model, data):
    def weights(out):
        stance.train(
            data, out, model=model, max_length=32, epochs=1, lr=0.01, precision="fp32", device="cpu", quiet=True
        )
        return Path(out, "model.safetensors").read_bytes()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(weights, "ab")) == [weights("c")] * 2
