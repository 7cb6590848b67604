"""Least squares and logistic regression on the y* of sampling.py.

Shapes: N rows, of which n are checked; P coefficients.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stance.numerics import ratio, t_tail
from stance.scoring.sampling import Doubt, Sample, distance_to_end, model_weight, t_95
from stance.scoring.sandwich import sandwich, squared_pulls
from stance.scoring.terms import Terms


class Coefficients(NamedTuple):
    estimate: np.ndarray  # each (P,), and NaN where it is undefined
    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray
    narrowing: np.ndarray  # the variance from unchecked rows, over what it would be with no model
    checking_share: np.ndarray  # that variance, over the whole
    is_penalised: np.ndarray  # it is Firth's, from the checked rows alone


class Fit(NamedTuple):
    coefficients: np.ndarray  # (P,) of the standardised terms
    fitted: np.ndarray  # (N,)
    slope: np.ndarray  # (N,) of the fitted value in x . coefficients


def expit(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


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
        fitted = expit(linear)
        fit = Fit(coefficients, fitted, (fitted * (1 - fitted)).clip(min=1e-12))
        if np.abs(step).max() < 1e-6:
            return fit
    return None


def fit_checked(x: np.ndarray, y: np.ndarray, chance: np.ndarray, logistic: bool) -> np.ndarray:
    """(P,) from the checked rows alone. Firth's (1993) penalty keeps log-odds finite, however rare the label."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(100):
        fitted = expit(x @ coefficients) if logistic else x @ coefficients
        slope = fitted * (1 - fitted) if logistic else np.ones(len(y))
        pull = np.linalg.pinv((x.T * slope / chance) @ x, rcond=1e-10, hermitian=True) @ (x.T / chance)  # (P, n)
        if not logistic:
            return pull @ y
        leverage = slope * (x * pull.T).sum(1)
        step = pull @ (y - fitted + leverage * (0.5 - fitted))
        coefficients += step / max(1.5, np.abs(x @ step).max() / 2)  # a whole step overshoots where leverage is high
        if np.abs(step).max() < 1e-5:
            break
    return coefficients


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
    are_copies: bool = False,
) -> Coefficients:
    """`probabilities` is (N,) and `votes` (n,), for one label, with NaN in a row that was passed over.

    `are_copies` says that each cluster's rows have one text.
    """
    is_drawn, is_gap, x = sample.chance < 1, np.isnan(votes), terms.matrix(sample.rows)
    if is_gap.any():
        can_weigh = uses_model and (is_drawn & ~is_gap).any()
        likeliest = guess_votes(terms, probabilities, sample[~is_gap], votes[~is_gap], can_weigh).values
        votes = np.where(is_gap, likeliest[sample.rows].clip(0, 1), votes)
    drawn, guess = sample[is_drawn], Guess(np.zeros(len(terms)), np.zeros(0), np.zeros(0))
    if len(drawn):
        guess = guess_votes(terms, probabilities, drawn, votes[is_drawn], uses_model)

    def corrected(guess: Guess) -> np.ndarray:
        y = guess.values.copy()
        y[sample.rows] += (votes - y[sample.rows]) / sample.chance
        return y

    fit = solve(terms, corrected(guess), logistic)
    is_penalised = fit is None
    if fit is None:  # some category's share is at or beyond 0 or 1
        coefficients = fit_checked(x, votes, sample.chance, logistic)
        fitted = expit(terms.times(coefficients))
        fit, errors = Fit(coefficients, fitted, fitted * (1 - fitted)), votes[is_drawn] - fitted[drawn.rows]
        guess = Guess(fitted, errors, errors)
    y = corrected(guess)
    y[drawn.rows] = guess.values[drawn.rows] + guess.errors / drawn.chance

    whiten = np.linalg.inv(np.linalg.cholesky(terms.gram(fit.slope))).T  # (P, P): x @ whiten has the Gram matrix I
    contrasts = terms.to_units @ whiten
    plain, variance, freedom = sandwich(terms, y - fit.fitted, fit.slope, whiten, clusters)
    N, P = len(terms), len(whiten)
    if clusters is not None:
        plain *= (clusters.max() + 1) / clusters.max() * (N - 1) / (N - P)
    elif not logistic:  # statsmodels leaves this out of a logistic regression's HC1
        plain *= N / (N - P)
    if is_penalised:  # rows that all lack the label have no residuals to speak of
        pull = x @ whiten @ contrasts.T / sample.chance[:, None]
        plain, variance = (np.maximum(own, fit.slope[sample.rows] @ pull**2) for own in (plain, variance))

    if are_copies and clusters is not None:
        # A few texts have most of the copies. If by luck they all lack the label, their residuals hide that luck.
        spread = np.average((votes - fit.fitted[sample.rows]) ** 2, weights=1 / sample.chance)
        variance = np.maximum(variance, spread * squared_pulls(terms, whiten @ contrasts.T, clusters))

    growth, narrowing, share = {-1: np.zeros(P), 1: np.zeros(P)}, np.ones(P), np.zeros(P)
    if len(drawn):
        pull = x[is_drawn] @ whiten @ contrasts.T / drawn.chance[:, None]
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

    slack = {-1: np.zeros(P), 1: np.zeros(P)}
    if is_gap.any():
        pull = x[is_gap] @ whiten @ contrasts.T / sample.chance[is_gap, None]
        variance += np.maximum(votes[is_gap], 1 - votes[is_gap]) ** 2 @ pull**2
        slack = {side: slack_of_gaps(terms, sample, votes, is_gap, side * pull, logistic) * side for side in slack}

    estimate = terms.to_units @ fit.coefficients
    t = np.array([t_95(round(x, 2)) if x > 0 else np.nan for x in freedom])
    low, high = (estimate + side * (slack[side] + distance_to_end(variance, growth[side], t)) for side in (-1, 1))
    distance = (np.abs(estimate) - np.where(estimate > 0, slack[-1], slack[1])).clip(min=0)
    at_zero = variance + np.where(estimate > 0, growth[-1], growth[1]) * distance
    statistics = distance / np.sqrt(at_zero.clip(min=1e-24))
    p_value = np.array([t_tail(*pair) if pair[1] > 0 else np.nan for pair in zip(statistics, freedom, strict=True)])
    error = np.where(np.isnan(t), np.nan, np.sqrt(plain))
    return Coefficients(estimate, error, low, high, p_value, narrowing, share, np.full(P, is_penalised))


def slack_of_gaps(
    terms: Terms, sample: Sample, votes: np.ndarray, is_gap: np.ndarray, pull: np.ndarray, logistic: bool
) -> np.ndarray:
    """(P,) how far each coefficient moves if the rows that were passed over have the label just where `pull` > 0."""
    x, filled = terms.matrix(sample.rows), votes.copy()
    likeliest = terms.to_units @ fit_checked(x, votes, sample.chance, logistic)
    moved = np.zeros(len(likeliest))
    for place, own in enumerate(pull.T):
        filled[is_gap] = own > 0
        moved[place] = terms.to_units[place] @ fit_checked(x, filled, sample.chance, logistic) - likeliest[place]
    return moved
