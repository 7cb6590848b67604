"""docs/minimal.py is the reference: the package must do what it does."""

import importlib.util
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import stance
from stance.paper.chunker import chunk_text
from stance.paper.passages import Tokenizer
from stance.paper.sentences import Splitter
from tests.helpers import ROOT, load_encoder, python, tiny_model, tiny_rows, write_jsonl

SOURCE = ROOT / "docs/minimal.py"
spec = importlib.util.spec_from_file_location("minimal", SOURCE)
minimal = importlib.util.module_from_spec(spec)
spec.loader.exec_module(minimal)

words = st.sampled_from(["the", "toll,", "plan;", "town:", "bridge", "zq", "is"])


@given(st.lists(st.lists(words, min_size=1, max_size=20), min_size=1, max_size=12), st.integers(4, 40))
def test_the_package_makes_the_same_chunks(model, sentences, size):
    text, count = " ".join(" ".join(s).capitalize() + "." for s in sentences), Tokenizer(model).count
    [spans] = Splitter("rules", "en").sentences([text])
    ours = [chunk.text for chunk in chunk_text(text, spans, size, minimal.OVERLAP, count)]
    assert ours == minimal.chunks_of(minimal.sentences_of(text), size, count)


@pytest.mark.parametrize(
    "approach, chunk, query", [("baseline", True, True), ("multi", True, True), ("multi", False, False)]
)
def test_without_dropout_the_package_trains_the_same_weights_and_gives_the_same_scores(
    still_model, tmp_path, monkeypatch, approach, chunk, query
):
    rows = [
        row | {"id": number, "query": row["query"] * query, "split": ["train", "train", "val", "test"][number % 4]}
        for number, row in enumerate({row["text"]: row for row in tiny_rows(60)}.values())
    ]
    data = write_jsonl(tmp_path / "d.jsonl", rows)
    for name, value in {
        "MAX_LENGTH": 32,
        "OVERLAP": 0.3,
        "LEARNING_RATE": 1e-3,
        "DEVICE": "cpu",
        "MIXED_PRECISION": False,
    }.items():
        monkeypatch.setattr(minimal, name, value)
    reference, row = minimal.run(str(data), str(still_model), approach, chunk, 3)

    options = {"max_length": 32, "overlap": 0.3, "lr": 1e-3, "splitter": "rules", "device": "cpu", "precision": "fp32"}
    trained = stance.train(
        data, tmp_path / "ckpt", model=still_model, approach=approach, chunk=chunk, epochs=3, **options
    )
    found, theirs = stance.evaluate(trained), reference.state_dict()
    expected = [*(100 * found[key] for key in ("accuracy", "precision", "recall", "f1")), found["confidence"]]
    assert list(row.values()) == pytest.approx(expected, abs=1e-4)

    start = load_encoder(still_model, 3, 42).state_dict()
    for name, ours in load_encoder(tmp_path / "ckpt", 3).state_dict().items():
        parts = [name.replace("qkv", part) for part in ("query", "key", "value")] if "qkv" in name else [name]
        assert (ours - start[name]).abs().max() > 2e-4
        for part, rows in zip(parts, ours.chunk(len(parts)), strict=True):
            if not part.endswith("key.bias"):  # softmax ignores it, so its gradient is rounding error alone
                assert_close(rows, theirs[part], atol=2e-5, rtol=0)


def test_it_runs_alone_and_prints_a_row_of_table_1(data, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    model = tiny_model(tmp_path / "small", positions=512)
    result = python(shutil.copy(SOURCE, tmp_path), "--data", data, "--model", model, "--chunk", "--epochs", 1)
    assert re.search(r"Avg. Conf.\nmulti +small +yes( +\d+\.\d\d){5}\n$", result.stdout), result.stderr
    assert not re.search(r"(import|from) stance", SOURCE.read_text()) and len(SOURCE.read_text().splitlines()) < 400
