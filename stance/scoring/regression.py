"""Least squares and logistic regression on the y* of sampling.py, with robust and clustered errors.

Shapes: N rows, of which n are checked; P coefficients; G clusters, which are single rows where none are named.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from stance.scoring.intervals import t_tail
from stance.scoring.metrics import ratio
from stance.scoring.sampling import Doubt, Sample, distance_to_end, model_weight, t_95

BLOCK = 20_000  # rows at a time: the whole (N, P) table may not fit in memory
MOST_EXACT = 4_000_000  # G P^2. With more clusters than that, each one's leverage is taken as one number


@dataclass(frozen=True)
class Terms:
    """An intercept, and then each term: floats for a slope, or categories' numbers, of which 0 is the reference."""

    columns: list[np.ndarray]  # each (N,)

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def widths(self) -> list[int]:
        return [1 if is_slope(column) else int(column.max()) for column in self.columns]

    @cached_property
    def to_units(self) -> np.ndarray:
        """(P, P). Slopes are fitted on standardised numbers, and this turns the coefficients back."""
        back = np.eye(1 + sum(self.widths))
        for place, column in zip(accumulate(self.widths, initial=1), self.columns, strict=False):
            if is_slope(column):
                back[[0, place], place] = np.array([-column.mean(), 1]) / (column.std() or 1)
        return back

    def matrix(self, rows: np.ndarray | slice) -> np.ndarray:
        x = np.zeros((len(self.columns[0][rows]), len(self.to_units)))
        x[:, 0] = 1
        for place, column in zip(accumulate(self.widths, initial=1), self.columns, strict=False):
            values = column[rows]
            if is_slope(column):
                x[:, place] = self.to_units[0, place] + self.to_units[place, place] * values
            else:
                x[values > 0, place - 1 + values[values > 0]] = 1
        return x

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        return (
            (rows, self.matrix(rows)) for start in range(0, len(self), BLOCK) for rows in [slice(start, start + BLOCK)]
        )

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return np.concatenate([x @ coefficients for _, x in self.blocks()])

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return sum(((x.T * weights[rows]) @ x for rows, x in self.blocks()), np.zeros_like(self.to_units))

    def first_redundant(self) -> int | None:
        """The first coefficient that those before it already decide."""
        gram = self.gram(np.ones(len(self)))
        left = gram.copy()
        for place in range(len(gram)):
            if left[place, place] <= 1e-9 * gram[place, place]:
                return place
            left -= np.outer(left[place], left[place]) / left[place, place]
        return None


def is_slope(column: np.ndarray) -> bool:
    return column.dtype.kind == "f"


class Coefficients(NamedTuple):
    estimate: np.ndarray  # each (P,), and NaN where it is undefined
    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray
    narrowing: np.ndarray  # the variance from unchecked rows, over what it would be with no model
    checking_share: np.ndarray  # that variance, over the whole


class Fit(NamedTuple):
    coefficients: np.ndarray  # (P,) of the standardised terms
    fitted: np.ndarray  # (N,)
    slope: np.ndarray  # (N,) of the fitted value in x . coefficients


def solve(terms: Terms, y: np.ndarray, logistic: bool) -> Fit | None:
    """sum x (y - fitted) = 0, by Newton's method. None where a coefficient would be infinite."""
    fit = Fit(np.zeros(len(terms.to_units)), np.full(len(y), 0.5 * logistic), np.full(len(y), 0.25 if logistic else 1))
    for _ in range(20):
        score = sum(x.T @ (y[rows] - fit.fitted[rows]) for rows, x in terms.blocks())
        step = np.linalg.lstsq(terms.gram(fit.slope), score, rcond=1e-15)[0]
        coefficients = fit.coefficients + step
        linear = terms.times(coefficients)
        if not logistic:
            return Fit(coefficients, linear, fit.slope)
        fitted = (1 + np.tanh(linear / 2)) / 2
        fit = Fit(coefficients, fitted, (fitted * (1 - fitted)).clip(min=1e-12))
        if np.abs(step).max() < 1e-6:
            return fit
    return None


def regress_labels(terms: Terms, y: np.ndarray, logistic: bool) -> np.ndarray:
    fit = solve(terms, y, logistic)
    return terms.to_units @ fit.coefficients if fit else np.full(len(terms.to_units), np.nan)


class Guess(NamedTuple):
    values: np.ndarray  # (N,) g
    errors: np.ndarray  # (n,) y - g in the drawn rows, enlarged for the fit's having seen them
    errors_alone: np.ndarray  # the same with no model


def guess_votes(terms: Terms, f: np.ndarray, drawn: Sample, y: np.ndarray, uses_model: bool) -> Guess:
    x, stands_for = terms.matrix(drawn.rows), 1 / drawn.chance
    projection = np.linalg.pinv((x.T * stands_for) @ x, rcond=1e-10, hermitian=True) @ (x.T * stands_for)  # (P, n)
    y_left, f_left = (values - x @ (projection @ values) for values in (y, f[drawn.rows]))
    weight = model_weight(y_left[:, None], f_left[:, None], drawn)[0] if uses_model else 0.0
    values = weight * f + terms.times(projection @ (y - weight * f[drawn.rows]))
    leverage = (x * projection.T).sum(1)
    enlarged = (1 - leverage * (1 - drawn.chance)).clip(min=0.05) ** -0.5
    return Guess(values, (y_left - weight * f_left) * enlarged, y_left * enlarged)


def estimate_coefficients(
    terms: Terms,
    probabilities: np.ndarray,
    sample: Sample,
    votes: np.ndarray,
    clusters: np.ndarray | None = None,
    logistic: bool = False,
    uses_model: bool = True,
) -> Coefficients | None:
    """`probabilities` is (N,) and `votes` (n,), for one label. None where a coefficient would be infinite."""
    is_drawn = sample.chance < 1
    drawn, guess = sample[is_drawn], Guess(np.zeros(len(terms)), np.zeros(0), np.zeros(0))
    if len(drawn):
        guess = guess_votes(terms, probabilities, drawn, votes[is_drawn], uses_model)
    y = guess.values.copy()
    y[sample.rows] += (votes - y[sample.rows]) / sample.chance
    fit = solve(terms, y, logistic)
    if fit is None:
        return None
    y[drawn.rows] = guess.values[drawn.rows] + guess.errors / drawn.chance

    whiten = np.linalg.inv(np.linalg.cholesky(terms.gram(fit.slope))).T  # (P, P): x @ whiten has the Gram matrix I
    contrasts = terms.to_units @ whiten
    plain, variance, freedom = sandwich(terms, y - fit.fitted, fit.slope, whiten, clusters)
    N, P = len(terms), len(whiten)
    if clusters is not None:
        plain *= (clusters.max() + 1) / clusters.max() * (N - 1) / (N - P)
    elif not logistic:  # statsmodels leaves this out of a logistic regression's HC1
        plain *= N / (N - P)

    growth, narrowing, share = {-1: np.zeros(P), 1: np.zeros(P)}, np.ones(P), np.zeros(P)
    if len(drawn):
        pull = terms.matrix(drawn.rows) @ whiten @ contrasts.T / drawn.chance[:, None]
        room = (1 - guess.values.min()).clip(0, 1), guess.values.max().clip(0, 1)
        doubt = Doubt(drawn, pull, guess.errors[:, None], *room)
        alone = replace(doubt, errors=guess.errors_alone[:, None]).variance
        narrowing = np.where(alone > 1e-20, ratio(doubt.variance, alone), 1)
        variance = np.maximum(variance, doubt.variance)  # a few clusters can hide what the rows show
        share = ratio(doubt.variance, variance)
        rows = doubt.effective_rows(None if clusters is None else clusters[drawn.rows])
        freedom = np.minimum(freedom, np.maximum(rows - 1, 1) / share.clip(min=1e-3) ** 2)
        if not logistic:  # log-odds are near enough to symmetric
            growth = {side: doubt.growth(side) * np.where(variance > 1e-20, share, 1) for side in growth}

    estimate = terms.to_units @ fit.coefficients
    t = np.array([t_95(round(x, 2)) if x > 0 else np.nan for x in freedom])
    low, high = (estimate + side * distance_to_end(variance, growth[side], t) for side in (-1, 1))
    at_zero = variance + np.where(estimate > 0, growth[-1], growth[1]) * np.abs(estimate)
    statistics = np.abs(estimate) / np.sqrt(at_zero.clip(min=1e-24))
    p_value = np.array([t_tail(*pair) if pair[1] > 0 else np.nan for pair in zip(statistics, freedom, strict=True)])
    return Coefficients(estimate, np.sqrt(plain), low, high, p_value, narrowing, share)


def sandwich(
    terms: Terms, residuals: np.ndarray, slope: np.ndarray, whiten: np.ndarray, clusters: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each (P,): White's variance; Bell and McCaffrey's (2002), which makes up for the fit; and its degrees of freedom.

    The last is NaN for a coefficient that rests on one cluster, whose own luck nothing can show.
    """
    contrasts, P = terms.to_units @ whiten, len(whiten)
    count = len(terms) if clusters is None else clusters.max() + 1
    is_exact = count * P**2 <= MOST_EXACT
    plain, variance, trace, squares = np.zeros((4, P))
    overlap = np.zeros((P, P, P)) if is_exact else None
    for rows, starts in cluster_blocks(len(terms), clusters):
        q = terms.matrix(rows) @ whiten
        scores, q = np.add.reduceat(q * residuals[rows, None], starts), q * np.sqrt(slope[rows, None])
        plain += ((scores @ contrasts.T) ** 2).sum(0)
        if overlap is None:
            leverage = np.add.reduceat((q**2).sum(1), starts) if clusters is None else np.zeros(len(starts))
            is_free = leverage[:, None] < 1 - 1e-9
            variance += ratio((scores @ contrasts.T) ** 2 * is_free, 1 - leverage[:, None]).sum(0)
            own = np.add.reduceat((q @ contrasts.T) ** 2, starts) * is_free
        else:
            grams = q[:, :, None] * q[:, None] if len(starts) == len(q) else [x.T @ x for x in np.split(q, starts[1:])]
            leverage, axes = np.linalg.eigh(grams)  # (G, P) and (G, P, P)
            root = np.where(leverage < 1 - 1e-9, (1 - leverage).clip(min=1e-9) ** -0.5, 0)[:, None]
            along = contrasts @ axes * root  # (G, coefficient, axis)
            variance += ((along * (scores[:, None] @ axes)).sum(2) ** 2).sum(0)
            shared = (along * leverage[:, None]) @ axes.mT
            overlap += shared.transpose(1, 2, 0) @ shared.transpose(1, 0, 2)
            own = (along**2 * (leverage * (1 - leverage))[:, None]).sum(2)
            squares -= ((shared**2).sum(2) ** 2).sum(0)  # `overlap` has each cluster with itself too
        trace += own.sum(0)
        squares += (own**2).sum(0)
    freedom = ratio(trace**2, squares if overlap is None else squares + (overlap**2).sum((1, 2)))
    return plain, variance, np.where(trace > 0.9 * (contrasts**2).sum(1), freedom.clip(min=1), np.nan)


def cluster_blocks(size: int, clusters: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that are whole clusters, one after another, and where among them each cluster starts."""
    order = np.arange(size) if clusters is None else np.argsort(clusters, kind="stable")
    starts = order if clusters is None else np.flatnonzero(np.diff(clusters[order], prepend=-1))
    cuts = np.flatnonzero(np.diff(starts // BLOCK, prepend=-1))
    for first, stop in pairwise([*cuts, len(starts)]):
        yield order[starts[first] : starts[stop] if stop < len(starts) else size], starts[first:stop] - starts[first]
