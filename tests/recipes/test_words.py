import random
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer

import stance
from stance.paper.scoring import no_good
from stance.recipes.fitting import by_words_alone
from stance.recipes.settings import recipe_flags
from stance.recipes.words import Bags, learn_vocabulary
from tests.helpers import as_in_a_study, assert_holds, tiny_flags, tiny_rows, voted, write_jsonl

OPTIONS = {"recipe": "quick", "max_length": 32, "splitter": "rules", "precision": "fp32", "device": "cpu"}


def test_the_kernel_is_that_of_scikit_learns_tfidf():
    documents = [
        voted(row["id"], "", f"{row['text']} A Café, I {n}!", tuple(row["votes"]))
        for n, row in enumerate(tiny_rows(200))
    ]
    texts = [document.text for document in documents]
    kinds = [{"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2}]
    x = hstack([TfidfVectorizer(sublinear_tf=True, **kind).fit(texts[:40]).transform(texts) for kind in kinds]).tocsr()
    bags, alpha = Bags(learn_vocabulary(documents[:40], 3), documents), np.random.default_rng(0).normal(size=(200, 3))
    assert bags.gram(np.arange(200)) == pytest.approx(
        (x @ x.T).toarray(), rel=1e-3
    )  # it holds values in half precision
    assert bags.times(bags.transposed_times(alpha)) == pytest.approx(x @ (x.T @ alpha), abs=0.01)


def test_it_reads_a_script_with_no_spaces_and_lets_the_query_count():
    texts = [f"{opening}这座桥很{word}我们都知道" for opening in "甲乙丙丁戊" for word in "好坏"]
    documents = [
        voted("", q, text, ("yes" if (q == "好吗") == ("好" in text) else "no",))
        for q in ("好吗", "差吗")
        for text in texts
    ]
    new = [voted("", query, text) for query in ("好吗", "差吗") for text in ("新路很好", "新路很坏")]
    assert by_words_alone(documents, new, ["no", "yes"]).argmax(1).tolist() == [1, 0, 0, 1]


def test_an_effect_is_the_fall_without_that_sentence_for_the_words_too(model, data):
    trained, text = stance.train(data, model=model, **OPTIONS), "The toll is bad. We plan. Very good."
    found = trained.explain("plan 1?", text)
    for sentence in found["sentences"]:
        without = trained.predict("plan 1?", text[: sentence["start"]] + text[sentence["end"] :]).probabilities
        assert sentence["effect"] == pytest.approx(
            found["probabilities"][found["label"]] - without[found["label"]], abs=1e-5
        )


def test_the_head_predicts_everywhere_and_chunks_stay_the_encoders(model, data, run):
    both, alone = (stance.train(data, str(on), model=model, words=on, **OPTIONS) for on in (True, False))
    pair = "plan 1?", tiny_rows()[7]["text"]
    assert both.predict(*pair).chunks == alone.predict(*pair).chunks
    assert stance.load("True", pool="vote").predict(*pair) == stance.load("False", pool="vote").predict(*pair)
    [row] = stance.label(both, [{"query": pair[0], "text": pair[1]}])
    assert (
        row["p_pro"]
        == pytest.approx(both.explain(*pair)["probabilities"]["pro"])
        != alone.predict(*pair).probabilities["pro"]
    )
    assert not any(b"bridge" in path.read_bytes() for path in [Path("True/head.safetensors")])

    scores = stance.evaluate(both)
    assert scores["cross_entropy"] < stance.evaluate(alone)["cross_entropy"] and "bag-of-words" in scores["references"]
    study = stance.study(data, model=model, seeds=[42], approaches=["baseline", "soft"], **OPTIONS)
    assert_holds(study["runs"][1]["metrics"], as_in_a_study(scores), 1e-4)
    own = [found["metrics"]["references"]["bag-of-words"] for found in study["runs"]]
    assert own[0] != own[1] == pytest.approx(study["references"]["bag-of-words"])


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
    assert (recipe_flags("quick", options, {}) | options)["model"] == expected
