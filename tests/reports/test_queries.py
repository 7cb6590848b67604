import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

from stance.paper.scoring import Outcomes
from stance.prediction.scores import Guesses, summarise
from stance.reports.blocks import as_text
from stance.reports.predictions import flattery, scores_blocks
from tests.helpers import read_jsonl, tiny_rows


def guessed(p, votes):
    return Outcomes(votes, p, p.argmax(1), p.max(1))


def scores_of(skill):
    """Nine in ten documents have their query's usual label. The model follows the text for a share of them."""
    generator, usual = np.random.default_rng(0), np.arange(200) % 2
    gold = np.where(generator.random(200) < 0.9, usual, 1 - usual)
    predicted, queries = np.where(generator.random(200) < skill, gold, usual), [f"q{k}" for k in usual]
    guesses = Guesses(np.full((200, 2), 0.5), np.eye(2)[usual])
    outcomes = guessed(np.eye(2)[predicted], np.eye(2)[gold])
    return summarise(outcomes, ["a", "b"], queries, ["one"] * 200, guesses=guesses), gold, predicted


def test_f1_within_a_query_is_scikit_learns():
    found, gold, predicted = scores_of(0.5)
    assert found["by_query"]["q1"]["f1"] == pytest.approx(f1_score(gold[1::2], predicted[1::2], average="macro"))
    assert found["by_query"]["q1"]["query_shares_f1"] == pytest.approx(f1_score(gold[1::2], [1] * 100, average="macro"))


def test_a_pooled_f1_is_said_to_flatter_only_where_it_does():
    lazy, good = scores_of(0)[0], scores_of(1)[0]
    pooled = f"{100 * lazy['f1']:.1f}"
    shown = as_text(scores_blocks(lazy, "soft", "bert", False))
    assert f"pooled F1 of {pooled} flatters" in shown and flattery([lazy]).endswith(f"F1 of {pooled}.")
    assert flattery([good]) is None


@pytest.mark.parametrize(
    "small, expected",
    [
        (1.0, None),
        (0.7, "The pooled F1 of 85.0 flatters the model: within queries of 20 or more documents it is 74.0 to 78.0."),
    ],
)
def test_small_queries_count_against_flattery_and_the_range_says_that_it_omits_them(small, expected):
    found = {"a": (30, 0.74), "b": (30, 0.78), "c": (19, small), "d": (19, small)}
    by_query = {query: {"n": n, "f1": f1} for query, (n, f1) in found.items()}
    assert flattery([{"documents": 98, "f1": 0.85, "by_query": by_query, "references": {}}]) == expected


def test_query_shares_come_from_the_training_split_alone(checkpoint, data, run, tmp_path):
    splits = json.loads((checkpoint / "run.json").read_text())["splits"]
    trained_on = splits["train"]
    for more in ([], ["--data", data]):
        found = json.loads(run("eval", checkpoint, *more, "--predictions", tmp_path / "p.jsonl", "--json").out)
        losses = []
        for row in (row for row in read_jsonl(tmp_path / "p.jsonl") if row["id"] in splits["test"]):
            votes = [v for r in tiny_rows() if r["id"] in trained_on and r["query"] == row["query"] for v in r["votes"]]
            losses.append(np.mean([-np.log(max(votes.count(vote) / len(votes), 1e-12)) for vote in row["votes"]]))
        assert found["references"]["query-shares"]["cross_entropy"] == pytest.approx(np.mean(losses))
