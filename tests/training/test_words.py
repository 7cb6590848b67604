import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import stance
from stance.numerics import softmax
from stance.paper.documents import vote_counts
from stance.runs.presets import settings_for
from stance.scoring.blending import blended, fit_blend
from stance.scoring.references import no_good
from stance.text.sentences import Splitter
from stance.training import words
from tests.helpers import CUES, as_in_a_study, assert_holds, tiny_flags, tiny_rows, voted, write_jsonl

OPTIONS = {"recipe": "quick", "max_length": 32, "splitter": "rules", "precision": "fp32", "device": "cpu"}


def fitted(documents, labels):
    votes = vote_counts(documents, labels)
    return words.fit_words(documents, votes, documents, votes)


def test_it_is_scikit_learns_tfidf_and_logistic_regression(monkeypatch):
    monkeypatch.setattr(words, "STRENGTHS", (4.0,))
    monkeypatch.setattr(words, "BLOCK", 7)
    documents = [
        voted(row["id"], "", f"{row['text']} A Café, I {n}!", tuple(row["votes"]))
        for n, row in enumerate(tiny_rows(60))
    ]
    texts, votes = [document.text for document in documents], vote_counts(documents[:40], list(CUES))
    kinds = [{"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2}]
    x = hstack([TfidfVectorizer(sublinear_tf=True, **kind).fit(texts[:40]).transform(texts) for kind in kinds]).tocsr()
    rows, labels = np.nonzero(votes)
    theirs = LogisticRegression(C=4, tol=1e-8, max_iter=1000).fit(x[rows], labels, votes[rows, labels] / 3)
    assert fitted(documents[:40], list(CUES)).probabilities(documents[40:]) == pytest.approx(
        theirs.predict_proba(x[40:]), abs=3e-3
    )


def test_it_reads_a_script_with_no_spaces_and_lets_the_query_count():
    texts = [f"{opening}这座桥很{word}我们都知道" for opening in "甲乙丙丁戊" for word in "好坏"]
    documents = [
        voted("", q, text, ("yes" if (q == "好吗") == ("好" in text) else "no",))
        for q in ("好吗", "差吗")
        for text in texts
    ]
    new = [voted("", query, text) for query in ("好吗", "差吗") for text in ("新路很好", "新路很坏")]
    assert fitted(documents, ["no", "yes"]).probabilities(new).argmax(1).tolist() == [1, 0, 0, 1]


def test_leaving_a_sentence_out_equals_reading_the_text_without_it():
    documents = [voted(row["id"], row["query"], row["text"], tuple(row["votes"])) for row in tiny_rows()]
    model = fitted(documents, list(CUES))
    for document in (documents[7], documents[0]):
        [spans] = Splitter("rules", "en").sentences([document.text])
        shortened = [replace(document, text=document.text[:start] + document.text[end:]) for start, end in spans]
        assert np.stack(list(model.without_each(document, spans))) == pytest.approx(
            model.probabilities(shortened), abs=1e-4
        )


def test_the_blend_finds_the_weights_that_made_the_votes():
    generator, shares = np.random.default_rng(0), np.array([0.2, 0.3, 0.5])
    encoder, by_words = softmax(np.log(shares) + generator.normal(size=(2, 3000, 3)))
    votes = blended(encoder, by_words, shares, {"encoder": 1.4, "words": 0.2})
    assert fit_blend(encoder, by_words, shares, votes) == pytest.approx({"encoder": 1.4, "words": 0.2}, abs=0.015)


def test_the_blend_predicts_everywhere_and_chunks_stay_the_encoders(model, data, run):
    both, alone = (stance.train(data, str(on), model=model, words=on, **OPTIONS) for on in (True, False))
    pair = "plan 1?", tiny_rows()[7]["text"]
    assert both.predict(*pair).chunks == alone.predict(*pair).chunks
    assert stance.load("True", pool="vote").predict(*pair) == stance.load("False", pool="vote").predict(*pair)
    assert json.loads(Path("True/run.json").read_text())["blend"].keys() == {"encoder", "words"}
    [row] = stance.label(both, [{"query": pair[0], "text": pair[1]}])
    assert (
        row["p_pro"]
        == pytest.approx(both.explain(*pair)["probabilities"]["pro"])
        != alone.predict(*pair).probabilities["pro"]
    )
    assert not any(b"bridge" in path.read_bytes() for path in Path("True").glob("words*"))

    scores = stance.evaluate(both)
    assert scores["cross_entropy"] < stance.evaluate(alone)["cross_entropy"] and "bag-of-words" in scores["references"]
    study = stance.study(data, model=model, seeds=[42], approaches=["baseline", "soft"], **OPTIONS)
    assert_holds(study["runs"][1]["metrics"], as_in_a_study(scores), 1e-4)
    own = [found["metrics"]["references"]["bag-of-words"] for found in study["runs"]]
    assert own[0] != own[1] == study["references"]["bag-of-words"]


def test_a_model_that_learnt_nothing_is_said_to_be_no_good(model, run):
    rows = [row | {"votes": random.Random(n).choices("ab", k=3)} for n, row in enumerate(tiny_rows(90))]
    flags = tiny_flags(model, write_jsonl(Path("d.jsonl"), rows))
    assert "better than guessing the vote shares" in run("train", *flags, "--recipe", "quick").err
    assert "better than guessing the vote shares" in run("eval", "ckpt", "--report", "r.html").out
    assert "better than guessing the vote shares" in Path("r.html").read_text(encoding="utf-8")
    coin, counting = {"vote-shares": {"cross_entropy": 0.693}}, {"bag-of-words": {"cross_entropy": 0.5}}
    assert "hardly better" in no_good({"cross_entropy": 0.681}, coin, 1000) and not no_good(
        {"cross_entropy": 0.55}, coin, 100
    )
    assert "no better than counting words" in no_good({"cross_entropy": 0.55}, coin | counting, 100)


@pytest.mark.parametrize(
    "options, expected",
    [({"language": "ca"}, "multilingual-nli"), ({}, "deberta-nli"), ({"language": "ca", "model": "x"}, "x")],
)
def test_another_language_takes_the_multilingual_start(data, options, expected):
    assert settings_for(data, {"recipe": "quick", **options})[0].model == expected
