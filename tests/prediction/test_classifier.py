import dataclasses

import numpy as np
import pandas as pd
import pytest

import stance
from tests.helpers import assert_holds, read_jsonl, tiny_rows


def test_predict_gives_one_result_and_equals_eval(checkpoint, data, run, tmp_path):
    run("eval", checkpoint, "--data", data, "--precision", "fp32", "--predictions", tmp_path / "p.jsonl")
    model, pairs = stance.load(checkpoint), [(row["query"], row["text"]) for row in tiny_rows()]
    many = [dataclasses.asdict(prediction) for prediction in model.predict_many(iter(pairs))]
    assert_holds(read_jsonl(tmp_path / "p.jsonl"), many)
    assert_holds(dataclasses.asdict(model.predict(*pairs[7])), many[7])
    assert model.predict_many([]) == [] and model.labels == ["against", "neutral", "pro"]
    assert model.predict("", "half an emoji \ud83d").label in model.labels


@pytest.mark.parametrize(
    "pairs", ["text", ("ab", "cd"), [("q", None)], [("q", " ")], [("q", "x" * 2_000_001)], [("q " * 40, "t")]]
)
def test_a_wrong_pair_is_named(checkpoint, pairs):
    with pytest.raises(stance.InputError, match="pair 0"):
        stance.load(checkpoint).predict_many(pairs)


def test_predict_many_takes_an_array_or_a_frame_whose_names_say_the_order(checkpoint):
    model, pairs = stance.load(checkpoint), [(row["query"], row["text"]) for row in tiny_rows(5)]
    frame = pd.DataFrame(pairs, columns=["query", "text"])
    for given in (np.array(pairs), np.array(pairs, object), pd.DataFrame(pairs), frame, frame[["text", "query"]]):
        assert model.predict_many(given) == model.predict_many(pairs)
    with pytest.raises(stance.InputError, match="pair 0"):
        model.predict_many(frame.assign(more="x"))
