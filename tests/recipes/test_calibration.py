import numpy as np
import pytest

from stance.numerics import softmax
from stance.paper.documents import Document
from stance.recipes.fitting import fit_temperature
from stance.recipes.head import Head, tempered
from stance.reports.studies import reliability
from tests.helpers import random_passages


@pytest.mark.parametrize("temperature", [0.5, 1.0, 3.0])
def test_a_known_temperature_is_found(temperature):
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(2000, 3))
    votes = generator.multinomial(5, softmax(logits))
    assert fit_temperature(softmax(temperature * logits), votes) == pytest.approx(temperature, rel=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_the_cross_entropy_never_rises(seed):
    generator = np.random.default_rng(seed)
    p, votes = generator.dirichlet([0.1 + seed / 5] * 3, seed + 1), generator.multinomial(2, [1 / 3] * 3, seed + 1)
    before, after = (-(votes * np.log(q.clip(min=1e-12))).sum() for q in (p, tempered(p, fit_temperature(p, votes))))
    assert after <= before


@pytest.mark.parametrize("documents, confidence", [(1, 0.6), (3, 0.9), (3, 1.0), (5000, 0.9)])
def test_on_a_tiny_or_perfectly_fitted_set_the_temperature_stays_sane(documents, confidence):
    p = np.tile([confidence, 1 - confidence], (documents, 1))
    assert (0.7 if documents < 10 else 0.25) <= fit_temperature(p, np.tile([3, 0], (documents, 1))) <= 1


def test_the_temperature_applies_to_the_pooled_prediction():
    chunks, passages = np.array([[0.9, 0.1], [0.5, 0.5]]), random_passages([10, 10])
    outputs = np.hstack([np.log(chunks), 0 * chunks])
    heads = (Head(np.eye(2), np.zeros(2), 0.5, flag) for flag in (False, True))
    by_mean, by_logits = (
        head.with_chunks_alone().predict(Document("", "", ""), passages, outputs, ["a", "b"]) for head in heads
    )
    assert by_mean.probabilities["a"] == pytest.approx(0.7**2 / (0.7**2 + 0.3**2))
    assert by_logits.probabilities["a"] == by_logits.confidence == pytest.approx(0.9)


def test_the_reliability_diagram_shows_a_model_that_is_too_sure():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 200)
    assert all(x == pytest.approx(y) for x, y in reliability(shares, shares))
    assert [x > y for x, y in reliability(tempered(shares, 0.3), shares)] == [True] * 10
