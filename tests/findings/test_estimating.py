import json

import numpy as np
import pandas as pd
import pytest

import stance
from stance.tables.writing import write_rows
from tests.helpers import CUES, assert_holds, tiny_rows


@pytest.fixture
def truth():
    """A large outlet that is mostly against and a small one that is mostly pro, with a model that leans to pro."""
    generator, outlet = np.random.default_rng(0), np.array(["=Herald"] * 500 + ["Post"] * 100)
    is_pro = generator.random(600) < np.where(outlet == "Post", 0.9, 0.2)
    p = 1 / (1 + np.exp(-(3 * is_pro - 0.7 + generator.normal(size=600))))
    return pd.DataFrame({
        "outlet": outlet, "p_value": 0.5, "text": [f"-Text {n};\n=more" for n in range(600)], "query": "Toll?",
        "predicted": np.where(p > 0.5, "pro", "against"), "confidence": np.maximum(p, 1 - p), "p_against": 1 - p,
        "p_pro": p, "reason": "", "seen": "", "vote1": np.where(is_pro, "pro", "against"),
    })  # fmt: skip


@pytest.fixture
def labelled(truth, tmp_path):
    write_rows(tmp_path / "labelled.csv", list(truth)[:-1], truth.to_dict("records"))
    return tmp_path / "labelled.csv"


@pytest.fixture
def sampled(truth):
    return truth.assign(vote1=truth.vote1.where(truth.index % 4 == 0, ""))


def fill_in(path, truth):
    rows = pd.read_csv(path, dtype=str)
    rows["vote1"] = [truth.vote1[int(text.split()[1].rstrip(";"))].title() for text in rows.text]
    rows.sort_values("text").to_csv(path, index=False, sep=";")
    return rows


def test_from_drawing_rows_to_shares_that_hold_the_truth(labelled, truth, run, refused, tmp_path):
    before = run("shares", labelled, "--by", "outlet", "--json")
    assert {(item["share"], item["interval"], item["checked"]) for item in json.loads(before.out)} == {(None, None, 0)}
    assert f"stance draw {labelled} --size 100 --by outlet --out check.csv" in before.err

    draw = ["draw", labelled, "--by", "outlet", "--size", 60, "--out", tmp_path / "check.csv"]
    run(*draw)
    rows = fill_in(tmp_path / "check.csv", truth)
    assert len(rows) == 120 and not {"outlet", "predicted"} & set(rows) and rows.text.str.startswith("'-").all()
    assert "may hold votes" in refused(*draw) and "as --checked" in refused("shares", tmp_path / "check.csv")

    result = run("shares", labelled, "--by", "outlet", "--checked", tmp_path / "check.csv", "--json")
    found = json.loads(result.out)
    assert "warning" not in result.err and found == stance.shares(labelled, "outlet", checked=tmp_path / "check.csv")
    assert [(item["query"], item["group"], item["label"], item["documents"], item["checked"]) for item in found] == [
        ("Toll?", {"outlet": outlet}, label, size, 60)
        for outlet, size in [("=Herald", 500), ("Post", 100)]
        for label in ("against", "pro")
    ]
    for item in found:
        own = truth[truth.outlet == item["group"]["outlet"]]
        assert item["interval"][0] < (own.vote1 == item["label"]).mean() < item["interval"][1]
        assert item["model_share"] == pytest.approx((own.predicted == item["label"]).mean())
    assert found[1]["model_share"] > found[1]["interval"][1]

    # The small outlet is over-sampled, so both together must weigh each by its size.
    _, together = stance.shares(labelled, checked=tmp_path / "check.csv")
    assert together["share"] == pytest.approx((5 * found[1]["share"] + found[3]["share"]) / 6)
    assert together["interval"][0] < (truth.vote1 == "pro").mean() < together["interval"][1]


def test_drawing_more_adds_only_new_rows_and_outlives_sorting(labelled, truth, tmp_path):
    first, second = tmp_path / "1.csv", tmp_path / "2.csv"
    stance.draw(labelled, 30, out=first)
    fill_in(first, truth)
    stance.draw(labelled, 50, out=second, checked=first)
    assert len(fill_in(second, truth)) == 20
    found = stance.shares(labelled, checked=[first, second])
    assert found[0]["checked"] == 50
    assert_holds(stance.shares(pd.read_csv(labelled)[::-1], checked=[first, second]), found, within=1e-9)
    with pytest.raises(stance.InputError, match="were drawn from"):
        stance.shares(truth.assign(text="Other."), checked=first)


@pytest.mark.parametrize("number_format", [None, "%.4E", "per cent"])
def test_a_file_that_went_through_excel_gives_the_same(sampled, tmp_path, number_format):
    expected, saved = stance.shares(sampled, by=["outlet"], random_sample=True), sampled.reindex(np.arange(0, 600, 0.5))
    if number_format == "per cent":
        saved, number_format = saved.map(lambda x: f"{x:.2%}" if isinstance(x, float) and x == x else x), None
    path = tmp_path / "excel.csv"
    saved.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig", float_format=number_format)
    assert [item["checked"] for item in expected] == [125, 125, 25, 25]
    assert_holds(stance.shares(path, by=["outlet"], random_sample=True), expected, within=1e-4)


@pytest.mark.parametrize(
    "change, by, words",
    [
        ({"p_pro": "123.456.789"}, (), "thousands mark"),
        ({"predicted": "01-Feb"}, (), "spreadsheet may have changed"),
        ({"vote1": "por"}, (), "--map-labels"),
        ({}, "paper", "no column 'paper'"),
        ({"reason": "no-text"}, (), "no row with a prediction"),
    ],
)
def test_what_cannot_be_right_is_refused_with_its_cause(sampled, change, by, words):
    with pytest.raises(stance.InputError, match=words):
        stance.shares(sampled.assign(**change), by)


def test_a_share_is_of_votes_and_each_row_weighs_the_same(truth):
    rows = truth[:2].drop(columns="vote1").assign(votes=[["pro", "pro", "against", "pro"], ["against"]])
    assert [(item["share"], item["interval"]) for item in stance.shares(rows)] == [(s, [s, s]) for s in (0.625, 0.375)]


def test_rows_that_were_picked_by_the_models_label_give_no_estimate(truth, warned, tmp_path):
    picked = truth.assign(vote1=truth.vote1.where(truth.p_pro > 0.9, ""))
    assert stance.shares(picked, random_sample=True, report=tmp_path / "r.html")[0]["share"] is None
    assert "do not look like a random sample" in warned()
    assert "do not look like a random sample" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_it_takes_the_latest_labelling_and_leaves_out_rows_with_a_reason(checkpoint, warned):
    rows = [row | {"predicted": "old", "p_old": 1, "p_older": 0} for row in [*tiny_rows(30), {"query": "plan 0?"}]]
    found = stance.shares(stance.label(checkpoint, rows), ignore_columns="query")
    votes = [vote for row in tiny_rows(30) for vote in row["votes"]]
    assert {item["label"]: item["share"] for item in found} == pytest.approx({v: votes.count(v) / 90 for v in CUES})
    assert "1 rows have no prediction" in warned()
