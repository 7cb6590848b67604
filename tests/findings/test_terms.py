"""Numbers and dates as people save them. The files in tests/terms are invented, model-written and model-labelled."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import stance
from stance.cli import main
from stance.console import InputError
from tests.helpers import ROOT, read_jsonl

TERMS = ROOT / "tests/terms"


@pytest.mark.parametrize("case", read_jsonl(TERMS / "expected.jsonl"), ids=lambda case: case["command"])
def test_each_case_gives_what_is_expected(case, capsys):
    command, file, *flags = shlex.split(case["command"])
    status, (out, err) = main([command, str(TERMS / file), *flags, "--json"]), capsys.readouterr()
    if status:
        assert status == 2 and case["refusal"] in err
    elif "groups" in case:
        assert {next(iter(item["group"].values())): item["documents"] for item in json.loads(out)} == case["groups"]
    else:
        item = json.loads(out)[1]
        assert (item["estimate"], item["documents"]) == (pytest.approx(case["slope"], rel=1e-5), case["documents"])


def corpus(cells):
    """Each cell in three rows."""
    labelled = {"query": "q", "predicted": "yes", "p_no": 0.5, "p_yes": 0.5, "seen": ""}
    return [
        {"text": f"Text {n}.", "x": cell, "vote1": "yes" if n in (0, 1, 3) else "no"} | labelled
        for n, cell in enumerate(cells * 3)
    ]


@pytest.mark.parametrize(
    "cells, decimal, numbers",
    [
        (["20.000", "1.500", "7"], ",", [20_000, 1500, 7]),
        (["20.000", "1.500", "7"], ".", [20, 1.5, 7]),
        (["20.789", "0.125", "7"], None, [20.789, 0.125, 7]),
        (["20.789", "1.234.567", "7"], None, [20_789, 1_234_567, 7]),
        (["1,234", "12,345.5", "-7"], None, [1234, 12_345.5, -7]),
        (["1\u00a0234,5", "−2", "1,5e3"], None, [1234.5, -2, 1500]),
        (["0.5", "1.25", "3"], ",", [0.5, 1.25, 3]),
        (["$5", "-$1,200.50", "$40"], None, [5, -1200.5, 40]),
        (["4,5 %", "12 %", "40 %"], None, [4.5, 12, 40]),
        (["1.5E+12", "2.5E+12", "7"], None, [1.5e12, 2.5e12, 7]),
    ],
)
def test_a_column_of_numbers_has_one_reading(cells, decimal, numbers):
    found, expected = stance.regress(corpus(cells), "yes", "x", decimal=decimal), corpus(numbers)
    slope = np.polyfit([row["x"] for row in expected], [row["vote1"] == "yes" for row in expected], 1)[0]
    assert found[1]["estimate"] == pytest.approx(slope, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "cells, decimal, words",
    [
        (["1,234", "20", "7"], None, "--decimal"),
        (["20.789", "1.5", "7"], ",", "other mark"),
        (["1,5", "2.5", "7"], None, "one decimal mark"),
        (["1.4K", "2M", "3.5K"], None, "units"),
        (["5 km", "7 km", "9 km"], None, "units"),
        (["5 comments", "1.5K views", "9 comments"], None, "units"),
        (["1.2K+", "5", "7"], None, "units"),
        (["$5", "($3)", "$7"], None, "units"),
        (["1", "2", "?"], None, r"--skip 'x=\[\?\]'"),
        (["42%", "0.5", "7%"], None, "units"),
        (["$5", "€7", "$9"], None, "units"),
        (["1", "2", "3", *["unknown"] * 9], None, "--skip x=unknown"),
    ],
)
def test_numbers_that_have_no_one_reading_are_refused(cells, decimal, words):
    with pytest.raises(InputError, match=words) as refusal:
        stance.regress(corpus(cells), "yes", "x", decimal=decimal)
    assert ("--skip" in str(refusal.value)) == ("--skip" in words)
    assert len(stance.regress(corpus(cells), "yes", f"x={cells[0]}")) == len(set(cells))


@pytest.mark.parametrize("cells", [["1990s", "2000s"], ["1st", "2nd"], ["Q1", "Q2"], ["18-24", "65+"], ["a", "b", "7"]])
def test_names_with_digits_are_categories(cells):
    assert all(item["value"] for item in stance.regress(corpus(cells), "yes", "x")[1:])


def months(cells, **options):
    return sorted({item["group"]["x:month"] for item in stance.shares(corpus(cells), "x:month", **options)})


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-04-30T23:30:00-08:00", "20230501"],
        ["2023-04", "2023-05-01 0:30 CEST"],
        ["13/04/2023", "1/5/2023 10:00"],
        ["4/13/2023 9:30 AM", "5/1/2023"],
        ["02.04.2023", "1.5.2023, 10:00"],
        ["2023/04/13", "2023/5/1"],
        ["13 Apr 2023", "1-May-2023"],
        ["13apr2023", "01may2023 10:00:00"],
        ["Sun, 30 Apr 2023 23:30:00 -0800", "Mon May 01 00:19:24 +0200 2023"],
        ["April 13, 2023", "May 1, 2023"],
        [45046, "45047,5"],
        [23130, 23131],
        [1682899199.5, 1682899200000],
    ],
    ids=str,
)
def test_dates_need_no_flag_and_keep_their_local_day(cells):
    assert months([*cells, "NA"]) == ["", "2023-04", "2023-05"]


def test_dates_that_have_two_readings_are_refused_until_the_flag_says_which():
    with pytest.raises(InputError, match="--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        months(["03/04/2023"])
    assert months(["03/04/2023 10:00"], date_format="%m/%d/%Y") == ["2023-03"]
    assert months([23130], date_format="spreadsheet") == ["1963-04"]
    assert months([1682899200], date_format="%s") == ["2023-05"]
    for cells, words in [
        (["13/04/2023", "4/13/2023"], "Spell them alike"),
        (["31/02/2023"], "is no date"),
        ([202001130930], "is no date"),
        ([2100011309], "is no date"),
    ]:
        with pytest.raises(InputError, match=words):
            months(cells)
    with pytest.raises(InputError, match="has no month"):
        stance.regress(corpus(["02.01.2021", "03.04.2022"]), "yes", "x:trend", date_format="%d.%M.%Y")


def test_stata_has_its_own_days_and_one_label_for_several_codes():
    rows = pd.DataFrame(corpus([23130, 23131])).assign(side=[1, 2, 3, 3, 3, 3])
    rows.to_stata("corpus.dta", write_index=False, value_labels={"side": {1: "left", 2: "left", 3: "right"}})
    found = stance.shares("corpus.dta", ["side", "x:month"])[::2]
    assert [(*item["group"].values(), item["documents"]) for item in found] == [
        ("left", "2023-04", 1), ("left", "2023-05", 1), ("right", "2023-04", 2), ("right", "2023-05", 2),
    ]  # fmt: skip


def test_na_is_no_cluster_and_no_group_of_its_own(warned):
    rows = [row | {"age": n} for n, row in enumerate(corpus(["a", "b", "c", "NA", "null", ""]))]
    assert stance.regress(rows, "yes", "age", cluster="x")[0]["documents"] == 9 and "9 rows are left out" in warned()
    assert [item["documents"] for item in stance.shares(rows, "x") if not item["group"]["x"]] == [9, 9]


@pytest.mark.parametrize(
    "cells", [["1.23457E+18", "1,23456E+18"], ["1.23457e+18", "1.23456e+18"], [1.23457e18, 1.23456e18]]
)
def test_rounded_ids_are_refused_wherever_they_tell_things_apart(cells):
    rows = pd.DataFrame(corpus(cells))
    for call in [
        lambda: stance.shares(rows, "x"),
        lambda: stance.draw(rows, 2, by="x"),
        lambda: stance.audit(rows, id_column="x"),
        lambda: stance.audit(rows, annotator_column="x"),
    ]:
        with pytest.raises(InputError, match="has rounded"):
            call()
