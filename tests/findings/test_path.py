"""From a corpus to a finding: sheets as people treat them, and files as they change."""

import json
import re
import shlex
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import stance
from stance.console import InputError
from stance.recipes.settings import Settings
from stance.tables import CELL_CHARACTERS, text_mark
from stance.tables.corpus import load_corpus
from stance.tables.writing import write_rows
from tests.helpers import CUES, assert_holds, read_csv, tiny_flags, tiny_rows, write_jsonl

WARNS = partial(pytest.warns, stance.InputWarning)


@pytest.fixture
def corpus():
    """The label is commoner on the right and in 2024. Every third text is a wire story that runs in three outlets."""
    generator, n = np.random.default_rng(0), np.arange(900)
    story = np.where(n % 9 < 3, n // 9 * 9, n)
    year, outlet = 2022 + story // 300, np.array(["Herald", "Post", "Times"])[n % 3]
    is_pro = (generator.random(900) < 0.1 + 0.4 * (year == 2024) + 0.3 * (story % 3 == 2))[story]
    return pd.DataFrame({
        "id": n, "outlet": outlet, "year": year,
        "date": [f"{y}-{1 + k % 12:02}-15" for y, k in zip(year, n, strict=True)],
        "text": [f"={'good' if pro else 'bad'} café {number}" for number, pro in zip(story, is_pro, strict=True)],
    })  # fmt: skip


def labelled(corpus, query="Toll?"):
    noise = np.random.default_rng(1).normal(size=2000)[corpus.id]
    p = 1 / (1 + np.exp(1 - 3 * corpus.text.str.contains("good") - noise))
    return corpus.assign(
        query=query,
        predicted=np.where(p > 0.5, "pro", "against"),
        confidence=0.5,
        p_against=1 - p,
        p_pro=p,
        reason="",
        seen="",
    )


def filled(sheet):
    return [row | {"vote1": "pro" if "good" in row["text"] else "against"} for row in sheet]


def drawn(corpus, size=60, **options):
    return filled(stance.draw(corpus, size, query="Toll?", **options))


def pro_shares(*arguments, **options):
    return [item for item in stance.shares(*arguments, **options) if item["label"] == "pro"]


def test_the_five_commands(model, run, tmp_path):
    rows = [
        {"side": "lr"[n % 2], "date": f"{2020 + n % 3}-05-01", "text": f"-{r['text']} {n}"}
        for n, r in enumerate(tiny_rows(150))
    ]
    write_jsonl(Path("corpus.jsonl"), rows)
    run("draw", "corpus.jsonl", "--size", 90, "--query", "plan 1?", "--labels", *CUES, "--out", "sheet.csv")
    sheet = [row | {"vote1": next(k for k in CUES if CUES[k] in row["text"])} for row in read_csv("sheet.csv")]
    pd.DataFrame(sheet).to_csv("sheet.csv", index=False)
    assert {d.text for d in load_corpus(Settings(data="sheet.csv")).documents} < {row["text"] for row in rows}

    found = {}
    for out, recipe in {"crossed": "quick", "plain": "paper"}.items():
        run("train", *tiny_flags(model, "sheet.csv"), "--recipe", recipe, "--out", out)
        run("label", out, "corpus.jsonl", "--query", "plan 1?", "--out", f"{out}.csv")
        found[out] = run("shares", f"{out}.csv", "--checked", "sheet.csv", "--by", "side", "--json")
    assert "warning" not in found["crossed"].err and "trained or validated on" in found["plain"].err
    assert all(item["worth"] == item["checked"] for item in json.loads(found["plain"].out))
    splits = json.loads(Path("plain/run.json").read_text())["splits"]
    assert sum(row["seen"] == "yes" for row in read_csv("plain.csv")) == len(splits["train"] + splits["val"])
    assert json.loads(run("eval", "crossed", "--json").out)["documents"] == 90

    files = ["--report", "r.html", "--figure", "f.svg", "--table", "t.tex"]
    shown = run(
        "regress", "crossed.csv", "--checked", "sheet.csv", "--label", "Pro", "--on", "side", "date:year", *files
    ).out
    assert "date:year = 2022" in shown and "halve" in shown and "Egami" in Path("r.html").read_text(encoding="utf-8")
    assert ElementTree.parse("f.svg").getroot().tag.endswith("}svg") and "side = r &" in Path("t.tex").read_text()


@pytest.mark.parametrize("options, later", [({"skip": "year=2024"}, None), ({}, 2024)], ids=["skipped", "grown"])
def test_rows_that_could_not_be_drawn_get_no_estimate_until_they_are(corpus, options, later):
    sheet = drawn(corpus[corpus.year != later], **options)
    with WARNS(match="could not have been checked.*stance draw FILE --size 100"):
        assert pro_shares(labelled(corpus), checked=sheet)[0]["share"] is None
    with WARNS(match="stance draw FILE --size 100"):
        assert stance.regress(labelled(corpus), "pro", "outlet", checked=sheet)[0]["estimate"] is None
    if options:
        assert [item["share"] is None for item in pro_shares(labelled(corpus), "year", checked=sheet)] == [
            False,
            False,
            True,
        ]
    [item] = pro_shares(labelled(corpus), checked=[sheet, drawn(corpus, 100, checked=sheet)])
    assert (
        item["checked"] >= 100 and item["interval"][0] < corpus.text.str.contains("good").mean() < item["interval"][1]
    )


def test_sorting_either_file_moves_no_vote_between_the_copies_of_a_wire_story(corpus, warned):
    sheet = drawn(corpus, by="outlet")
    expected = stance.shares(labelled(corpus), "outlet", checked=sheet)
    shuffled = labelled(corpus).sample(frac=1, random_state=0)
    shuffled.insert(0, "added", range(900))
    assert_holds(stance.shares(shuffled, "outlet", checked=pd.DataFrame(sheet).sort_values("text")), expected, 1e-9)
    assert {item["checked"] for item in expected} == {60} and not warned()


def test_sheets_of_one_seed_go_together_however_they_were_grouped(corpus):
    first = drawn(corpus, 30, by="outlet", seed=3)
    second = drawn(corpus, 20, by="date:quarter", checked=first)
    found = pro_shares(labelled(corpus), "date:quarter", checked=[first, second])
    assert [item["group"]["date:quarter"] for item in found][3:5] == ["2022-Q4", "2023-Q1"]
    assert all(item["interval"] for item in found) and sum(i["checked"] for i in found) == len(first + second)
    with pytest.raises(InputError, match="no row is left"):
        drawn(corpus, 30, by="outlet", checked=first)
    with pytest.raises(InputError, match="seeds"):
        stance.shares(labelled(corpus), checked=[first, drawn(corpus)])


def test_what_people_do_to_a_sheet_is_noticed(corpus):
    sheet, rows = pd.DataFrame(drawn(corpus)), labelled(corpus)
    with WARNS(match="10 rows above the last vote have none"):
        stance.shares(rows, checked=sheet[10:])
    with_ben = sheet.assign(Ben="Pro", notes="hard one")
    with pytest.raises(InputError, match="labels under 'Ben',.*--vote-columns vote1 vote2 vote3 Ben"):
        stance.shares(rows, checked=with_ben)
    found = pro_shares(rows, checked=with_ben, vote_columns=["vote1", "vote2", "vote3", "Ben"])
    assert found == pro_shares(rows, checked=sheet.assign(vote2="pro"))
    with pytest.raises(InputError, match="'vote1' is sorted"):
        stance.shares(rows, checked=sheet.assign(vote1=sorted(sheet.vote1)))
    for column in ("text", "row"):
        with pytest.raises(InputError, match="sorted alone"):
            stance.shares(rows, checked=sheet.assign(**{column: sorted(sheet[column])}))


def test_a_sheet_in_cp1252_goes_with_our_own_utf8_file(corpus):
    corpus = corpus.assign(text=corpus.text + " 😀")
    write_rows(Path("labelled.csv"), list(labelled(corpus)), labelled(corpus).to_dict("records"))
    pd.DataFrame(drawn(corpus)).to_csv("sheet.csv", index=False, encoding="cp1252", errors="replace")
    assert pro_shares("labelled.csv", checked="sheet.csv", encoding="cp1252")[0]["checked"] == 60
    assert text_mark(corpus.text[0]) == text_mark("'" + corpus.text[0].replace("😀", "??"))
    assert text_mark("word " * 9000) == text_mark(("word " * 9000)[:CELL_CHARACTERS])


def test_pooled_queries_still_show_in_the_sheet(corpus):
    rows = labelled(corpus, query=np.where(corpus.id % 2, "Toll?", "Bus?"))
    stance.draw(rows, 40, ignore_columns="query", out="sheet.csv")
    sheet = filled(read_csv("sheet.csv"))
    assert len(sheet) == 40 and {row["query"] for row in sheet} == {"Toll?", "Bus?"}
    assert [item["checked"] for item in pro_shares(rows, ignore_columns="query", checked=sheet)] == [40]


@pytest.mark.parametrize(
    "change, options, checked, words",
    [
        (lambda row: row, {"query": "plan 1?"}, [8], "another query"),
        (
            lambda row: {"text": row["text"], "votes": row["votes"]},
            {"query": ["plan 1?", "plan 2?"]},
            [0, 0],
            "another query",
        ),
        (lambda row: {"text": row["text"], "votes": row["votes"]}, {"query": "plan 1?"}, [40], ""),
        (lambda row: {"text": row["text"], "query": "plan 1?", "label": "pro"}, {}, [0], "--vote-columns label"),
        (
            lambda row: {"text": row["text"], "votes": row["votes"], "topic": row["id"], "ask": "plan 1?"},
            {"query_column": "ask"},
            [40],
            "",
        ),
    ],
    ids=["other queries", "several queries", "one query", "a model's labels", "topic"],
)
def test_votes_in_the_labelled_file_count_only_for_their_own_query(checkpoint, warned, change, options, checked, words):
    found = pro_shares(stance.label(checkpoint, list(map(change, tiny_rows())), **options), random_sample=True)
    assert [item["checked"] for item in found] == checked and words in warned()


def test_terms(corpus, warned):
    rows = labelled(corpus).assign(vote1=np.where(corpus.text.str.contains("good"), "pro", "against"))
    rows = rows.assign(
        day=pd.to_datetime(rows.date).dt.strftime("%d/%m/%Y"), meta=[{"n": n % 5 or None} for n in rows.id]
    )
    found = stance.regress(rows, "pro", ["outlet=Post", "year=2023", "meta.n"])
    assert [(item["term"], item["value"]) for item in found] == [
        ("intercept", None), ("outlet", "Herald"), ("outlet", "Times"),
        ("year", "2022"), ("year", "2024"), ("meta.n", None),
    ]  # fmt: skip
    assert found[0]["documents"] == 720 and "180 rows are left out" in warned()
    days = (pd.to_datetime(rows.date) - pd.Timestamp(rows.date.min())).dt.days
    trend = stance.regress(rows, "pro", "day:trend", date_format="%d/%m/%Y")
    assert [item["estimate"] for item in trend] == pytest.approx(
        np.polyfit(days / 365.25, rows.vote1 == "pro", 1)[::-1]
    )
    stance.shares(rows.assign(outlet=rows.outlet.where(rows.id > 5, "herald")), "outlet")
    assert "differ only in case" in warned()


@pytest.mark.parametrize(
    "change, on, words",
    [
        ({"n": lambda rows: rows.id.astype(str).where(rows.id > 2, "unknown")}, ["n"], "--skip n=unknown"),
        ({"day": "03/04/2020"}, ["day:year"], "--date-format"),
        ({}, ["year", "date:year"], "decided by the terms before"),
        ({}, ["text"], "limit is 200"),
        ({}, ["outlet=Sun"], "no row has that value"),
        ({}, ["paper"], "no column 'paper'"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_refused(corpus, change, on, words):
    with pytest.raises(InputError, match=words):
        stance.regress(labelled(corpus).assign(**change), "pro", on)


def test_a_category_with_too_few_checked_rows_is_null_and_the_advice_mends_it(corpus, run):
    rows = labelled(corpus.assign(outlet=corpus.outlet.where(corpus.id % 40 > 0, "Zine")))
    rows.to_csv("l.csv", index=False)
    pd.DataFrame(filled(stance.draw("l.csv", 80))).to_csv("s.csv", index=False)
    command = ["regress", "l.csv", "--label", "pro", "--on", "outlet", "--json", "--checked", "s.csv"]
    result = run(*command)
    assert [item["estimate"] is None for item in json.loads(result.out)] == [False, False, False, True]
    run(*shlex.split(re.search("python -m stance (.*)", result.err)[1]))
    pd.DataFrame(filled(read_csv("check.csv"))).to_csv("check.csv", index=False)
    assert all(item["interval"] for item in json.loads(run(*command, "check.csv").out))


@pytest.mark.parametrize("options", [{}, {"predicted": "predicted"}])
def test_seen_counts_wherever_its_column_stands_and_under_predicted(corpus, options):
    rows = labelled(corpus).drop(columns="seen")
    rows.insert(0, "seen", "yes")
    with WARNS(match="trained or validated on 60 of the 60"):
        assert pro_shares(rows, checked=drawn(corpus), **options)[0]["worth"] == 60


def test_a_model_that_read_other_columns_than_the_sheet_shows_gets_no_weight(corpus, checkpoint):
    corpus = corpus[:100].assign(lead="The town.")
    list(stance.label(checkpoint, corpus, query="Toll?", out="labelled.csv"))
    with WARNS(match="the sheet shows 'lead', 'text'"):
        assert pro_shares("labelled.csv", checked=drawn(corpus, text_columns=["lead", "text"]))[0]["worth"] == 60


def test_what_has_changed_since_the_draw_is_named_and_its_way_out_works(corpus):
    sheet, rows = drawn(corpus, 30, by="date:year"), labelled(corpus)
    expected = stance.shares(rows, checked=sheet)
    respelt = rows.assign(date=pd.to_datetime(rows.date).dt.strftime("%d/%m/%Y"))
    assert stance.shares(respelt, checked=sheet, date_format="%d/%m/%Y") == expected
    with WARNS(match="the column 'date:year', which is gone"):
        stance.shares(rows.drop(columns="date"), checked=sheet)
    without_frame = pd.DataFrame(sheet).drop(columns="frame")
    with pytest.raises(InputError, match="lost its column 'frame'"):
        stance.shares(rows, checked=without_frame)
    assert (
        stance.shares(rows, checked=[without_frame, stance.draw(corpus, 30, by="date:year", query="Toll?")]) == expected
    )
    with pytest.raises(InputError, match="drawn with no query"):
        stance.shares(rows, checked=filled(stance.draw(corpus, 30)))
