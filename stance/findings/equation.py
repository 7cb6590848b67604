"""The one estimator behind shares and regressions: design-based supervised learning (Egami et al., 2023 and 2024).

If people had voted on every row, with y a row's share of votes for a label, the coefficients b would solve

    sum of  w x (y - fitted(x . b))  =  0.

They voted on n of the N rows, each drawn with a known chance. With g a guess at y,

    y* = g + (y - g) / chance   where the row is checked,   y* = g   elsewhere

is y on average over the draws, however poor the guess. So y* takes the place of y. A share is that equation with x = 1.
The guess is a model's prediction times a fitted weight, plus what x says of the rest. For a share, that is PPI++
(Angelopoulos, Duchi and Zrnic, 2023). Where y is a term, and a column is explained, the equation holds y^2 too. That is
corrected in the same way, since the square of y* is too large on average.

Shapes: N rows, of which n are in the sample; P coefficients; K labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np


def rows_in(groups: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """Each group's rows, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count).cumsum()[:-1])


@dataclass(frozen=True)
class Sample:
    """Those of a stratum are a random sample of it."""

    rows: np.ndarray  # (n,) their numbers among the N, in order
    chance: np.ndarray  # (n,)
    stratum: np.ndarray  # (n,)
    fellows: np.ndarray  # (n,) how many were taken from the whole stratum
    votes: np.ndarray  # (n, K) shares; NaN in a gap, which is a row that people passed over

    def __getitem__(self, which: np.ndarray) -> "Sample":
        return Sample(*(field[which] for field in vars(self).values()))

    @property
    def has_vote(self) -> np.ndarray:
        return np.isfinite(self.votes.sum(1))

    @property
    def checked(self) -> int:
        return int(self.has_vote.sum())

    def parts(self, groups: np.ndarray) -> Iterator[tuple[np.ndarray, "Sample"]]:
        """Each group's rows, and the sample within them."""
        for rows, places in zip(rows_in(groups), rows_in(groups[self.rows], groups.max() + 1), strict=True):
            yield rows, replace(self[places], rows=np.searchsorted(rows, self.rows[places]))

    def centred(self, values: np.ndarray) -> np.ndarray:
        """(n,) less their strata's means, in which a row outside this sample is a zero. A lone row shows no mean."""
        return values - np.bincount(self.stratum, values)[self.stratum] / self.fellows * (self.fellows > 1)


@dataclass(frozen=True)
class Matrix:
    """x for every row. A term has one entry in a row, as a category's 1 or a slope's number, so only those are held."""

    entries: list[tuple[np.ndarray, np.ndarray]]  # for each term, its (N,) places among the P, and its (N,) values
    width: int

    @staticmethod
    def ones(size: int) -> "Matrix":
        return Matrix([(np.broadcast_to(0, size), np.broadcast_to(1.0, size))], 1)

    def __getitem__(self, rows: np.ndarray) -> "Matrix":
        return Matrix([(places[rows], values[rows]) for places, values in self.entries], self.width)

    def times(self, b: np.ndarray) -> np.ndarray:
        """(N,) x . b"""
        return np.asarray(sum(values * b[places] for places, values in self.entries))

    def sums(self, u: np.ndarray, groups: np.ndarray | int = 0, count: int = 1) -> np.ndarray:
        """(count, P) the sum of u x in each group."""
        total = np.zeros(count * self.width)
        for places, values in self.entries:
            total += np.bincount(groups * self.width + places, u * values, len(total))
        return total.reshape(count, -1)

    def gram(self, w: np.ndarray) -> np.ndarray:
        """(P, P) the sum of w x x'"""
        return np.asarray(sum(self.sums(w * values, places, self.width) for places, values in self.entries))

    def leverage(self, bread: np.ndarray) -> np.ndarray:
        """(N,) x' bread x"""
        return np.asarray(sum(a * b * bread[i, j] for i, a in self.entries for j, b in self.entries))


def inverse(gram: np.ndarray) -> np.ndarray:
    """What the rows cannot tell is left at zero."""
    return np.linalg.pinv(gram, rcond=1e-12, hermitian=True)


def undecided(gram: np.ndarray) -> np.ndarray:
    """(P,) the coefficients that the rows cannot tell."""
    return (inverse(gram) @ gram).diagonal() < 1 - 1e-4


class Fit(NamedTuple):
    coefficients: np.ndarray  # (P,)
    bread: np.ndarray  # (P, P) the inverse of the equation's derivative in them
    fitted: np.ndarray  # (N,)
    slope: np.ndarray | float = 1.0  # (N,) of the fitted value in x . b
    is_finite: bool = True


def least_squares(x: Matrix, y: np.ndarray, w: np.ndarray) -> Fit:
    bread = inverse(x.gram(w))
    coefficients = bread @ x.sums(w * y)[0]
    return Fit(coefficients, bread, x.times(coefficients))


def logistic_at(x: Matrix, coefficients: np.ndarray, w: np.ndarray) -> Fit:
    fitted = (1 + np.tanh(x.times(coefficients) / 2)) / 2
    slope = (fitted * (1 - fitted)).clip(min=1e-12)
    return Fit(coefficients, inverse(x.gram(w * slope)), fitted, slope)


def logistic_fit(x: Matrix, y: np.ndarray, w: np.ndarray, is_penalised: bool = False) -> Fit:
    """By Newton's method. Firth's (1993) penalty keeps the log-odds finite, however rare the label."""
    coefficients = np.zeros(x.width)
    for _ in range(100 if is_penalised else 20):
        fit = logistic_at(x, coefficients, w)
        penalty = w * fit.slope * x.leverage(fit.bread) * (0.5 - fit.fitted) if is_penalised else 0
        score = x.sums(w * (y - fit.fitted + penalty))[0]
        step = fit.bread @ score
        if abs(step).max() < 1e-7 and abs(score).max() < 1e-3 * w.mean():
            return fit
        if is_penalised:  # a whole step overshoots where leverage is high
            step /= max(1.5, abs(x.times(step)).max() / 2)
        coefficients = coefficients + step
    return fit._replace(is_finite=False)


def model_weight(y: np.ndarray, f: np.ndarray, drawn: Sample) -> float:
    """The slope of the votes on the predictions, each (n,), of which the groups' or terms' part has been taken out.

    It is fitted across the strata: in each small one it would be biased, and many such biases do not cancel. It is
    never negative: a prediction that left its own row out leans against that row's votes, which is no knowledge.
    """
    y, f, unchecked = drawn.centred(y), drawn.centred(f), 1 / drawn.chance - 1
    slope = unchecked @ (y * f) / max(unchecked @ f**2, 1e-12)
    return min(slope, 1 + len(y) / unchecked.sum()) if slope > 0 else 0.0


@dataclass(frozen=True)
class Equation:
    """For one label. Its properties are the steps of the method, in order."""

    x: Matrix
    w: np.ndarray  # (N,)
    predictions: np.ndarray  # (N,)
    sample: Sample
    votes: np.ndarray  # (n,) NaN in a gap
    weight: float | None = None  # of the predictions, where it is not to be fitted here
    terms: Matrix | None = None  # x without the controls, which may have no checked rows
    outcome: np.ndarray | None = None  # (N,) Then y is the term after the intercept, whose entries in x are zeros
    logistic: bool = False
    is_penalised: bool = False

    @cached_property
    def guide(self) -> Matrix:
        """What the guess is fitted on."""
        return self.terms or self.x

    @cached_property
    def f(self) -> np.ndarray:
        """(N,) the predictions, times their weight."""
        if self.weight is not None:
            return self.weight * self.predictions
        is_drawn = np.isfinite(self.votes) & (self.sample.chance < 1)
        drawn, x = self.sample[is_drawn], self.guide[self.sample.rows[is_drawn]]
        pair = self.votes[is_drawn], self.predictions[drawn.rows]
        y, f = (own - least_squares(x, own, 1 / drawn.chance).fitted for own in pair)
        return model_weight(y, f, drawn) * self.predictions

    @cached_property
    def y(self) -> np.ndarray:
        """(n,) the votes, with each gap's likeliest."""
        rows, is_gap = self.sample.rows, np.isnan(self.votes)
        if not is_gap.any():
            return self.votes
        f, w = self.f[rows], self.w[rows] / self.sample.chance * ~is_gap
        likeliest = f + least_squares(self.guide[rows], np.nan_to_num(self.votes - f), w).fitted
        return np.where(is_gap, likeliest.clip(0, 1), self.votes)

    @cached_property
    def stands_for(self) -> np.ndarray:
        """(n,) A row that was sure to be taken speaks for itself, and for no other."""
        return self.w[self.sample.rows] / self.sample.chance * (self.sample.chance < 1)

    @cached_property
    def offsets(self) -> Fit:
        """What x says of the predictions' errors."""
        return least_squares(self.guide[self.sample.rows], self.y - self.f[self.sample.rows], self.stands_for)

    @cached_property
    def guess(self) -> np.ndarray:
        """(N,) g"""
        return self.f + self.guide.times(self.offsets.coefficients)

    @cached_property
    def errors(self) -> np.ndarray:
        """(n,) y - g"""
        return self.y - self.guess[self.sample.rows]

    @cached_property
    def enlarged_errors(self) -> np.ndarray:
        """(n,) The guess was fitted to these very rows, so their errors are too small."""
        leverage = self.stands_for * self.guide[self.sample.rows].leverage(self.offsets.bread)
        return self.errors / np.sqrt((1 - leverage * (1 - self.sample.chance)).clip(min=0.05))

    def corrected(self, guess: np.ndarray, known: np.ndarray) -> np.ndarray:
        """(N,) y*, from a guess for every row and what is known of the sample's."""
        rows, corrected = self.sample.rows, guess.copy()
        corrected[rows] += (known - guess[rows]) / self.sample.chance
        return corrected

    @cached_property
    def disagreement(self) -> np.ndarray:
        """(N,) y - y^2, corrected. It is zero where each row has one vote."""
        known = self.y - self.y**2
        return self.corrected(np.full(len(self.w), np.mean(known)), known)

    def with_label(self, y: np.ndarray) -> Matrix:
        return Matrix([*self.x.entries, (np.broadcast_to(1, len(y)), y)], self.x.width)

    def solved_for(self, y: np.ndarray, disagreement: np.ndarray | float) -> Fit:
        """As if every row had that y."""
        if self.outcome is None:
            return (logistic_fit if self.logistic else least_squares)(self.x, y, self.w)
        x = self.with_label(y)
        gram = x.gram(self.w)
        gram[1, 1] = self.w @ (y - disagreement)  # the sum of y^2
        bread = inverse(gram)
        coefficients = bread @ x.sums(self.w * self.outcome)[0]
        return Fit(coefficients, bread, self.x.times(coefficients), 1, bread[1, 1] > 0 and not undecided(gram)[1])

    @cached_property
    def fit(self) -> Fit:
        if self.is_penalised:
            rows = self.sample.rows
            firth = logistic_fit(self.x[rows], self.y, self.w[rows] / self.sample.chance, is_penalised=True)
            return logistic_at(self.x, firth.coefficients, self.w)
        return self.solved_for(self.corrected(self.guess, self.y), 0 if self.outcome is None else self.disagreement)

    @cached_property
    def solvable(self) -> "Equation":
        """Where some category's y* averages 0 or less, its log-odds are infinite. Then the checked rows stand alone."""
        return self if self.fit.is_finite or not self.logistic else replace(self, weight=0, is_penalised=True)

    # What the variances need.

    @cached_property
    def regressors(self) -> Matrix:
        """x, with the label's likeliest entries where it is a term."""
        if self.outcome is None:
            return self.x
        y = self.guess.clip(0, 1)
        y[self.sample.rows] = self.y
        return self.with_label(y)

    @cached_property
    def meat(self) -> np.ndarray:
        """(P, P) the equation's variance, if the rows were independent and each had the variance `slope`."""
        return self.regressors.gram(self.w**2 * self.fit.slope)

    def influence(self, contrast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row moves `contrast @ coefficients` by `base + lever * y*`. Each is (N,)."""
        direction = self.fit.bread @ contrast
        lever = self.w * self.x.times(direction)
        if self.outcome is None:
            return -lever * self.fit.fitted, lever
        # The row's term is (lever + own y) (rest - effect y), in which y^2 is y less the disagreement.
        own, rest, effect = self.w * direction[1], self.outcome - self.fit.fitted, self.fit.coefficients[1]
        return lever * rest + own * effect * self.disagreement, own * (rest - effect) - lever * effect

    def pull(self, lever: np.ndarray) -> np.ndarray:
        """(n,) how far the figure moves with a checked row's y: for the rows that it stands for, and by the guess."""
        x, own = self.guide[self.sample.rows], lever[self.sample.rows] / self.sample.chance
        missed = (self.guide.sums(lever) - x.sums(own))[0]
        return own + self.stands_for * x.times(self.offsets.bread @ missed)
