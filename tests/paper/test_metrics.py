import json

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn import metrics as sk

from stance.annotators.ballots import agreement, fleiss_kappa, krippendorff_alpha
from stance.paper.scoring import Outcomes, scores
from stance.prediction.scores import Guesses, agreement_levels, held_out_annotator, reference_rows, resamples, summarise
from tests.helpers import ROOT, read_jsonl


def random_outcomes(seed, documents=40):
    generator = np.random.default_rng(seed)
    labels = generator.integers(3, 7)
    votes = generator.multinomial(generator.integers(1, 6, documents), generator.dirichlet(np.ones(labels)))
    p = generator.dirichlet(np.ones(labels), documents)
    return Outcomes(votes.astype(float), p, p.argmax(1), p.max(1))


@pytest.mark.parametrize("row", read_jsonl(ROOT / "tests/reference/table1.jsonl"))
@pytest.mark.parametrize("ties_as_a_class", [True, False])
def test_the_scores_behind_the_papers_table_1(row, ties_as_a_class):
    matrix, one_hot = np.array(row["confusion"]), np.eye(len(row["labels"]))
    gold, predicted = (np.repeat(index.ravel(), matrix.ravel()) for index in np.indices(matrix.shape))
    votes = one_hot[gold]
    if not ties_as_a_class:
        votes[np.array(row["labels"])[gold] == "no-majority"] = 1
    outcomes = Outcomes(votes, one_hot[predicted], predicted, np.ones(len(gold)))
    expected = row["scores" if ties_as_a_class else "scores_without_ties"]
    found = scores(outcomes) | {"documents": (outcomes.gold >= 0).sum()}
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_scores_equal_scikit_learn_and_scipy_in_any_resample(seed):
    outcomes = random_outcomes(seed)
    for weights in (np.ones(40, dtype=int), next(resamples(list(map(str, range(40)))))):
        rows = np.repeat(np.arange(40), weights)
        p, q = outcomes.probabilities[rows], outcomes.shares[rows]
        clear = rows[outcomes.gold[rows] >= 0]
        gold, predicted, labels = outcomes.gold[clear], outcomes.predicted[clear], sorted(set(outcomes.gold[clear]))
        macro = sk.precision_recall_fscore_support(gold, predicted, labels=labels, average="macro", zero_division=0)
        assert scores(outcomes, weights) == pytest.approx(
            dict(zip(("precision", "recall", "f1"), macro[:3], strict=True))
            | {
                "accuracy": sk.accuracy_score(gold, predicted),
                "confidence": p.max(1).mean(),
                "cross_entropy": (stats.entropy(q, axis=1) + stats.entropy(q, p, axis=1)).mean(),
                "jsd": (jensenshannon(p, q, base=2, axis=1) ** 2).mean(),
                "tvd": 1 - np.minimum(p, q).sum(1).mean(),
                "entropy_correlation": stats.pearsonr(stats.entropy(p, axis=1), stats.entropy(q, axis=1))[0],
            }
        )


def test_breakdowns_and_intervals():
    outcomes = random_outcomes(3, 300)
    labels, clear = list("abcdef")[: outcomes.votes.shape[1]], outcomes.gold >= 0
    found = summarise(outcomes, labels, ["x", "y"] * 150, list(map(str, range(300))))
    pair, numbers = (outcomes.gold[clear], outcomes.predicted[clear]), range(len(labels))
    assert found["confusion"]["matrix"] == sk.confusion_matrix(*pair, labels=numbers).tolist()
    f1s = sk.f1_score(*pair, labels=numbers, average=None, zero_division=0)
    assert [row["f1"] for row in found["per_class"].values()] == pytest.approx(f1s)
    assert found["by_query"]["y"]["confidence"] == pytest.approx(outcomes.confidence[1::2].mean())
    assert found["by_agreement"]["tie"]["n"] == found["ties"] and found["by_agreement"]["tie"]["accuracy"] is None
    reach = 1.96 * stats.sem(outcomes.confidence)
    assert found["intervals"]["confidence"] == pytest.approx(found["confidence"] + np.array([-reach, reach]), abs=0.003)


def test_a_group_is_resampled_whole():
    draws = np.array(list(resamples(["a", "b", "a", "c"])))
    assert (draws[:, 0] == draws[:, 2]).all() and (draws[:, 1:].sum(1) == 3).all() and draws.std() > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("documents", [0, 1, 2])
def test_an_undefined_figure_is_null_and_a_zero_probability_is_finite(documents):
    p = np.tile([1.0, 0.0], (documents, 1))
    outcomes = Outcomes(np.ones((documents, 2)), p, p.argmax(1), p.max(1))
    found = summarise(outcomes, ["a", "b"], ["q"] * documents, list("xy")[:documents])
    json.dumps(found, allow_nan=False)
    assert found["f1"] is found["entropy_correlation"] is found["intervals"]["f1"] is None
    assert found["tvd"] == (0.5 if documents else None)


def test_levels_of_agreement():
    votes = np.array([[3, 0], [6, 2], [2, 1], [1, 1], [0, 1]])
    assert agreement_levels(Outcomes(votes, votes, votes, votes)).tolist() == [
        "unanimous",
        "strong",
        "weak",
        "tie",
        "single",
    ]


@pytest.mark.filterwarnings("error")
def test_agreement_is_null_where_it_is_undefined():
    lone, one_label = np.eye(2), np.array([[3.0, 0], [3, 0]])
    assert [f(lone) for f in (agreement, fleiss_kappa, krippendorff_alpha)] == [None] * 3
    assert [f(one_label) for f in (agreement, fleiss_kappa, krippendorff_alpha)] == [1, None, None]


def test_reference_rows():
    votes = np.array([[3.0, 0], [1, 2], [0, 1]])
    # The first document's three votes all match. In the second, one vote misses and two leave a tie.
    assert held_out_annotator(votes)["accuracy"] == pytest.approx(1 / (1 + 1 / 3))
    floor = reference_rows(Guesses(np.tile([0.75, 0.25], (len(votes), 1)), None), votes)["vote-shares"]
    assert (floor["accuracy"], floor["confidence"]) == pytest.approx((1 / 3, 0.75))
