import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import WAYS, simulate
from stance.numerics import t_quantile
from stance.paper.scoring import Outcomes
from stance.studies.comparisons import Estimate, Trial, compare, estimates


@pytest.mark.parametrize("freedom", [1, 2, 2.6, 4, 30, 5000])
def test_the_t_quantile_equals_scipys(freedom):
    assert t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)


def test_with_no_sample_noise_the_interval_is_welchs():
    a, b = np.array([0.70, 0.74, 0.71]), np.array([0.60, 0.63, 0.55])
    estimate_a, estimate_b = (Estimate(seeds, np.zeros(9), 100) for seeds in (a, b))
    found = compare(estimate_a, estimate_b, higher_is_better=True)
    assert found["interval"] == pytest.approx(
        list(stats.ttest_ind(a, b, equal_var=False).confidence_interval()), abs=1e-4
    )
    assert (found["verdict"], compare(estimate_a, estimate_b, higher_is_better=False)["verdict"]) == ("better", "worse")


def simulated_verdicts(trials, gap, seed_noise, document_noise):
    """Two systems whose skill varies by seed, and which each suit some documents better, on every seed."""
    generator, found = np.random.default_rng(0), []
    groups = list(map(str, range(100)))
    for _ in range(trials):
        truth = np.eye(3)[generator.integers(3, size=100)]
        votes, hard = generator.multinomial(3, 0.7 * truth + 0.1).astype(float), generator.normal(size=(100, 3))
        systems = []
        for skill in (1.5 + gap, 1.5):
            quirks, system = document_noise * generator.normal(size=(100, 3)), []
            for luck in seed_noise * generator.normal(size=3):
                p = np.exp((skill + luck) * truth + hard * 0.7 + quirks + 0.2 * generator.normal(size=(100, 3)))
                outcomes = Outcomes(votes, p / p.sum(1, keepdims=True), p.argmax(1), p.max(1))
                system.append(Trial(outcomes, outcomes, None))
            systems.append(estimates(system, groups, count=40))
        found.append([compare(systems[0][m], systems[1][m], m == "f1")["verdict"] for m in ("f1", "cross_entropy")])
    return np.array(found)


@pytest.mark.parametrize("seed_noise, document_noise", [(0.5, 0), (0, 0.7), (0.3, 0.4)])
def test_equal_systems_are_told_apart_about_one_time_in_twenty_at_most(seed_noise, document_noise):
    wrong = (simulated_verdicts(300, 0, seed_noise, document_noise) != "not distinguishable").mean(0)
    print(f"false verdicts for F1 and cross-entropy: {wrong}")
    assert wrong.max() <= 0.07  # 5%, and the sampling error of 300 trials


def test_a_real_gap_is_found():
    found = (simulated_verdicts(60, -1.2, 0.1, 0.3) == "worse").mean(0)
    print(f"a real gap is found for F1 and cross-entropy: {found}")
    assert found.min() > 0.9


def test_with_no_sample_noise_the_interval_over_folds_is_nadeau_and_bengios():
    gaps = np.array([[0.03, 0.05, 0.01, 0.04, 0.02]])
    a, b = (Estimate(folds.mean(1), np.zeros(9), 100, folds) for folds in (gaps, 0 * gaps))
    tested, trained = 0.2, 0.8 * 70 / 85
    reach = stats.t.ppf(0.975, 4) * np.sqrt((1 / 5 + tested / trained) * gaps.var(ddof=1))
    assert compare(a, b, True)["interval"] == pytest.approx([0.03 - reach, 0.03 + reach], abs=1e-4)


@pytest.mark.parametrize("way", WAYS)
def test_equal_fitted_models_are_told_apart_over_folds_about_one_time_in_twenty_at_most(way):
    verdicts, _ = simulate(way, documents=300, trials=100, resamples=30)
    assert (verdicts != "not distinguishable").mean() <= 0.06


def test_a_real_gap_is_found_over_folds():
    verdicts, _ = simulate("annotators", documents=1000, trials=10, handicap=1.5, resamples=30)
    assert (verdicts[:, :2] == "better").all()


@pytest.mark.parametrize("comparisons, adjusted", [(1, "better"), (4, "better"), (5, "not distinguishable")])
def test_the_adjusted_verdict_is_bonferronis(comparisons, adjusted):
    noise = np.array([-1, 1]) / np.sqrt(2)  # so that a gap of 2.54 has the p-value 0.011
    a, b = Estimate(np.full(3, 2.54), noise, 10_000), Estimate(np.zeros(3), 0 * noise, 10_000)
    found = compare(a, b, True, comparisons)
    assert (found["verdict"], found["adjusted_verdict"]) == ("better", adjusted)
