import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import stance
from benchmarks.findings import SCENARIOS, against_ppi, null_group_intervals, simulate
from stance.findings import intervals


@pytest.fixture
def census():
    """Its rows, x and y."""
    generator = np.random.default_rng(0)
    side, time = generator.integers(3, size=90), 1.6e9 + 1e7 * generator.normal(size=90)
    outlet, y = generator.integers(12, size=90), generator.binomial(3, 0.2 + 0.2 * side)
    rows = pd.DataFrame({"text": [f"Text {n}." for n in range(90)], "side": side, "time": time, "outlet": outlet})
    rows["votes"] = [["yes"] * count + ["no"] * (3 - count) for count in y]
    return rows, np.column_stack([np.ones(90), side == 1, side == 2, time / 1e9]), y / 3


def column(found, key):
    return np.array([item[key] for item in found])


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("cluster", [None, "outlet"])
def test_with_every_row_checked_it_is_statsmodels(census, logistic, cluster):
    (rows, x, y), units = census, np.array([1, 1, 1, 1e9])
    found = stance.regress(rows, "yes", ["side=0", "time"], cluster=cluster, logistic=logistic)
    model = sm.GLM(y, x, sm.families.Binomial()) if logistic else sm.OLS(y, x)
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": rows.outlet}) if cluster else model.fit(cov_type="HC1")
    assert column(found, "estimate") * units == pytest.approx(expected.params, rel=1e-5)
    assert column(found, "standard_error") * units == pytest.approx(expected.bse, rel=1e-4)


def bell_mccaffrey(x, y, groups):
    """The second coefficient's error and degrees of freedom, as their paper writes them."""
    bread = np.linalg.inv(x.T @ x)
    maker, columns = np.eye(len(y)) - x @ bread @ x.T, []
    for rows in (groups == group for group in np.unique(groups)):
        values, axes = np.linalg.eigh(maker[rows][:, rows])
        columns.append(maker[:, rows] @ (axes / np.sqrt(values)) @ axes.T @ x[rows] @ bread[1])
    g = np.array(columns)
    return np.linalg.norm(g @ y), np.trace(g @ g.T) ** 2 / ((g @ g.T) ** 2).sum()


@pytest.mark.parametrize("cluster, within", [(None, 1e-3), ("nested", 1e-3), ("outlet", 0.02)])
def test_intervals_are_bell_and_mccaffreys_and_near_them_where_a_term_varies_in_a_cluster(census, cluster, within):
    rows, x, y = census
    rows["nested"], on = 3 * (rows.outlet % 4) + rows.side, ["side=0"] if cluster == "nested" else ["side=0", "time"]
    error, freedom = bell_mccaffrey(x[:, : 2 + len(on)], y, rows[cluster].to_numpy() if cluster else np.arange(90))
    item = stance.regress(rows, "yes", on, cluster=cluster)[1]
    assert item["interval"][1] - item["estimate"] == pytest.approx(stats.t.ppf(0.975, freedom) * error, rel=within)
    assert stats.t.isf(item["p_value"] / 2, freedom) == pytest.approx(abs(item["estimate"]) / error, rel=within)


def test_correcting_only_the_heaviest_clusters_changes_little(census, monkeypatch):
    found = stance.regress(census[0], "yes", ["side=0", "time"])
    monkeypatch.setattr(intervals, "HEAVIEST", 30)
    rough = stance.regress(census[0], "yes", ["side=0", "time"])
    assert np.ptp(column(rough, "interval"), 1) == pytest.approx(np.ptp(column(found, "interval"), 1), rel=0.01)


def test_a_coefficient_that_rests_on_one_cluster_has_no_interval(census, warned):
    found = stance.regress(census[0].assign(first=census[0].outlet == 0), "yes", ["first", "time"], cluster="outlet")
    assert [item["interval"] is None for item in found] == [False, True, False] and "single cluster" in warned()
    assert None not in column(found, "estimate")


@pytest.mark.parametrize("name", ["an overfitted model", "a good model, cross-fitted", "unequal strata", "10 clusters"])
def test_on_the_users_path_intervals_hold_the_truth(name):
    found = simulate(SCENARIOS[name]._replace(rows=500), trials=25)
    assert np.mean([found[key] for key in ("shares", "least squares", "logistic")]) >= 0.92
    assert found["width"] <= (1 if "overfitted" in name else 0.8)


def test_it_is_about_as_narrow_as_ppi_python():
    assert max(against_ppi(3, links=[False]).values()) <= 1.05


@pytest.mark.parametrize("people", [4, 40])
def test_with_uneven_workloads_few_null_group_intervals_exclude_zero(people):
    assert null_group_intervals(people, spread=1.5, lean=0.7, trials=200) <= 0.07
