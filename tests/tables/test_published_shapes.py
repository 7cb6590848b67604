"""The shapes of published data sets, and exports that were saved again. All rows here are model-written."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import stance
from tests.tables.test_exports import CASES, EXPORTS, corpus_of, votes_of


@pytest.fixture
def file(tmp_path):
    def file(content):
        (tmp_path / "d.txt").write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / "d.txt"

    return file


def in_words(name):
    return re.sub("(?<=[a-z])(?=[A-Z])|_", " ", name).title().strip()


@pytest.mark.parametrize("respell", [in_words, lambda name: name.lstrip("_").replace("_", "-").upper()])
@pytest.mark.parametrize("name", ["appen_golden.csv", "mturk_task_answers.csv", "toloka.tsv", "prodigy_choice.jsonl"])
def test_an_export_keeps_its_rules_when_its_columns_are_respelled(file, name, respell):
    [flags] = [case["flags"] for case in CASES if case["file"] == name]
    first, *rest = (EXPORTS / name).read_text().splitlines()
    if name.endswith(".jsonl"):
        records = map(json.loads, [first, *rest])
        content = [{respell(key): value for key, value in record.items()} for record in records]
    else:
        content = "\n".join([re.sub(r"\w+", lambda word: respell(word[0]), first), *rest])
    found, expected = corpus_of(file(content), *flags), corpus_of(EXPORTS / name, *flags)
    assert (found.fingerprint, found.ignored_votes) == (expected.fingerprint, expected.ignored_votes)


@pytest.mark.parametrize("names", ["unit_id,worker_id,golden", "input_hash,view_id,accept"])
def test_an_ordinary_table_is_not_taken_for_an_export(file, names):
    corpus = corpus_of(file(f"{names},text,answer\n1,w,1,t,ignore\n"))
    assert (corpus.ignored_votes, corpus.documents[0].labels) == ({}, ["ignore"])


def test_appens_export_keeps_its_rules_after_a_trip_through_r(file):
    content = re.sub(r"(^|,)_", r"\1X_", (EXPORTS / "appen_golden.csv").read_text())
    assert corpus_of(file(content), "--vote-columns", "side").ignored_votes == {"control": 6, "tainted": 6}


def test_an_export_with_no_rows_says_so(file, refused):
    assert "no rows" in refused("audit", file((EXPORTS / "mturk_radios.csv").read_text().splitlines()[0]))


HATEXPLAIN = {"1": {"post_tokens": ["t", "u"], "annotators": [{"label": "a", "annotator_id": n} for n in (1, 2)]}}
CHAOS_NLI = [{"label_counter": {"a": 2, "b": 1}, "example": {"premise": "t u", "hypothesis": "q"}}]
POTATO = [{"user_id": "x", "displayed_text": "t u", "label_annotations": {"side": {"b": "2"}}}]


@pytest.mark.parametrize(
    "content, flags, votes",
    [
        ("text,a,b\nt u,3e+00,0.000000E+00\n", "--count-columns a b", "a a a"),
        (HATEXPLAIN, "--text-column post_tokens --vote-columns annotators", "a a"),
        (CHAOS_NLI, "--text-column example.premise --count-columns label_counter", "a a b"),
        (POTATO, "--count-columns label_annotations.side", "b"),
        ("user,displayed_text,s:::a,s:::b\nx,t u,,2\ny,t u,a,\n", "--count-columns s:::a s:::b", "a b"),
        ('_unit_id,_unit_state,side,text\n1,finalized,"a\na\nb",t u\n', "--vote-columns side", "a a b"),
        ('text,judgments\nt u,"a,b,a"\n', "--vote-columns judgments", "a a b"),
        ('text,label\nt u,"3,3"\n', "", "3,3"),
        ({"version": 1, "data": [{"text": "t u", "votes": ["a", "b"]}]}, "", "a b"),
        ({"text": "t u", "annotations": [{"label": "a", "text": "t"}]}, "", "a"),
        ({"text": {"0": "t u", "1": "t u"}, "label": {"0": "a", "1": "b"}}, "", "a b"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_shape_gives_its_votes_without_a_warning(file, warned, content, flags, votes):
    assert votes_of(file(content), *flags.split()) == {"t u": votes.split()}
    assert warned() == ""


@pytest.mark.parametrize(
    "content, flags, words",
    [
        (CHAOS_NLI, "--text-column example", "'example.premise'"),
        (POTATO, "--count-columns label_annotations", "--count-columns COLUMN.side"),
        ("text,a\nt,2.5e+00\n", "--count-columns a", "whole numbers"),
        ([{"text": "t", "label": [[0, 1, "a"]]}], "--several-choices each", "mark spans"),
        ([{"text": "t", "label": [{"start": 0, "end": 1, "labels": ["a"]}], "side": "b"}], "", "mark spans"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_says_what_the_column_holds(file, refused, content, flags, words):
    assert words in refused("audit", file(content), *flags.split())


def test_other_questions_raise_no_warning_once_one_is_chosen(file, warned):
    corpus_of(file("text,harm,bias,overall\nt,yes,no,yes\nu,no,yes,no\n"), "--vote-columns", "overall")
    assert warned() == ""


def test_potatos_own_export_gives_every_vote_whatever_marks_a_choice(refused):
    marks = {"0": "0", "1": "2", "2": "true"}
    votes = [(item, user, str((item + user) % 3)) for item in range(4) for user in range(3)]
    rows = [{"instance_id": f"i{i}", "user_id": f"u{u}", f"side.{label}": marks[label]} for i, u, label in votes]
    pd.DataFrame(rows).to_csv("annotations.csv", index=False)
    pd.DataFrame({"instance_id": f"i{i}", "text": f"Text {i}."} for i in range(4)).to_csv("items.csv", index=False)
    assert "--count-columns" in refused("audit", "annotations.csv", "--join", "items.csv")
    found = stance.audit("annotations.csv", join="items.csv", count_columns=["side.0", "side.1", "side.2"])
    assert found["votes"] == dict.fromkeys(marks, 4) and list(found["annotators"]) == ["u0", "u1", "u2"]


def test_argillas_nested_export_needs_no_flag():
    records = [
        {
            "id": str(n),
            "fields": {"text": f"Text {n}."},
            "suggestions": {"label": {"value": "against", "score": 0.9, "agent": "gpt"}},
            "responses": {"label": [{"value": "pro", "user_id": user} for user in "xyz"[:n]]} if n else {},
            "status": "completed",
        }
        for n in range(4)
    ]
    Path("records.json").write_text(json.dumps(records))
    found = stance.audit("records.json")
    assert (found["documents"], found["votes"], list(found["annotators"])) == (3, {"pro": 6}, ["x", "y", "z"])
    assert {row["text"] for row in stance.draw("records.json", 9)} == {f"Text {n}." for n in range(4)}


def test_an_article_that_newsapi_has_withdrawn_has_no_text(warned):
    articles = [{"title": "Toll", "content": "It is fair."}, {"title": "[Removed]", "content": "[Removed]"}]
    assert [row["text"] for row in stance.draw(articles, 9)] == ["Toll\n\nIt is fair."] and "1 no-text" in warned()
