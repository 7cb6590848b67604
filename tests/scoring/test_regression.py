import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from benchmarks.findings import SCENARIOS, against_ppi, null_group_intervals, simulate
from stance.scoring import sandwich
from stance.scoring import terms as blocks
from stance.scoring.prevalence import estimate_shares
from stance.scoring.regression import estimate_coefficients
from stance.scoring.sampling import stratified_sample
from stance.scoring.terms import Terms


@pytest.fixture
def census():
    generator = np.random.default_rng(0)
    side, time, clusters = (
        generator.integers(3, size=90),
        1.6e9 + 1e7 * generator.normal(size=90),
        generator.integers(12, size=90),
    )
    y = generator.binomial(3, 0.2 + 0.2 * side) / 3
    x = np.column_stack([np.ones(90), side == 1, side == 2, time])
    return Terms([side, time]), x, y, clusters, stratified_sample(0 * side, np.arange(90))


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_with_every_row_checked_it_is_statsmodels(census, logistic, is_clustered, monkeypatch):
    for module in (sandwich, blocks):
        monkeypatch.setattr(module, "BLOCK", 25)
    terms, x, y, clusters, sample = census
    found = estimate_coefficients(terms, y[::-1], sample, y, clusters if is_clustered else None, logistic)
    units = np.array([1, 1, 1, 1e9])
    model = sm.GLM(y, x / units, sm.families.Binomial()) if logistic else sm.OLS(y, x / units)
    expected = (
        model.fit(cov_type="cluster", cov_kwds={"groups": clusters}) if is_clustered else model.fit(cov_type="HC1")
    )
    assert found.estimate * units == pytest.approx(expected.params, rel=1e-5)
    assert found.standard_error * units == pytest.approx(expected.bse, rel=1e-4)


@pytest.mark.parametrize("is_clustered", [False, True])
def test_intervals_are_bell_and_mccaffreys_as_their_paper_writes_them(census, is_clustered, monkeypatch):
    terms, x, y, clusters, sample = census
    x, groups = x / [1, 1, 1, 1e9], clusters if is_clustered else np.arange(90)
    bread = np.linalg.inv(x.T @ x)
    maker, columns = np.eye(90) - x @ bread @ x.T, []
    for rows in (groups == group for group in np.unique(groups)):
        values, axes = np.linalg.eigh(maker[rows][:, rows])
        columns.append(maker[:, rows] @ (axes / np.sqrt(values)) @ axes.T @ x[rows] @ bread[1])
    g = np.array(columns)
    error, freedom = np.linalg.norm(g @ y), np.trace(g @ g.T) ** 2 / ((g @ g.T) ** 2).sum()

    found = estimate_coefficients(terms, y, sample, y, clusters if is_clustered else None)
    assert found.high[1] - found.estimate[1] == pytest.approx(stats.t.ppf(0.975, freedom) * error, rel=1e-3)
    assert found.p_value[1] == pytest.approx(2 * stats.t.sf(abs(found.estimate[1]) / error, freedom), rel=1e-3)
    monkeypatch.setattr(sandwich, "MOST_CELLS", 1)
    rough = estimate_coefficients(terms, y, sample, y, clusters if is_clustered else None)
    assert rough.high - rough.low == pytest.approx(found.high - found.low, rel=0.01)


def test_a_coefficient_that_rests_on_one_cluster_has_no_interval(census):
    terms, _, y, clusters, sample = census
    found = estimate_coefficients(Terms([(clusters == 0).astype(int), terms.columns[1]]), y, sample, y, clusters)
    assert np.isnan(found.low).tolist() == [False, True, False] and not np.isnan(found.estimate).any()


@pytest.mark.parametrize("name", ["an overfitted model", "a good model, cross-fitted", "unequal strata", "10 clusters"])
def test_on_the_users_path_intervals_hold_the_truth(name):
    found = simulate(SCENARIOS[name]._replace(rows=500), trials=40)
    assert np.mean([found[key] for key in ("shares", "least squares", "logistic")]) >= 0.92
    assert found["shares' width"] <= (1 if "overfitted" in name else 0.8)


def test_a_weight_that_is_fitted_across_100_small_strata_adds_no_bias():
    generator, strata, errors, holds = np.random.default_rng(0), np.arange(20_000) // 200, [], []
    y = generator.random(20_000) < 0.05
    f = 1 / (1 + np.exp(4 - 3 * y - generator.normal(size=20_000)))
    for _ in range(150):
        rows = np.sort((generator.random((100, 200)).argsort(1)[:, :20] + 200 * np.arange(100)[:, None]).ravel())
        [found] = estimate_shares(
            np.stack([1 - f, f], 1), 0 * strata, stratified_sample(strata, rows), np.eye(2)[1 * y[rows]]
        )
        errors.append(found.share[1] - y.mean())
        holds.append(found.low[1] <= y.mean() <= found.high[1])
    assert abs(np.mean(errors)) < 0.001 and np.mean(holds) >= 0.93


def test_it_is_about_as_narrow_as_ppi_python():
    assert max(against_ppi(3).values()) <= 1.05


@pytest.mark.parametrize("people", [4, 40])
def test_with_uneven_workloads_few_null_group_intervals_exclude_zero(people):
    assert null_group_intervals(people, spread=1.5, lean=0.7, trials=200) <= 0.07
