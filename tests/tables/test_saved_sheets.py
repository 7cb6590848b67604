"""Sheets as the coding page saves them: each coder counts once, and two coders count twice."""

from pathlib import Path

import pandas as pd
import pytest

import stance
from stance.console import InputError
from stance.tables.writing import write_rows

EARLY, LATE = "2030-01-01T09:00:00.000Z", "2030-01-01T10:00:00.000Z"


@pytest.fixture(scope="module")
def sheet():
    return stance.draw([{"text": f"Text {n}."} for n in range(4)], 4, query="Fair?", labels=["no", "yes"])


@pytest.fixture
def save(sheet):
    def save(name, coder, votes, time=EARLY, note=""):
        rows = [
            {key: cell for key, cell in row.items() if key not in ("vote2", "vote3")}
            | {"vote1": vote, "coder": coder, "note": note if vote else "", "voted_at": time if vote else ""}
            for row, vote in zip(sheet, votes.split(","), strict=True)
        ]
        write_rows(Path("votes", name), list(rows[0]), rows)

    return save


def votes_of(data="votes"):
    return {name: own["votes"] for name, own in stance.audit(data)["annotators"].items()}


@pytest.mark.parametrize("names", [("Ann", "Ben"), ("Dev", "Val"), ("NA", "[Smith, J"), ("=1+1", "李")])
def test_two_coders_who_agree_throughout_are_two(save, names):
    for name in names:
        save(f"{name}.csv", name, "yes,no,yes,no")
    assert votes_of() == dict.fromkeys(names, 4) and stance.audit("votes")["agreement"] == 1


@pytest.mark.parametrize("early, late", [("a.csv", "b.csv"), ("b.csv", "a.csv")])
def test_of_one_coders_saves_each_row_counts_once_with_its_latest_vote(save, early, late):
    save(early, "Ann", "no,no,,yes", EARLY)
    save(late, "ann", "yes,no,yes,", LATE)
    save("copy.csv", "ann", "yes,no,yes,", LATE)
    stacked = pd.concat(map(pd.read_csv, sorted(Path("votes").iterdir())))
    for data in ("votes", stacked):
        found = stance.audit(data)
        assert found["votes"] == {"no": 1, "yes": 3} and len(found["annotators"]) == 1 and not found["ignored_votes"]


@pytest.mark.parametrize("time", [EARLY, "01/01/2030 10:00", ""])
def test_different_votes_of_one_coder_are_refused_where_neither_is_known_to_be_later(save, time):
    save("a.csv", "Ann", "no,no,no,yes")
    save("b.csv", "Ann", "yes,no,no,yes", time)
    with pytest.raises(InputError, match="different votes of 'Ann'.*change its coder"):
        stance.audit("votes")
    save("b.csv", "Ben", "yes,no,no,yes", time)
    assert votes_of() == {"Ann": 4, "Ben": 4}


def test_audit_shows_disputes_first_and_notes_that_are_labels_are_no_votes(save, sheet, run):
    save("a.csv", "Ann", "no,no,no,yes")
    save("b.csv", "Ben", "no,yes,,", note="yes")
    disputed = stance.audit("votes", report="r.html")["disputed"]
    assert [(row["text"], row["votes"], row["notes"]) for row in disputed] == [
        (sheet[1]["text"], {"Ann": "no", "Ben": "yes"}, {"Ben": "yes"}),
        (sheet[0]["text"], {"Ann": "no", "Ben": "no"}, {"Ben": "yes"}),
    ]
    for shown in (run("audit", "votes").out, Path("r.html").read_text(encoding="utf-8")):
        assert "Ann: no; Ben: yes" in shown and "Ben notes: yes" in shown
