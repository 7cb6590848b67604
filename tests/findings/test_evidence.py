"""An estimate rests only on what is known to be a random sample, and on what is known to be people's votes."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import stance
from benchmarks.evidence import CASES, as_advised, false_discoveries, made_corpus, rare_label, simulate
from stance.console import InputError
from tests.helpers import assert_holds, read_csv, tiny_flags

SAME_AS_CLEAN = ["a column for another question", "an LLM's column", "each yes confirmed"]


@pytest.fixture
def corpus():
    return made_corpus(0)


def save(rows, name, **options):
    pd.DataFrame(rows).to_csv(name, index=False, **options)
    return name


@pytest.mark.parametrize("name", [name for name in CASES if name not in SAME_AS_CLEAN])
def test_whatever_people_do_the_intervals_hold_the_truth(name):
    found = simulate(CASES[name]._replace(regresses=False), trials=25)
    assert found["coverage"] >= 0.92
    assert found["width"] < 0.3 if "passed over" in name else abs(found["share"] - found["truth"]) < 0.02


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
@pytest.mark.parametrize("seed", [0, 1])
def test_what_is_no_evidence_changes_no_figure_of_a_clean_sheet(name, seed, warned):
    clean, spoilt = (CASES[own].sheets(made_corpus(seed)) for own in ("a clean sheet", name))
    rows = made_corpus(seed).rows
    assert as_advised(stance.shares, rows, "side", checked=spoilt) == stance.shares(rows, "side", checked=clean)
    assert as_advised(stance.regress, rows, "yes", "side", checked=spoilt) == stance.regress(
        rows, "yes", "side", checked=clean
    )
    assert not warned()


def test_every_command_refuses_another_column_of_labels_until_it_is_named(corpus, model, run, refused):
    save(corpus.rows, "labelled.csv")
    save([row | {"relevant": "yes"} for row in corpus.sheet(40, labels=["no", "yes"])], "sheet.csv")
    for command in [
        ["audit", "sheet.csv"],
        ["train", *tiny_flags(model, "sheet.csv"), "--recipe", "quick"],
        ["draw", "labelled.csv", "--checked", "sheet.csv", "--size", 50, "--out", "more.csv"],
        ["shares", "labelled.csv", "--checked", "sheet.csv"],
        ["regress", "labelled.csv", "--checked", "sheet.csv", "--label", "yes", "--on", "side"],
    ]:
        run(*command, *shlex.split(re.search("--ignore-columns [^;]*", refused(*command))[0]))
    assert sum(stance.audit("sheet.csv", ignore_columns="relevant")["votes"].values()) == 40
    assert "no column 'relevent'" in refused(
        "shares", "labelled.csv", "--checked", "sheet.csv", "--ignore-columns", "relevent"
    )


def test_a_models_columns_in_a_sheet_are_never_votes(corpus):
    sheet, rows = corpus.sheet(), [row | {"gpt": row["predicted"]} for row in corpus.rows]
    with_models = [row | {"gpt": "yes", "predicted": "yes", "seen": "yes"} for row in sheet]
    assert stance.shares(rows, checked=with_models, predicted="gpt") == stance.shares(
        rows, checked=sheet, predicted="gpt"
    )
    for column in ("gpt", "predicted"):
        with pytest.raises(InputError, match="is a model's"):
            stance.shares(rows, checked=with_models, predicted="gpt", vote_columns=["vote1", column])


@pytest.mark.parametrize("copied_after", [150, 100])
def test_a_column_that_was_copied_into_another_sheet_counts_once(corpus, copied_after):
    first = corpus.sheet()
    both = [row | {"vote2": corpus.vote(row, 1)} for row in first]
    copy = both[:copied_after] + [row | {"vote1": ""} for row in both[copied_after:]]
    expected = stance.shares(corpus.rows, checked=both)
    assert stance.shares(corpus.rows, checked=[first, copy]) == expected
    Path("coders").mkdir()
    save(first, "coders/ann.csv"), save(copy, "coders/ben.csv")
    assert stance.audit("coders")["votes"] == stance.audit(both)["votes"]


@pytest.mark.parametrize("column", ["vote1", "vote2"])
def test_a_checkers_votes_come_last_however_the_work_was_shared(corpus, capsys, column):
    sheet = corpus.sheet()
    expected = stance.shares(corpus.rows, checked=sheet)
    parts = [[row if n // 15 == part else row | {"vote1": ""} for n, row in enumerate(sheet)] for part in range(10)]
    checker = [row | {"vote1": "", column: "no"} for row in sheet if row["vote1"] == "yes"]
    assert len(checker) > 15 and stance.shares(corpus.rows, checked=[checker, *parts]) == expected
    assert f"{len(checker)} further votes are passed over" in capsys.readouterr().err
    by_name = [row | {"ben": "no" if row["vote1"] == "yes" else "", "ann": row["vote1"]} for row in sheet]
    assert stance.shares(corpus.rows, checked=by_name, vote_columns=["ben", "ann"]) == expected


def test_copied_votes_count_once_when_corrected_stacked_or_in_parts(corpus):
    first = corpus.sheet()
    both = [row | {"vote2": "yes"} for row in first]
    before = [both[0] | {"vote1": "no" if both[0]["vote1"] == "yes" else "yes"}, *both[1:]]
    for sheets in ([before, first], first + both, [both, first[:70], first[70:]]):
        assert stance.shares(corpus.rows, checked=sheets) == stance.shares(corpus.rows, checked=both)
    assert stance.audit(first + both)["votes"] == stance.audit(both)["votes"]


def test_a_sheet_may_say_who_voted(corpus):
    sheet = corpus.sheet()
    signed = [row | {"coder": "Ann"} for row in sheet]
    assert stance.shares(corpus.rows, checked=signed) == stance.shares(corpus.rows, checked=sheet)
    assert list(stance.audit(signed)["annotators"]) == ["Ann"]


def test_a_sheet_that_has_lost_its_frame_takes_a_copys_or_is_refused(corpus):
    first = corpus.sheet(60)
    second = corpus.sheet(120, checked=first)
    bare, begun = pd.DataFrame(second).drop(columns="frame"), corpus.sheet(120, done=5, checked=first)
    with pytest.raises(InputError, match="lost its column 'frame'"):
        stance.shares(corpus.rows, checked=[first, bare])
    assert stance.shares(corpus.rows, checked=[first, bare, begun]) == stance.shares(
        corpus.rows, checked=[first, second]
    )


@pytest.mark.parametrize("every", [1, 2])
def test_votes_in_the_corpus_that_are_mapped_to_nothing_are_gaps(corpus, warned, every):
    votes = [
        "unsure" if corpus.vote(row) == "yes" and n % 4 == 0 else corpus.vote(row) for n, row in enumerate(corpus.rows)
    ]
    rows = [row | {"vote1": "" if n % every else votes[n]} for n, row in enumerate(corpus.rows)]
    low, high = stance.shares(rows, map_labels="unsure=", random_sample=every > 1)[1]["interval"]
    assert low < corpus.truth() <= high + 1e-12 and "mapped to nothing" in warned()


def test_rows_below_the_last_vote_may_stay_blank_or_be_deleted_and_sorted(corpus, warned):
    sheet = corpus.sheet(400, done=100)
    expected = stance.shares(corpus.rows, checked=sheet)
    for rows in (sheet[:100], sorted(sheet, key=lambda row: row["text"])):
        assert stance.shares(corpus.rows, checked=rows) == expected
    assert expected[0]["checked"] == 100 and not warned()


def test_stopping_early_in_many_small_groups_still_gives_the_whole_corpus_its_share():
    holds = []
    for seed in range(25):
        corpus = made_corpus(seed)
        for number, row in enumerate(corpus.rows):
            row["town"] = f"town {number % 40}"
        sheet = corpus.sheet(5, done=60, by="town")
        low, high = stance.shares(corpus.rows, checked=sheet)[1]["interval"]
        holds.append(low <= corpus.truth() <= high)
    assert np.mean(holds) >= 0.92


@pytest.mark.parametrize("how", ["blank", "deleted", "mapped", "NA"])
@pytest.mark.parametrize("size", [150, 600])
def test_intervals_hold_whatever_votes_the_gaps_could_have_had_and_the_gaps_are_named(corpus, warned, how, size):
    sheet, gaps = corpus.sheet(size), range(0, 120, 6)

    def with_gaps(vote):
        return [row | {"vote1": vote(row)} if n in gaps else row for n, row in enumerate(sheet)]

    def figures(rows, **options):
        return [
            *stance.shares(corpus.rows, "side", checked=rows, **options),
            *stance.regress(corpus.rows, "yes", "side", checked=rows, **options),
            *stance.regress(corpus.rows, "yes", "side", checked=rows, logistic=True, **options),
        ]

    rows = with_gaps(lambda _: {"mapped": "unsure", "NA": "NA"}.get(how, ""))
    rows = [row for row in rows if row["vote1"]] if how == "deleted" else rows
    found = figures(rows, map_labels={"unsure": ""} if how == "mapped" else None)
    assert found[-1]["checked"] == size - 20 and all(sheet[n]["row"][:22] in warned() for n in gaps)
    sides = {row["text"]: row["side"] for row in corpus.rows}
    for yes_on in [(), ("left",), ("right",), ("left", "right")] if how == "blank" else ():
        filled = figures(with_gaps(lambda row: "yes" if sides[row["text"]] in yes_on else "no"))  # noqa: B023
        for wide, narrow in zip(found, filled, strict=True):
            (low, high), slack = narrow["interval"], 0.05 * np.ptp(narrow["interval"])
            assert wide["interval"][0] <= low + slack and high - slack <= wide["interval"][1]


def test_votes_in_the_corpus_count_only_throughout_or_as_a_random_sample(corpus, run):
    voted = [row | {"vote1": corpus.vote(row)} for row in corpus.rows]
    examples = [n for label in ("yes", "no") for n in [n for n, row in enumerate(voted) if row["vote1"] == label][:100]]
    save([row if n in examples else row | {"vote1": ""} for n, row in enumerate(voted)], "examples.csv")
    for flags, words in [([], "--random-sample"), (["--random-sample"], "do not look like")]:
        for command in (["shares"], ["regress", "--label", "yes", "--on", "side"]):
            result = run(command[0], "examples.csv", *command[1:], "--json", *flags)
            assert not any(item["interval"] for item in json.loads(result.out))
            assert words in result.err and "draw" in result.err

    save(corpus.sheet(), "sheet.csv")
    save([row if n % 4 == 0 else row | {"vote1": ""} for n, row in enumerate(voted)], "random.csv")
    for flags in (["examples.csv", "--checked", "sheet.csv"], ["random.csv", "--random-sample"]):
        result = run("shares", *flags, "--json")
        low, high = json.loads(result.out)[1]["interval"]
        assert low < corpus.truth() < high and "warning" not in result.err


def test_a_corpus_in_another_encoding_is_refused_until_it_is_named(corpus, checkpoint, run, refused):
    rows = [row | {"text": row["text"] + " “So”" * (n > 250 and n % 2)} for n, row in enumerate(corpus.rows[:300])]
    save([{"text": row["text"], "query": "q"} for row in rows], "corpus.csv", encoding="cp1252")
    save([row | {"vote1": "yes"} for row in rows], "labelled.csv", encoding="cp1252")
    for command in [
        ["draw", "corpus.csv", "--size", 300, "--out", "sheet.csv"],
        ["label", checkpoint, "corpus.csv", "--out", "out.csv"],
        ["shares", "labelled.csv"],
        ["regress", "labelled.csv", "--label", "yes", "--on", "side"],
    ]:
        assert re.search("line 253 is not utf-8.*--encoding cp1252", refused(*command))
        run(*command, "--encoding", "cp1252")
    assert len(read_csv("sheet.csv")) == sum(bool(row["predicted"]) for row in read_csv("out.csv")) == 300


@pytest.mark.parametrize("reason", ["wrong-encoding", "too-many-cells"])
def test_a_labelled_file_with_rows_that_were_not_read_is_refused_until_they_are_skipped(corpus, reason):
    rows = [row | {"vote1": "no", "reason": reason * (n < 5)} for n, row in enumerate(corpus.rows)]
    with pytest.raises(InputError, match=f"5 rows could not be read.*--skip reason={reason}"):
        stance.shares(rows)
    assert stance.shares(rows, skip=f"reason={reason}")[0]["documents"] == 595


@pytest.mark.parametrize("checked", [150, 600])
def test_with_retweets_and_no_effect_few_coefficients_are_significant(checked):
    assert false_discoveries(25, checked) <= 0.08


def test_the_copies_of_a_text_are_one_cluster(run):
    corpus = made_corpus(0, retweets=0.5)
    rows = pd.DataFrame([row | {"vote1": corpus.vote(row)} for row in corpus.rows])
    model = sm.OLS(1.0 * (rows.vote1 == "yes"), sm.add_constant(1.0 * (rows.side == "right")))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(rows.text)[0]}).bse
    assert [item["standard_error"] for item in stance.regress(rows, "yes", "side")] == pytest.approx(list(expected))
    assert "clustered by text" in " ".join(
        run("regress", save(rows, "l.csv"), "--label", "yes", "--on", "side").out.split()
    )


@pytest.mark.parametrize("outlets", [20, 170])
def test_outlets_that_are_both_a_term_and_the_clusters_have_no_intervals(corpus, warned, outlets):
    rows = [row | {"vote1": corpus.vote(row), "outlet": f"o{n % outlets}"} for n, row in enumerate(corpus.rows)]
    found = stance.regress(rows, "yes", "outlet", cluster="outlet")
    assert {(item["interval"], item["p_value"], item["standard_error"]) for item in found} == {(None, None, None)}
    assert len(found) == outlets and "rest on a single cluster" in warned()


def test_a_rare_label_always_gets_its_log_odds():
    found = rare_label(25)
    assert found["no estimate"] == 0 and found["coverage"] >= 0.92


def test_a_category_that_lacks_the_label_gets_firths_half_a_vote(corpus):
    rows = pd.DataFrame([row | {"vote1": corpus.vote(row) if row["side"] == "left" else "no"} for row in corpus.rows])
    odds = [((own == "yes").sum() + 0.5) / ((own == "no").sum() + 0.5) for _, own in rows.groupby("side").vote1]
    found = stance.regress(rows, "yes", "side", logistic=True, report="r.html")
    assert [item["estimate"] for item in found] == pytest.approx([np.log(odds[0]), np.log(odds[1] / odds[0])], abs=1e-3)
    assert found[1]["standard_error"] > 1.3 and "Firth" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("column", ["text", "vote1"])
def test_training_refuses_a_sheet_of_which_one_column_was_sorted(corpus, model, refused, column):
    sheet = pd.DataFrame(corpus.sheet())
    save(sheet.assign(**{column: sorted(sheet[column])}), "sheet.csv")
    assert "sort whole rows" in refused("train", *tiny_flags(model, "sheet.csv"))


def test_a_model_that_may_have_seen_the_checked_rows_gets_no_weight(corpus, warned):
    sheet, rows = corpus.sheet(), pd.DataFrame(corpus.rows).drop(columns="seen")
    assert stance.shares(rows, checked=sheet)[1]["worth"] == 150 and "add that column" in warned()
    assert stance.shares(rows.assign(seen=""), checked=sheet)[1]["worth"] > 170


def test_files_that_r_has_saved_give_the_same(corpus):
    rows = pd.DataFrame(corpus.rows).assign(query="", reason="")[
        ["text", "side", "query", "predicted", "p_no", "p_yes", "reason", "seen"]
    ]
    sheet = pd.DataFrame([row | {"vote1": corpus.vote(row)} for row in stance.draw(rows, 100)]).astype(str)
    for name, table in {"labelled.csv": rows, "sheet.csv": sheet}.items():
        table.replace("", None).to_csv(name, na_rep="NA")
    assert_holds(stance.shares("labelled.csv", checked="sheet.csv"), stance.shares(rows, checked=sheet))
    assert (
        stance.audit("sheet.csv")["votes"] == stance.audit(sheet)["votes"] and not stance.audit("sheet.csv")["queries"]
    )


def test_na_is_a_vote_where_it_is_a_label(corpus):
    sheet = [
        row | {"vote1": "N/A" if n % 3 else "yes"} for n, row in enumerate(corpus.sheet(30, labels=["yes", "N/A"]))
    ]
    assert stance.audit(sheet)["votes"] == {"n/a": 20, "yes": 10}
