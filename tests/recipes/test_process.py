import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel

from stance.numerics import softmax
from stance.recipes import process
from stance.recipes.fitting import Vectors
from stance.recipes.process import UNEXPLAINED, Rows, fit_process, fit_softmax


def voted(count, width=20, votes=3, seed=0):
    """Features that say something of the votes, features that say nothing, and the rows."""
    generator = np.random.default_rng(seed)
    x, noise = generator.normal(size=(2, count, width))
    counts = generator.multinomial(votes, softmax(x[:, :3])).astype(float)
    return (
        Vectors(list(x)),
        Vectors(list(noise)),
        Rows(np.arange(count), np.arange(count), counts, np.zeros(count, bool)),
    )


def means(posterior, kernels):
    return posterior.bias + sum(kernel.times(weight) for kernel, weight in zip(kernels, posterior.weights, strict=True))


def test_it_is_scikit_learns_process(monkeypatch):
    monkeypatch.setattr(process, "DOUBT", 1e3)
    x, _, rows = voted(150)
    kernel = ConstantKernel(1, "fixed") + ConstantKernel(0.1) * DotProduct(0, "fixed") + WhiteKernel(0.1)
    inputs = x.standard(np.arange(150))
    theirs, ours = GaussianProcessRegressor(kernel).fit(inputs, rows.y), fit_process([x], rows)
    # They count three columns, and we the two that are free.
    assert ours.variances[:2] * [1, UNEXPLAINED + 1 / 3] == pytest.approx(1.5 * np.exp(theirs.kernel_.theta), rel=0.01)
    assert means(ours, [x]) / 3 == pytest.approx(theirs.predict(inputs), abs=2e-3)


@pytest.mark.parametrize("block", [2000, 25])
def test_a_left_out_prediction_is_that_of_fitting_again_without_the_text(block, monkeypatch):
    monkeypatch.setattr(process, "BLOCK", block)
    *kernels, rows = voted(60)
    rows = rows._replace(text=np.arange(60) % 45, counts=rows.counts * np.arange(1, 61)[:, None] / 20)
    whole = fit_process(kernels, rows)
    for text in (0, 7, 44):
        own = rows.text == text
        # Votes of next to no weight are as none, and leave the blocks as they were.
        without = fit_process(
            kernels, rows._replace(counts=rows.counts * np.where(own, 1e-12, 1)[:, None]), whole.variances
        )
        assert whole.left_out[own] == pytest.approx(means(without, kernels)[own], abs=1e-6)
    if block > 60:
        without = fit_process(kernels, rows.subset(np.flatnonzero(rows.text != 7)), whole.variances)
        assert whole.left_out[[7, 52]] == pytest.approx(means(without, kernels)[[7, 52]], abs=1e-6)


def test_a_kernel_that_is_no_help_is_switched_off():
    *kernels, rows = voted(400)
    useful, useless, *_ = fit_process(kernels, rows).variances
    assert useless < useful / 30


def test_the_mean_of_blocks_is_nearly_the_whole_process(monkeypatch):
    x, _, rows = voted(1200)
    whole = means(fit_process([x], rows), [x])
    monkeypatch.setattr(process, "BLOCK", 200)
    assert np.square(means(fit_process([x], rows), [x]) - whole).mean() < 0.02 * whole.var()


@pytest.mark.parametrize("block", [2000, 200])
@pytest.mark.parametrize("kind", ["good", "random", "consistent but wrong"])
def test_a_machine_is_trusted_as_far_as_it_foretells_people(kind, block, monkeypatch):
    monkeypatch.setattr(process, "BLOCK", block)
    x, _, rows = voted(700, votes=1)
    truth, is_machine = softmax(x.standard(np.arange(700))[:, :3] * 20**0.5), np.arange(700) < 620
    said = {"good": truth, "random": rows.counts[::-1], "consistent but wrong": truth[:, ::-1]}[kind]
    both = rows._replace(counts=np.where(is_machine[:, None], said, rows.counts), is_machine=is_machine)
    alone, taught = (
        np.square(1 / 3 + means(fit_process([x], own), [x]) / 3 - truth).mean()
        for own in (rows.subset(np.arange(620, 700)), both)
    )
    assert taught < (0.5 if kind == "good" else 1.25) * alone


def test_the_softmax_finds_the_slopes_that_made_the_votes_and_never_a_negative_one():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(2, 3000, 3))
    slopes, bias = fit_softmax(scores, softmax(1.4 * scores[0] + 0.2 * scores[1] + [1, 0, -1]))
    assert [*slopes, *bias] == pytest.approx([1.4, 0.2, 1, 0, -1], abs=0.015)
    [slope], _ = fit_softmax(scores[:1], softmax(-scores[0]))
    assert 0 < slope < 0.01
