"""Differences, products, controls, outcomes, weights and several predictors."""

import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import stance
from benchmarks.findings import as_labelled, as_rows, ask, filled_sheet, tweets, worths
from stance.console import InputError
from stance.findings.design import Design
from stance.findings.predictions import held_out
from tests.helpers import read_csv

COLUMNS = ("outlet", "side", "age", "likes", "reach", "region")


@pytest.fixture(scope="module")
def census():
    """With three votes on each row, of which `y` is the share for yes."""
    generator = np.random.default_rng(0)
    corpus = tweets(generator, 600)
    yes = generator.binomial(3, 0.15 + 0.6 * corpus["y"])
    rows = pd.DataFrame(as_rows(corpus, *COLUMNS)).assign(
        y=yes / 3, votes=[["yes"] * n + ["no"] * (3 - n) for n in yes]
    )
    return rows.assign(
        side=rows.side.map({0: "left", 1: "right"}), region=rows.region.map("r{}".format), reach=rows.reach**0.5
    )


@pytest.fixture(scope="module")
def sampled():
    """A corpus with no predictions, the same with a fair model's, its sheet, and every row's vote."""
    generator = np.random.default_rng(0)
    corpus = tweets(generator, 800)
    rows, y = as_rows(corpus, *COLUMNS), corpus["y"]
    p = 1 / (1 + np.exp(1.5 - 3 * y - generator.normal(size=800)))
    return rows, as_labelled(rows, p, y < 0), filled_sheet(rows, y, 150)[0], y


def name_in_statsmodels(item):
    values = iter((item["value"] or "").split("*"))
    factors = {"yes": "y", "intercept": "Intercept"}
    names = [factors.get(name, name) for name in item["term"].split("*")]
    return [f"{name}[T.{next(values)}]" if name in ("side", "region") else name for name in names], ":".join(names)


@pytest.mark.parametrize("cluster", [None, "outlet"])
@pytest.mark.parametrize(
    "options, formula",
    [
        ({"on": "side*age"}, "y ~ side * age"),
        ({"on": ["side*region", "likes*age"]}, "y ~ side * region + likes * age"),
        ({"on": ["side", "region"], "controls": ["outlet=0", "age"]}, "y ~ side + region + C(outlet) + age"),
        ({"outcome": "likes"}, "likes ~ y"),
        ({"on": "side", "outcome": "likes", "controls": "region", "weights": "reach"}, "likes ~ y + side + region"),
        ({"on": ["side", "age"], "weights": "reach"}, "y ~ side + age"),
    ],
    ids=str,
)
def test_with_every_row_checked_each_figure_is_statsmodels(census, options, formula, cluster):
    model = smf.wls(formula, census, weights=census.reach if "weights" in options else 1)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": census.outlet}} if cluster else {"cov_type": "HC1"}
    expected = model.fit(use_t=True, **errors)
    found = stance.regress(census, "yes", cluster=cluster, **options)
    joint = expected.wald_test_terms(scalar=True).table.pvalue if "outlet" not in formula or not cluster else None
    assert len(found) == len(expected.params) or "controls" in options
    for item in found:
        factors, term = name_in_statsmodels(item)
        assert item["estimate"] == pytest.approx(expected.params[":".join(factors)], rel=1e-7)
        assert item["standard_error"] == pytest.approx(expected.bse[":".join(factors)], rel=1e-7)
        if joint is not None:
            assert item["term_p_value"] == pytest.approx(joint[term], rel=1e-6)


def test_with_few_clusters_a_terms_test_is_as_careful_as_its_coefficients(census):
    _, side, *regions = stance.regress(census.assign(desk=census.outlet % 8), "yes", ["side", "region"], cluster="desk")
    assert side["term_p_value"] == side["p_value"]
    assert regions[0]["term_p_value"] == min(1, 3 * min(item["p_value"] for item in regions))


@pytest.mark.parametrize("weights", [None, "reach"])
def test_a_difference_is_that_of_the_shares_and_has_the_regressions_interval(census, weights):
    _, left, _, right = stance.shares(census, "side", against="left", weights=weights)
    slope = stance.regress(census, "yes", "side", weights=weights)[1]
    expected = smf.wls("y ~ side", census, weights=census.reach if weights else 1).fit().params
    assert [left["share"], right["difference"]] == pytest.approx(list(expected), rel=1e-9)
    assert [*right["difference_interval"], right["p_value"]] == pytest.approx([*slope["interval"], slope["p_value"]])
    assert left["difference"] is left["difference_interval"] is left["p_value"] is None


def test_each_questions_interval_holds_and_few_true_nulls_are_rejected():
    """The benchmark has 3,000 rows, and 200 trials for each model. Here the models and the questions are pooled."""
    models = enumerate(["good", "useless", "biased"])
    found = pd.DataFrame([ask(model, trials=10, size=600, checked=200, seed=seed) for seed, model in models]).mean()
    questions = [name for name in found.index if "," not in name and "null" not in name]
    assert len(questions) == 6 and found[questions].mean() >= 0.92 and not found.filter(like="no interval").any()
    assert found.filter(like="null").mean() <= 0.08
    assert found["outcome, estimate over truth"] == pytest.approx(1, abs=0.1)
    assert found["outcome, the model's over truth"] < 0.6


def test_two_predictors_are_worth_more_than_either_and_a_random_one_costs_little():
    found = worths(trials=4, size=1000)
    assert found["both"] > 1.1 * max(found["the model"], found["its probabilities"])
    assert found["its probabilities"] > found["the LLM's labels"] > 330
    assert found["both, and random numbers"] > 0.97 * found["both"]
    assert found["the model, and random labels"] > 0.97 * found["the model"]


@pytest.mark.parametrize("predicted", [None, "p_yes", "predicted"])
def test_a_models_own_predictions_never_get_a_negative_weight(sampled, predicted):
    """These lean against the checked rows' votes, and no others', as leave-one-out predictions do a little."""
    rows, _, sheet, y = sampled
    is_checked = np.isin([row["text"] for row in rows], [row["text"] for row in sheet])
    leaning = as_labelled(rows, 0.4 - 0.01 * y * is_checked, y < 0)
    for estimate, key in [
        (stance.shares, "share"),
        (lambda *a, **k: stance.regress(*a, "yes", "age", **k), "estimate"),
    ]:
        found, alone = estimate(leaning, checked=sheet, predicted=predicted), estimate(rows, checked=sheet)
        assert [(item[key], item["interval"]) for item in found] == [(item[key], item["interval"]) for item in alone]


def test_beside_other_columns_a_guess_that_leans_against_the_votes_is_left_out():
    generator = np.random.default_rng(0)
    y, folds = 1.0 * (generator.random((200, 1)) < 0.4), np.arange(200) % 20
    sample, fair = Design(np.arange(200), 0 * folds, np.ones(200)).sample(y), y + generator.normal(size=(200, 1))
    both, alone = (held_out(x, y, sample, folds, are_guesses=True) for x in (np.hstack([-y, fair]), fair))
    assert both == pytest.approx(alone)


def test_many_random_columns_are_not_fitted_to_the_checked_rows(sampled):
    rows, _, sheet, _ = sampled
    noise = pd.DataFrame(np.random.default_rng(1).random((800, 40))).add_prefix("n")
    assert stance.shares(pd.DataFrame(rows).join(noise), checked=sheet, predicted=list(noise))[1]["worth"] <= 155


def test_a_corpus_and_a_sheet_alone_give_a_finding_on_the_sheets_query(sampled, run):
    rows, _, _, y = sampled
    pd.DataFrame(rows).drop(columns="query").assign(coin=["yes", "no"] * 400).to_csv("corpus.csv", index=False)
    sheet, checked = filled_sheet("corpus.csv", y, 150, query="Toll?", labels=["no", "maybe", "yes"])
    pd.DataFrame(sheet).to_csv("sheet.csv", index=False)
    result = run("shares", "corpus.csv", "--checked", "sheet.csv", "--json")
    found = json.loads(result.out)
    assert [(item["query"], item["label"], item["model_share"], item["worth"]) for item in found] == [
        ("Toll?", label, None, 150) for label in ("maybe", "no", "yes")
    ]
    assert found[2]["share"] == pytest.approx(y[checked].mean()) and "warning" not in result.err
    assert "model" not in run("regress", "corpus.csv", "--checked", "sheet.csv", "--label", "yes", "--on", "age").out
    repeated = run(
        "shares", "corpus.csv", "--checked", "sheet.csv", "--predicted", "likes", "--predicted", "coin", "--json"
    )
    assert json.loads(repeated.out) == stance.shares("corpus.csv", checked="sheet.csv", predicted=["likes", "coin"])


@pytest.mark.parametrize("by, done", [(None, 40), ("region", 160), (None, 25)])
def test_the_advised_draw_adds_the_rows_that_it_says(sampled, run, by, done):
    _, labelled, _, y = sampled
    pd.DataFrame(labelled).to_csv("my corpus.csv", index=False)
    sheet = filled_sheet(labelled, y, 40, by=by)[0]
    pd.DataFrame([row | {"vote1": row["vote1"] * (n < done)} for n, row in enumerate(sheet)]).to_csv("s.csv")
    *words, command = run("shares", "my corpus.csv", "--checked", "s.csv").out.splitlines()
    more = int(re.search(r"About (\d+) more checked rows", " ".join(words))[1])
    run(*shlex.split(command)[3:])
    assert 0 <= len(read_csv("check.csv")) + len(sheet) - done - more < (4 if by else 1)
    assert "One vote on more rows beats three on fewer" in " ".join(words)


def test_outlets_as_a_term_are_sent_to_the_controls_which_need_no_checked_rows(sampled, warned):
    _, labelled, sheet, _ = sampled
    [item] = stance.regress(labelled, "yes", "age", controls="outlet=0", checked=sheet)
    assert item["term"] == "age" and item["interval"] and not warned()
    stance.regress(labelled, "yes", ["age", "outlet=0"], checked=sheet)
    assert "can go to --controls" in warned()
    [item] = stance.regress(labelled, "yes", "age", controls="outlet=0", checked=sheet, logistic=True)
    assert item["estimate"] is None and "Under --logistic" in warned()


def test_a_term_that_the_controls_decide_has_no_estimate_but_its_product_has(census, warned):
    rows = census.assign(owner=np.where(census.outlet % 2, "a", "b"))
    owner, _, product = stance.regress(rows, "yes", "owner*age", controls="outlet=0")
    expected = smf.ols("y ~ age + age:owner + C(outlet)", rows).fit().params["age:owner[T.b]"]
    assert owner["estimate"] is None and "--controls decide 'owner'" in warned()
    assert (product["term"], product["value"], product["estimate"]) == ("owner*age", "b", pytest.approx(expected))
    with pytest.raises(InputError, match="give that column to --cluster"):
        stance.regress(rows, "yes", "owner", controls="outlet=0")


def test_gaps_widen_each_new_figure(sampled):
    _, labelled, sheet, _ = sampled

    def intervals(rows):
        return [
            stance.shares(labelled, "side", against=0, checked=rows)[3]["difference_interval"],
            stance.shares(labelled, weights="reach", checked=rows)[1]["interval"],
            stance.regress(labelled, "yes", outcome="likes", checked=rows)[1]["interval"],
        ]

    with pytest.warns(stance.InputWarning, match="15 rows above the last vote"):
        wide = intervals([row | {"vote1": ""} if n % 10 == 0 else row for n, row in enumerate(sheet)])
    for (low, high), narrow in zip(wide, intervals(sheet), strict=True):
        assert low < narrow[0] < narrow[1] < high


@pytest.mark.parametrize(
    "function, options, words",
    [
        (stance.shares, {"by": ["side", "region"], "against": "left"}, "a value for each column"),
        (stance.shares, {"by": "side", "against": "centre"}, "no group has that. They are 'left', 'right'"),
        (stance.shares, {"weights": "age"}, "None may be below 0"),
        (stance.shares, {"weights": "side"}, "takes a column of numbers"),
        (stance.regress, {"label": "yes", "outcome": "side"}, "takes a column of numbers"),
        (stance.regress, {"label": "yes", "outcome": "likes", "logistic": True}, "Leave --logistic out"),
        (stance.regress, {"label": "yes", "outcome": "likes", "on": "likes"}, "both the outcome and a term"),
        (stance.regress, {"label": "yes", "outcome": "likes", "on": "y"}, "the terms decide the label"),
        (stance.regress, {"label": "yes", "on": "side*sied"}, "no column 'sied'"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(census, function, options, words):
    with pytest.raises(InputError, match=words):
        function(census, **options)


def test_with_no_model_a_vote_that_the_sheet_does_not_offer_is_named(sampled, warned):
    rows, _, _, y = sampled
    sheet = filled_sheet(rows, y, 50, labels=["no", "yes"])[0]
    sheet[0]["vote1"] = "yse"
    assert len(stance.shares(rows, checked=sheet, map_labels="yse=yes")) == 2 and not warned()
    assert len(stance.shares(rows, checked=sheet)) == 3 and "does not offer 'yse'" in warned()


def test_predictions_that_go_unused_are_named_and_a_sheet_with_no_rows_is_refused(sampled, warned):
    _, labelled, sheet, _ = sampled
    rows = pd.DataFrame(labelled).drop(columns=["p_no", "p_yes"])
    assert stance.shares(rows, checked=sheet, predicted="predicted")[1]["worth"] > 200 and not warned()
    assert stance.shares(rows, checked=sheet)[1]["worth"] == 150 and "--predicted predicted" in warned()
    with pytest.raises(InputError, match="holds no rows"):
        stance.shares(rows, checked=pd.DataFrame(sheet)[:0])


def test_a_slope_on_huge_numbers_keeps_its_digits_and_has_a_chart(census):
    huge = stance.regress(census.assign(age=1e17 + 1e15 * census.age), "yes", "age", figure="f.svg")[1]
    assert huge["estimate"] * 1e15 == pytest.approx(stance.regress(census, "yes", "age")[1]["estimate"])


def test_the_pages_are_ready_for_a_paper(sampled):
    _, labelled, sheet, _ = sampled
    sheet = [row | {"vote2": row["vote1"] if n % 5 else "no"} if n < 50 else row for n, row in enumerate(sheet)]
    files = {"report": "r.html", "figure": "f.svg", "table": "t.tex"}
    stance.regress(labelled, "yes", "side=0*age", cluster="outlet", checked=sheet, **files)
    stance.shares(labelled, "side", against=0, checked=sheet, figure="s.svg")
    page, table = Path("r.html").read_text(encoding="utf-8"), Path("t.tex").read_text(encoding="utf-8")
    for words in ["sample of 150 of the 800 rows", "50 rows that have several votes, Krippendorff", "cross-fitted"]:
        assert words in page
    assert "of these coders&#x27; reading" in page and "Egami, N." in page
    assert re.search(r"Rows \(N\) & 800.*\nChecked rows & 150.*\nClusters & 100", table) and "Worth" not in table
    assert re.search(r"\\caption\{We regressed the share of votes for .* by least squares\. ", table)
    for file, title in [("f.svg", "side*age, against 0"), ("s.svg", "Difference in the share of yes")]:
        assert title in ElementTree.parse(file).getroot().get("aria-label")
