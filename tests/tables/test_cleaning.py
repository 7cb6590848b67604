"""Cleaning, splits and the sample."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stance
from stance import InputError
from stance.paper.documents import Vote, split_documents
from stance.settings import SPLITS
from stance.tables import Row
from stance.tables.corpus import clean
from stance.tables.votes import as_label


def cleaned(rows, max_words):
    return clean(rows, max_words, False, Counter())


def row(id, text, *labels, query="q", split=None, by=""):
    return Row(id, query, text, tuple(Vote(label, by) for label in labels), split, f"line {id}")


def split_ids(rows, seed=0, by="text"):
    return {name: [d.id for d in docs] for name, docs in split_documents(cleaned(rows, 50).documents, seed, by).items()}


random_rows = st.lists(
    st.builds(
        Row,
        has_title_alone=st.just(False),
        id=st.sampled_from(["", *"123456"]),
        query=st.sampled_from("pqrstuvw"),
        text=st.integers(0, 30).map("text {}".format) | st.sampled_from(["text  1", "word " * 60]),
        votes=st.lists(
            st.builds(
                Vote, st.sampled_from([*"aaabbbccc", "link-broken"]), st.sampled_from(["", "", "x", "y"]), st.just(1.0)
            ),
            max_size=3,
        ).map(tuple),
        split=st.sampled_from([None, None, None, *SPLITS]),
        where=st.just(""),
        no_vote=st.just(""),
        line=st.none(),
        file=st.just(""),
        answers=st.just(()),
    )
    | st.just(Row("7", "p", "text 0", (), no_vote="rejected")),
    min_size=1,
    max_size=40,
)


@pytest.mark.parametrize(
    "cells, label",
    [([" Not About ", "not_about", "ＮＯＴ-ABOUT"], "not-about"), ([1, "1", 1.0, "1.0"], "1"), (["None"], "none"),
     ([-1, "-1.0"], "-1"), ([None, "", " ", float("nan")], ""), ([0, 0.0], "0"), (["1.5"], "1.5")],
)  # fmt: skip
def test_spellings_of_one_label(cells, label):
    assert set(map(as_label, cells)) == {label}


def test_what_is_left_out_is_counted_by_reason():
    rows = [row("1", "a", "pro", "link-not-working"), row("2", " ", "pro"), row("3", "", "pro"), row("4", "b")]
    corpus = cleaned(
        [*rows, row("5", "w " * 51, "pro"), row("6", "w " * 50, "pro"), row("7", "w" * 2_000_001, "pro")], 50
    )
    assert corpus.dropped == {"broken-link": 1, "no-text": 2, "no-votes": 1, "too-long": 2}
    assert [document.id for document in corpus.documents] == ["6"]


def test_duplicates_keep_all_votes_and_the_smallest_id_and_an_annotator_counts_once():
    rows = [row("10", "a  b", "pro", by="x"), row("9", "a\nb", "pro", by="x"), row("11", " a b", "pro", "against")]
    [merged, other] = cleaned([*rows, row("12", "a b", "pro", query="other")], 50).documents
    assert (merged.id, Counter(merged.labels), other.id) == ("9", {"pro": 2, "against": 1}, "12")


def test_labels_that_look_like_slips_get_a_warning(warned):
    assert len(stance.audit([{"text": "a", "votes": ["pro", "pro.", "n/a", "1", "-1"]}])["votes"]) == 5
    assert "'n/a' is taken as a label" in warned() and "labels 'pro', 'pro.' differ" in warned()


def test_a_label_that_never_wins_is_still_a_class():
    assert cleaned([row("1", "a", "pro", "pro", "rare")], 50).labels == ["pro", "rare"]


def test_a_vote_whose_text_stands_on_another_row_is_not_dropped():
    with pytest.raises(InputError, match="line 1: a vote on '1' has no text"):
        cleaned([row("1", "a", "pro"), row("1", "", "against")], 50)


@given(random_rows)
def test_every_row_is_kept_or_counted(rows):
    corpus = cleaned(rows, 50)
    everything = {entry.document.id: entry for entry in corpus.entries}
    assert len(corpus.entries) == len(rows) and len(everything) == len(corpus.documents) + sum(corpus.dropped.values())
    assert {id for id, entry in everything.items() if not entry.reason} == {d.id for d in corpus.documents}
    counted = sum(len(entry.document.votes) for entry in everything.values())
    repeats = sum(count for reason, count in corpus.ignored_votes.items() if reason != "rejected")
    assert counted + repeats == sum(len(r.votes) for r in rows if not r.no_vote)


@given(random_rows, st.sampled_from(["text", "query"]), st.integers(0, 5))
def test_no_text_is_in_two_splits_and_row_order_changes_nothing(rows, by, seed):
    shuffled, corpus = random.Random(seed).sample(rows, len(rows)), cleaned(rows, 50)
    assert split_ids(rows, seed, by) == split_ids(shuffled, seed, by)
    assert corpus.fingerprint == cleaned(shuffled, 50).fingerprint
    splits = split_documents(corpus.documents, seed, by).values()
    assert sum(map(len, splits)) == len(corpus.documents)
    assert sum(len({d.text_key for d in split}) for split in splits) == len({d.text_key for d in corpus.documents})


def test_splits_are_70_15_15_stratified_and_seeded():
    rows = [row(str(n), f"t{n}", "rare" if n < 20 else "usual") for n in range(200)]
    found = split_ids(rows)
    assert [len(ids) for ids in found.values()] == [140, 30, 30]
    assert [sum(int(id) < 20 for id in ids) for ids in found.values()] == [14, 3, 3]
    assert found != split_ids(rows, seed=1)
    assert all(split_ids(rows[:3]).values())


def test_split_by_query_keeps_queries_apart_even_when_they_share_a_text():
    rows = [row(str(n), f"t{n}", "a", query=f"q{n % 10}") for n in range(100)] + [row("x", "t0", "a", query="q1")]
    for seed in range(5):
        queries = [{d.query for d in s} for s in split_documents(cleaned(rows, 50).documents, seed, "query").values()]
        assert all(queries) and sum(map(len, queries)) == 10


def test_given_splits_are_kept_and_missing_ones_drawn_from_train(warned):
    rows = [row(str(n), f"t{n}", "a", split="test" if n < 3 else "train") for n in range(20)]
    found = split_ids([*rows, row("x", "t0", "a", query="other", split="train")])
    assert found["test"] == ["0", "1", "2", "x"] and (len(found["train"]), len(found["val"])) == (14, 3)
    assert "1 texts are given in two splits" in warned()


def test_one_split_on_every_row_is_ignored(warned):
    assert len(split_ids([row(str(n), f"t{n}", "a", split="test") for n in range(20)])["train"]) == 14
    assert "every row names the split 'test'" in warned()
