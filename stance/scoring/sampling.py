"""The one estimator behind shares and regressions: design-based supervised learning (Egami et al., 2023).

People voted on n of N rows, each drawn with a known chance. With y a row's share of votes and g a guess at it,

    y* = g + (y - g) / chance   where the row is checked,   y* = g   elsewhere

is y on average over the draws, however poor the guess. The guess is the model's probability f times a fitted weight,
plus what the groups or terms say of y - weight * f. For a mean, that is PPI++ (Angelopoulos, Duchi and Zrnic, 2023).
Shapes: n checked rows; J figures, such as labels or coefficients.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from stance.numerics import ratio, sums_by, t_quantile

LEAST_CHECKED = 20


@dataclass(frozen=True)
class Sample:
    """Checked rows. Those of a stratum are a random sample of it."""

    rows: np.ndarray  # (n,) their numbers among the N
    chance: np.ndarray  # (n,)
    stratum: np.ndarray  # (n,)
    fellows: np.ndarray  # (n,) how many were checked in the whole stratum

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> "Sample":
        return Sample(self.rows[which], self.chance[which], self.stratum[which], self.fellows[which])


def stratified_sample(strata: np.ndarray, rows: np.ndarray, odds: np.ndarray | None = None) -> Sample:
    """`strata` is (N,), each row's number from 0. `odds` is (n,), where a stratum's rows differ in their chances.

    The chances are scaled so that a stratum's checked rows stand for just as many rows as it has.
    """
    stratum, odds = strata[rows], np.ones(len(rows)) if odds is None else odds
    fellows, sizes = np.bincount(stratum)[stratum], np.bincount(strata)[stratum]
    chance = odds * np.bincount(stratum, 1 / odds)[stratum] / sizes
    return Sample(rows, np.where(fellows == sizes, 1, chance.clip(max=1)), stratum, fellows)


def centred_in_strata(values: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Each row less its stratum's mean, and those means. A stratum's rows outside `sample` count as zeros.

    One row alone says nothing of its stratum's mean, which is then taken as zero.
    """
    stratum = np.unique(sample.stratum, return_inverse=True)[1]
    means = sums_by(stratum, values)[stratum] / sample.fellows[:, None] * (sample.fellows > 1)[:, None]
    return values - means, means


def model_weight(votes: np.ndarray, predicted: np.ndarray, sample: Sample) -> np.ndarray:
    """(J,) the slope of the votes on the predictions, of which the groups' or terms' part has been taken out.

    It is fitted across the strata: in each small one it would be biased, and many such biases do not cancel.
    """
    (y, _), (f, _) = centred_in_strata(votes, sample), centred_in_strata(predicted, sample)
    unchecked = 1 / sample.chance - 1  # rows that each one speaks for
    slope = unchecked @ (y * f) / (unchecked @ f**2).clip(min=1e-12)
    return slope.clip(0, 1 + len(sample) / unchecked.sum())


@dataclass(frozen=True)
class Doubt:
    """What the unchecked rows could change in J estimates, each a sum of the checked rows' `pull * errors`."""

    sample: Sample  # with no row whose chance is 1
    pull: np.ndarray  # (n, J)
    errors: np.ndarray  # (n, J) or (n, 1): y - g
    above: np.ndarray | float  # how far an unchecked row's y could be above its g
    below: np.ndarray | float

    @cached_property
    def unchecked(self) -> np.ndarray:
        return 1 - self.sample.chance

    @cached_property
    def variance(self) -> np.ndarray:
        """(J,) over the draws."""
        parts, fellows = self.pull * self.errors, self.sample.fellows
        centred, _ = centred_in_strata(parts, self.sample)
        return ((self.unchecked * fellows / np.maximum(fellows - 1, 1)) @ (parts * centred)).clip(min=0)

    def effective_rows(self, clusters: np.ndarray | None = None) -> np.ndarray:
        """(J,) as many rows, or clusters, of equal pull would give the variance as surely (Satterthwaite)."""
        parts = self.unchecked[:, None] * self.pull**2
        parts = parts if clusters is None else sums_by(clusters, parts)
        return ratio(parts.sum(0) ** 2, (parts**2).sum(0))

    def typical(self, sizes: np.ndarray) -> np.ndarray:
        """(n, J) -> (J,) a mean in which a row counts by its part in the variance."""
        return ratio(self.unchecked**2 @ sizes**3, self.unchecked @ sizes**2)

    def extreme(self, side: int) -> np.ndarray:
        """(J,) how far one row with the worst error would move the estimate up, for side 1, or down, for -1."""
        return self.typical(np.maximum(side * self.pull * self.above, -side * self.pull * self.below).clip(min=0))

    def growth(self, side: int) -> np.ndarray:
        """(J,) how fast the variance would grow if the truth lay to that side: the third moment over the second.

        One extreme row counts in it, so a sample with no error in it never proves that there are none.
        """
        parts = side * self.unchecked[:, None] * centred_in_strata(self.pull * self.errors, self.sample)[0]
        extreme, unit = self.extreme(side), self.typical(np.abs(self.pull))
        cubes = (parts**3).sum(0) + extreme**3
        # On the short side of a rare label, one or two rows are too few to narrow the interval by.
        return ratio(cubes, (parts**2).sum(0) + np.where(cubes > 0, extreme**2, 2 * unit**2))


def distance_to_end(
    variance: np.ndarray, growth: np.ndarray, t: np.ndarray | float, bend: np.ndarray | float = 0
) -> np.ndarray:
    """Solves d^2 = t^2 (variance + growth d - bend d^2): as in Wilson's interval, the far end's variance counts."""
    half, scale = t**2 * growth / 2, 1 + t**2 * bend
    return (half + np.sqrt(half**2 + scale * t**2 * variance)) / scale


def rows_needed(checked: int, size: int, variance_ratio: float) -> float:
    """The sample that would have that multiple of this one's variance, which goes as 1/n - 1/N."""
    return 1 / (1 / size + variance_ratio * (1 / checked - 1 / size))


@cache
def t_95(freedom: float) -> float:
    return t_quantile(freedom)


def sampling_gap(probabilities: np.ndarray, checked: np.ndarray) -> float:
    """Wilcoxon's |z| between the checked rows and the rest: the largest, over each label's and the top probability."""
    N, n, largest = len(probabilities), len(checked), 0.0
    for values in [*probabilities.T, probabilities.max(1, initial=0)]:
        in_order = np.sort(values)
        ranks = (np.searchsorted(in_order, values, "left") + np.searchsorted(in_order, values, "right")) / 2
        if 0 < n < N and ranks.var() > 0:
            largest = max(
                largest, abs(ranks[checked].mean() - ranks.mean()) / np.sqrt(ranks.var(ddof=1) * (1 / n - 1 / N))
            )
    return largest
