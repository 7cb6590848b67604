import json
import re

import krippendorff
import numpy as np
import pytest
from scipy import stats

import stance
from stance.annotators.ballots import in_reading_order, krippendorff_alpha, ordinal_alpha, rating_scorer, scale_of
from stance.paper.scoring import Outcomes
from tests.helpers import read_csv, tiny_flags, tiny_rows, write_jsonl

LABELS = ["1", "10", "2", "3.5"]  # in the alphabet's order, as a head has them
VALUES = np.array([1, 10, 2, 3.5])


@pytest.mark.parametrize("seed", range(5))
def test_both_alphas_equal_the_krippendorff_packages(seed):
    generator = np.random.default_rng(seed)
    counts = generator.multinomial(generator.integers(1, 6, 40), generator.dirichlet([0.5] * 4, 40))
    order = VALUES.argsort()
    for ours, level in ((ordinal_alpha, "ordinal"), (krippendorff_alpha, "interval")):
        theirs = krippendorff.alpha(
            value_counts=counts[:, order], value_domain=VALUES[order], level_of_measurement=level
        )
        assert ours(counts.astype(float), VALUES) == pytest.approx(theirs)
    assert ordinal_alpha(np.eye(4), VALUES) is krippendorff_alpha(3 * np.eye(4)[:1], VALUES) is None


def test_the_scores_equal_scipys_in_any_resample():
    generator = np.random.default_rng(0)
    votes, p = generator.multinomial(2, [0.25] * 4, 30).astype(float), generator.dirichlet([1] * 4, 30)
    weights = generator.integers(0, 3, 30)
    found = rating_scorer(Outcomes(votes, p, p.argmax(1), p.max(1)), VALUES)(weights)
    p, q = np.repeat(p, weights, 0), np.repeat(votes / 2, weights, 0)
    assert found == pytest.approx(
        {
            "mae": np.abs((p - q) @ VALUES).mean(),
            "spearman": stats.spearmanr(p @ VALUES, q @ VALUES)[0],
            "wasserstein": np.mean(
                [stats.wasserstein_distance(VALUES, VALUES, *pair) for pair in zip(p, q, strict=True)]
            ),
        }
    )


def test_only_three_or_more_numbers_are_a_scale():
    assert scale_of(["0", "1"]) is scale_of(["1", "2", "nan"]) is scale_of(["1", "2", "3a"]) is None
    assert in_reading_order(["-1", "-2", "10", "2"]) == ["-2", "-1", "2", "10"]


def test_a_scale_is_shown_in_order_and_stored_as_ever(model, run, tmp_path):
    numbers = {"against": 1, "neutral": 2, "pro": 10}
    data = write_jsonl(
        tmp_path / "d.jsonl", [row | {"votes": [numbers[v] for v in row["votes"]]} for row in tiny_rows()]
    )
    shown, found = run("audit", data).out, stance.audit(data)
    assert re.findall(r"^(\d+) ", shown, re.M) == ["1", "2", "10"] * 2 and list(found["votes"]) == ["1", "10", "2"]
    assert f"nominal {found['krippendorff_alpha']:.4f}, ordinal {found['krippendorff_alpha_ordinal']:.4f}" in shown

    run("train", *tiny_flags(model, data), "--out", tmp_path / "ckpt")
    outputs = {"predictions": tmp_path / "p.csv", "report": tmp_path / "r.html"}
    scores, rows = stance.evaluate(tmp_path / "ckpt", data, "train", **outputs), read_csv(tmp_path / "p.csv")
    assert stance.load(tmp_path / "ckpt").labels == scores["confusion"]["labels"] == ["1", "10", "2"]
    for row in rows:
        assert float(row["expected"]) == pytest.approx(
            sum(int(k) * p for k, p in json.loads(row["probabilities"]).items())
        )
    errors = [abs(float(row["expected"]) - np.mean(list(map(int, json.loads(row["votes"]))))) for row in rows]
    assert scores["mae"] == pytest.approx(np.mean(errors)) and "Spearman" in run("eval", tmp_path / "ckpt").out
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    confusion_and_labels = page[page.index("<h2>Confusion") :]
    assert re.findall(r'<tr><th class="l">(\d+)</th>', confusion_and_labels) == ["1", "2", "10"] * 3
