"""The table of annotators, and the other ways to know who voted."""

import re
import shutil

import pytest

import stance
from stance.console import InputError
from tests.helpers import INPUTS, read_csv, read_jsonl

ROWS = [{"text": f"t{n}", "votes": {"7": "a", "8.0": "ab"[n % 2], "9": "b"}} for n in range(6)]


@pytest.fixture
def groups(tmp_path):
    def groups(table, column="party"):
        (tmp_path / "people.csv").write_text(table)
        found = stance.audit(ROWS, annotators=tmp_path / "people.csv", group_by=column)
        return {value: group["annotators"] for value, group in found["groups"].items()}

    return groups


@pytest.mark.parametrize(
    "table",
    [
        "who,party\n7,x\n8,x\n9,y\n",
        "age,Party,who\n7,x,7.0\n30,X ,8.0\n41,y,9.0\n52,z,10\n",
        "Our people\n\nwho;party\n7;x\n7;x\n8;x\n\n9;y\n",
        "id,annotator,party\n7,9,y\n8,8,x\n9,7,x\n",
        "row,worker_id,party\n7,9,y\n8,8,x\n9,7,x\n",
    ],
)
def test_a_table_as_people_write_it_gives_the_clean_groups(groups, warned, table):
    assert groups(table) == {"x": 2, "y": 1} and "no group" not in warned()


def test_those_without_a_group_are_counted_and_named(groups, warned):
    assert groups("who,party\n7,x\n8,\n") == {"x": 1}
    assert re.search("2 annotators have no party .*: '8', '9'", warned())


@pytest.mark.parametrize(
    "table, words",
    [
        ("who,party\n7,x\n7.0,y\n", "line 3: the annotator '7' is repeated"),
        ("who,side\n7,x\n", "no column 'party'. Give --group-by one of 'who', 'side'"),
        ("who,party\nA7,x\n", "no column has the annotators' ids"),
        ("a,b,party\n7,8,x\n8,7,y\n", "could be in any of 'a', 'b'"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(groups, table, words):
    with pytest.raises(InputError, match=words):
        groups(table)


def test_numbered_columns_are_people_only_when_that_is_said(refused):
    wide = INPUTS / "wide.tsv"
    assert stance.audit(wide)["annotators"] == {}
    found = stance.audit(wide, columns_are_annotators=True)
    assert list(found["annotators"]) == ["vote1", "vote2", "vote3"] and found["votes"] == stance.audit(wide)["votes"]
    assert "--columns-are-annotators" in refused("audit", wide, "--annotators", wide, "--group-by", "id")
    assert "together" in refused("audit", wide, "--group-by", "id")
    assert "two or more --vote-columns" in refused("audit", INPUTS / "long.csv", "--columns-are-annotators")


def test_documents_are_written_least_certain_first_and_text_stays_text(refused, tmp_path):
    data = shutil.copy(INPUTS / "long.csv", tmp_path)
    for name in ("d.csv", "d.jsonl"):
        stance.audit(data, documents=tmp_path / name)
    table, lines = read_csv(tmp_path / "d.csv"), read_jsonl(tmp_path / "d.jsonl")
    assert (
        list(table[0])
        == list(lines[0])
        == ["id", "query", "text", "votes", "majority", "consensus", "consensus_probability"]
    )
    certainty = [line["consensus_probability"] for line in lines]
    assert len(lines) == 12 and certainty == sorted(certainty) and certainty[0] < certainty[-1]
    assert all(line["consensus"] == line["majority"] for line in lines if len(set(line["votes"])) == 1)
    assert [row["text"][:5] for row in table if row["id"] == "d12"] == ["'=1+1"]
    assert "would overwrite" in refused("audit", data, "--documents", data)


def test_a_rows_number_that_outmatches_the_ids_is_not_taken_for_them(groups):
    assert groups("row,annotator,party\n7,8,x\n8,9,x\n9,10,y\n") == {"x": 2}
