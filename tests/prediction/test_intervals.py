from functools import partial

import numpy as np
import pytest

from stance.paper.scoring import Outcomes, mean, scores
from stance.prediction.scores import rare_labels, score_intervals, summarise
from stance.studies.comparisons import Trial, compare, estimates

SHARES = np.array([0.49, 0.49, 0.02])


def outcomes(gold, predicted):
    one_hot = np.eye(3)
    return Outcomes(one_hot[gold], 0.7 * one_hot[predicted] + 0.1, predicted, np.full(len(gold), 0.8))


def test_with_a_rare_label_all_right_is_100_to_100_and_no_worse_than_itself():
    gold, groups = np.array([0] * 50 + [1] * 48 + [2] * 2), list(map(str, range(100)))
    found = summarise(outcomes(gold, gold), list("abc"), groups, groups)
    assert [found["intervals"][key] for key in ("precision", "recall", "f1")] == [[1, 1]] * 3
    missed = np.minimum(gold, 1)
    right, wrong = outcomes(gold, gold), outcomes(gold, missed)
    a, b = (estimates([Trial(side, side, None)] * 3, groups)["f1"] for side in (right, wrong))
    assert (a.by_resample == 1).all()
    difference = compare(a, b, higher_is_better=True)
    assert difference["interval"][0] < difference["difference"] < difference["interval"][1]


@pytest.mark.parametrize("seed", range(15))
def test_every_interval_holds_its_estimate(seed):
    generator, groups = np.random.default_rng(seed), list(map(str, range(8 + 4 * seed)))
    gold, predicted = generator.choice(3, (2, len(groups)), p=[0.6, 0.33, 0.07])
    found = summarise(outcomes(gold, predicted), list("abc"), groups, groups)
    assert all(ends[0] <= found[key] <= ends[1] for key, ends in found["intervals"].items() if ends)


def test_with_a_label_of_2_per_cent_the_interval_covers_the_truth_or_the_label_is_called_too_rare(monkeypatch):
    """A model that is right nine times in ten, and else guesses by the labels' shares."""
    generator, truth = np.random.default_rng(0), (0.9 + 0.1 * SHARES).mean()  # recall and precision are equal
    for size in (100, 1000, 3000):
        assert all(
            "2" in rare_labels(dict(zip("012", generator.multinomial(size, SHARES), strict=True))) for _ in range(200)
        )

    size, covered = 6000, []
    monkeypatch.setattr("stance.paper.scoring.correlation", lambda *_: np.nan)
    while len(covered) < 200:
        gold = generator.choice(3, size, p=SHARES)
        if not rare_labels(dict(zip("012", np.bincount(gold), strict=True))):
            predicted = np.where(generator.random(size) < 0.9, gold, generator.choice(3, size, p=SHARES))
            found = outcomes(gold, predicted)
            found.__dict__["per_document"] = {}  # the other figures would take most of the time
            low, high = score_intervals(partial(scores, found), list(range(size)))["f1"]
            covered.append(low <= truth <= high)
    print(f"coverage with no warning: {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.92  # 95%, less twice the sampling error of 200 trials


def test_an_interval_is_the_middle_95_per_cent():
    values = np.random.default_rng(0).normal(size=400)
    low, high = score_intervals(lambda weights: {"mean": mean(values, weights)}, list(range(400)))["mean"]
    assert (high - low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.07)
