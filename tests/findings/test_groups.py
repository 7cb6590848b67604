"""Shares, on arrays, where a trial costs little."""

import numpy as np
import pytest

from stance.findings.intervals import LEAST_CHECKED
from stance.findings.predictions import looks_picked
from stance.numerics import softmax
from tests.findings.arrays import shares_of


def corpus(generator, size, shares, skill, voters=1):
    """Votes, and a model that leans to the last label. With a skill of 0 it is useless."""
    truth = np.eye(len(shares))[generator.choice(len(shares), size, p=shares)]
    votes = truth if voters == 1 else generator.multinomial(voters, 0.8 * truth + 0.2 * np.array(shares))
    lean = np.linspace(0, 1.5, len(shares))
    return votes, softmax(skill * truth + lean + generator.normal(size=truth.shape))


def of_one_group(probabilities, rows, votes):
    return shares_of(probabilities, rows, votes / votes.sum(1, keepdims=True))


def simulate(shares, skill, checked, size=1000, voters=1, trials=1000):
    """For each label: how often the interval holds the truth, and its width over that of the checked rows' own."""
    generator, holds, widths, own = np.random.default_rng(0), [], [], []
    for trial in range(trials):
        if trial % 20 == 0:
            votes, probabilities = corpus(generator, size, shares, skill, voters)
            y = votes / votes.sum(1, keepdims=True)
        rows = np.sort(generator.choice(size, checked, replace=False))
        share, low, high, _ = of_one_group(probabilities, rows, votes[rows])
        assert (low >= 0).all() and (low <= share).all() and (share <= high).all() and (high <= 1).all()
        assert abs(share.sum() - 1) < 1e-9
        holds.append((low - 1e-12 <= y.mean(0)) & (y.mean(0) <= high + 1e-12))
        widths.append(high - low)
        own.append(2 * 1.96 * y[rows].std(0, ddof=1) * np.sqrt(1 / checked - 1 / size))
    coverage, width = np.mean(holds, 0), np.mean(widths, 0) / np.mean(own, 0)
    print(f"coverage {coverage.round(3)}, relative width {width.round(2)}")
    return coverage, width


@pytest.mark.parametrize("skill, widest", [(3, 0.75), (0, 1.05)])
def test_a_biased_model_narrows_the_interval_and_a_useless_one_costs_little(skill, widest):
    coverage, width = simulate([0.2, 0.3, 0.5], skill, checked=100, trials=1000)
    assert coverage.min() >= 0.93 and width.max() <= widest


@pytest.mark.parametrize("voters", [1, 3])
@pytest.mark.parametrize("skill", [0, 3, 6])
@pytest.mark.parametrize("checked, size", [(LEAST_CHECKED, 1000), (100, 1000), (95, 100)])
def test_intervals_stay_honest_for_a_rare_label_and_few_checked_or_unchecked_rows(checked, size, skill, voters):
    assert simulate([0.02, 0.28, 0.7], skill, checked, size, voters, trials=300)[0].min() >= 0.92


def test_on_a_large_corpus_it_is_ppi_pythons():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    votes, f = corpus(np.random.default_rng(1), 300_000, [0.2, 0.3, 0.5], skill=2)
    found, n = of_one_group(f, np.arange(3000), votes[:3000]), 3000
    for k in range(3):
        given = votes[:n, k], f[:n, k], f[n:, k]
        assert found.share[k] == pytest.approx(ppi_mean_pointestimate(*given).item(), abs=1e-3)
        assert [found.low[k], found.high[k]] == pytest.approx(np.ravel(ppi_mean_ci(*given, alpha=0.05)), abs=1e-3)


def test_the_interval_closes_on_the_corpus_as_every_row_is_checked():
    votes, f = corpus(np.random.default_rng(0), 200, [0.4, 0.6], skill=2)
    assert np.isnan(of_one_group(f, np.arange(LEAST_CHECKED - 1), votes[: LEAST_CHECKED - 1]).share).all()
    found = [of_one_group(f, np.arange(n), votes[:n]) for n in (50, 150, 199, 200)]
    widths = [(estimate.high - estimate.low)[0] for estimate in found]
    assert widths == sorted(widths, reverse=True) and widths[-2] <= 1 / 200 + 1e-12 and widths[-1] == 0
    assert found[-1].share == pytest.approx(votes.mean(0))


def test_a_random_sample_is_seldom_doubted_and_a_picked_one_is():
    generator = np.random.default_rng(0)
    _, f = corpus(generator, 1000, [0.05, 0.25, 0.7], skill=3)

    def is_doubted(rows):
        return looks_picked(f, np.isin(np.arange(1000), rows), queries=1)

    assert np.mean([is_doubted(generator.choice(1000, 50, replace=False)) for _ in range(500)]) <= 0.02
    assert is_doubted(f.max(1).argsort()[:50]) and is_doubted(np.flatnonzero(f.argmax(1) == 1)[:50])


def test_a_weight_that_is_fitted_across_100_small_strata_adds_no_bias():
    generator, strata, errors, holds = np.random.default_rng(0), np.arange(20_000) // 200, [], []
    y = generator.random(20_000) < 0.05
    f = 1 / (1 + np.exp(4 - 3 * y - generator.normal(size=20_000)))
    for _ in range(150):
        rows = np.sort((generator.random((100, 200)).argsort(1)[:, :20] + 200 * np.arange(100)[:, None]).ravel())
        found = shares_of(np.stack([1 - f, f], 1), rows, np.eye(2)[1 * y[rows]], strata)
        errors.append(found.share[1] - y.mean())
        holds.append(found.low[1] <= y.mean() <= found.high[1])
    assert abs(np.mean(errors)) < 0.001 and np.mean(holds) >= 0.93


@pytest.mark.parametrize("spread", [1, 2])
def test_intervals_hold_where_a_few_rows_have_most_of_the_weight(spread):
    generator, holds = np.random.default_rng(0), []
    for _ in range(150):
        votes, f = corpus(generator, 1000, [0.9, 0.1], skill=2)
        weights = generator.lognormal(votes[:, 1], spread)
        found = shares_of(f, np.arange(300), votes[:300], weights=weights)
        holds += [found.low[1] <= np.average(votes[:, 1], weights=weights) <= found.high[1]] * np.isfinite(
            found.low[1:]
        ).sum()
    assert len(holds) >= 135 and np.mean(holds) >= 0.92
