"""An equation's solution -> its 95% interval, for this corpus alone or for what the corpus is a sample of.

Shapes: N rows, of which n are in the sample; G clusters, which are single rows where none are named.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from stance.findings.equation import Equation, Sample
from stance.numerics import f_tail, ratio, t_quantile, t_tail

LEAST_CHECKED = 20
LEAST_EFFECTIVE = 5  # rows, where a few of the checked ones speak for nearly all the rest
HEAVIEST = 200  # clusters that get Bell and McCaffrey's correction. Each of the others has too small a part to need it
MOST_SCORES = 20_000_000  # in one joint test
SIDES = (-1, 1)
t_95 = cache(t_quantile)


@dataclass(frozen=True)
class Doubt:
    """What the unchecked rows could change in an estimate, which is off by the checked rows' sum of `pull * errors`."""

    sample: Sample
    pull: np.ndarray  # (n,)
    errors: np.ndarray  # (n,)
    room: np.ndarray  # how far an unchecked row's y could be below its guess, and how far above
    unseen: float  # the unchecked rows' squared levers, beyond what the checked ones show of them

    @property
    def unchecked(self) -> np.ndarray:
        return 1 - self.sample.chance

    @property
    def variance(self) -> float:
        """Over the draws."""
        parts, fellows = self.pull * self.errors, self.sample.fellows
        shown = self.unchecked * fellows / np.maximum(fellows - 1, 1) @ (parts * self.sample.centred(parts))
        return max(0, shown) + self.unseen * np.mean(self.errors**2)

    @property
    def parts(self) -> np.ndarray:
        """(n,) each row's in the variance, if all the errors were of one size."""
        return self.unchecked * self.pull**2

    def typical(self, sizes: np.ndarray) -> np.ndarray:
        """A mean in which a row counts by its part in the variance."""
        return ratio(self.unchecked**2 @ sizes**3, self.unchecked @ sizes**2)

    def growth(self, side: int) -> np.ndarray:
        """How fast the variance would grow if the truth lay to that side: the third moment over the second.

        One row with the worst error counts in it, so a sample with no error in it never proves that there are none.
        """
        parts = side * self.unchecked * self.sample.centred(self.pull * self.errors)
        extreme = self.typical(np.outer(side * self.pull, SIDES * self.room).max(1).clip(min=0))
        cubes = (parts**3).sum() + extreme**3
        # On the short side of a rare label, one or two rows are too few to narrow the interval by.
        return ratio(cubes, parts @ parts + (extreme**2 if cubes > 0 else 2 * self.typical(abs(self.pull)) ** 2))


def effective_count(parts: np.ndarray) -> float:
    """As many equal parts would give their sum as surely (Satterthwaite; Kish)."""
    return float(ratio(parts.sum() ** 2, parts @ parts))


def doubt_of(equation: Equation, lever: np.ndarray) -> Doubt:
    room = np.array([equation.guess.max(), 1 - equation.guess.min()])
    # A few rows may have most of the weight. The sample tends to miss them, but their weight is known.
    sample, pull = equation.sample, equation.pull(lever)
    unseen = lever @ lever - lever[sample.rows] @ (lever[sample.rows] + pull * (1 - sample.chance))
    return Doubt(sample, pull, equation.errors, room, max(unseen, 0) if (sample.chance < 1).any() else 0)


def distance_to_end(variance: float, growth: np.ndarray, t: float, bend: np.ndarray | float = 0) -> np.ndarray:
    """Solves d^2 = t^2 (variance + growth d - bend d^2): as in Wilson's interval, the far end's variance counts."""
    half, scale = t**2 * growth / 2, 1 + t**2 * bend
    return (half + np.sqrt(half**2 + scale * t**2 * variance)) / scale


def rows_needed(checked: int, size: int, variance_ratio: float) -> float:
    """The sample that would have that multiple of this one's variance, which goes as 1/n - 1/N."""
    return 1 / (1 / size + variance_ratio * (1 / checked - 1 / size))


class Figure(NamedTuple):
    """What is undefined is NaN."""

    estimate: float
    ends: np.ndarray  # (2,)
    doubt: Doubt
    p_value: float = np.nan
    standard_error: float = np.nan
    variance: float = np.nan  # behind the interval
    freedom: float = 0  # its degrees, where the figure may enter a joint test
    scores: np.ndarray = np.zeros(0)  # (G,) whose squares add up to the standard error's

    @property
    def share(self) -> float:
        """That the unchecked rows have in its variance."""
        return self.doubt.variance / self.variance if self.variance > 1e-20 else 1

    @property
    def interval(self) -> list[float] | None:
        return self.ends.tolist() if np.isfinite(self.ends).all() else None


def corpus_figure(equation: Equation) -> Figure:
    """A share of this very corpus, in which only the unchecked rows are uncertain."""
    rows, w = equation.sample.rows, equation.w
    doubt, unchecked = doubt_of(equation, w / w.sum()), np.delete(w, rows) / w.sum()
    bounds = w[rows] @ equation.y / w.sum() + np.array(
        [0, unchecked.sum()]
    )  # if no other row had the label, or all had
    estimate = equation.fit.coefficients[0].clip(*bounds)
    # Unequal chances cost degrees of freedom. Unequal weights cost fewer, since `unseen` allows for them.
    effective = min(effective_count(ratio(doubt.parts, w[rows] ** 2)), effective_count(np.sqrt(doubt.parts)))
    if effective < LEAST_EFFECTIVE - 1e-9:
        return Figure(estimate, bounds * (np.nan if len(unchecked) else 1), doubt)

    t, variance = t_95(round(effective - 2, 1)), doubt.variance * (effective - 1) / (effective - 2)
    bend = doubt.parts.sum() / doubt.pull[doubt.unchecked > 0].sum() ** 2
    distances = distance_to_end(variance, np.array([doubt.growth(side) for side in SIDES]), t, bend)
    distances += doubt.room * unchecked.max() * len(rows) / len(w)  # of a few unchecked rows, one may be extreme
    return Figure(estimate, (estimate + SIDES * distances).clip(*bounds), doubt)


def robust_figure(contrast: np.ndarray, clusters: np.ndarray, are_copies: bool, equation: Equation) -> Figure:
    """`contrast @ coefficients`, where the corpus is itself a sample: White's sandwich, with y* in the place of y.

    `clusters` is (N,), and `are_copies` says that each one's rows have one text.
    """
    equation = equation.solvable
    fit, rows, chance = equation.fit, equation.sample.rows, equation.sample.chance
    estimate, (base, lever) = contrast @ fit.coefficients, equation.influence(contrast)
    doubt = doubt_of(equation, lever)
    doubt = replace(doubt, errors=equation.enlarged_errors, room=doubt.room.clip(0, 1))

    influence = base + lever * equation.guess
    influence[rows] += doubt.pull * doubt.errors
    scores = np.bincount(clusters, influence)  # (G,)
    N, G = len(lever), len(scores)
    usual = G / (G - 1) * (N - 1) / (N - len(contrast)) if G < N or not equation.logistic else 1  # as in statsmodels
    plain = usual * float(scores @ scores)
    scales, freedom = bell_mccaffrey(equation, contrast, clusters)
    if not freedom:
        return Figure(estimate, np.full(2, np.nan), doubt)

    variance = max(scales @ scores**2, doubt.variance)  # a few clusters can hide what the rows show
    if equation.is_penalised:  # rows that all lack the label have no residuals to speak of
        plain = max(plain, float(np.take(fit.slope, rows) @ doubt.pull**2))
        variance = max(variance, plain)
    if are_copies and equation.outcome is None:
        # A few texts have most of the copies. If by luck they all lack the label, no residual shows that luck.
        spread = np.average((equation.y - fit.fitted[rows]) ** 2, weights=1 / chance)
        variance = max(variance, spread * (np.bincount(clusters, lever) ** 2 @ (np.bincount(clusters) > 1)))

    share = doubt.variance / variance if variance > 1e-20 else 1.0
    if doubt.unchecked.any():
        freedom = min(
            freedom, max(effective_count(np.bincount(clusters[rows], doubt.parts)) - 1, 1) / max(share, 1e-3) ** 2
        )
    growth = np.array([doubt.growth(side) for side in SIDES]) * share
    growth *= not equation.logistic and equation.outcome is None  # only a share's variance follows its size
    ends = estimate + SIDES * distance_to_end(variance, growth, t_95(round(freedom, 2)))
    variance_at_zero = variance + growth[int(estimate <= 0)] * abs(estimate)
    p_value = t_tail(abs(estimate) / max(variance_at_zero, 1e-24) ** 0.5, freedom)
    # Merging clusters leaves a joint test valid, and bounds the memory.
    scores = np.bincount(np.arange(G) % (MOST_SCORES // equation.guide.width), scores * usual**0.5)
    return Figure(estimate, ends, doubt, p_value, plain**0.5, variance, freedom * (not equation.is_penalised), scores)


def bell_mccaffrey(equation: Equation, contrast: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, float]:
    """A fit shrinks its own residuals. (G,) what makes up for that in each squared score, and the degrees of freedom.

    After Bell and McCaffrey (2002), from the scores' covariance as it would be if the rows were independent. A figure
    that rests on one cluster, whose own luck nothing can show, has no degrees of freedom.
    """
    x, w, (_, bread, _, slope, _) = equation.regressors, equation.w, equation.fit
    lever = w * x.times(bread @ contrast)
    sizes = np.bincount(clusters, lever**2 * slope)  # (G,) each score's variance, but for the fit
    heavy, light = np.split(np.argsort(-sizes), [HEAVIEST])
    place = np.full(len(sizes), len(heavy))
    place[heavy] = range(len(heavy))
    plain, weighted = (x.sums(lever * slope * u, place[clusters], len(heavy) + 1)[:-1] for u in (1, w))  # (heavy, P)
    plain = plain @ bread
    shared = plain @ weighted.T
    covariance = np.diag(sizes[heavy]) - shared - shared.T + plain @ equation.meat @ plain.T

    scales, left = np.full(len(sizes), len(w) / (len(w) - x.width)), covariance.diagonal()
    is_lost = left < 0.1 * sizes[heavy]
    scales[heavy] = ratio(sizes[heavy], left) * ~is_lost
    freedom = (sizes.sum() - sizes[heavy] @ is_lost) ** 2
    freedom = ratio(freedom, scales[heavy] @ covariance**2 @ scales[heavy] + sizes[light] @ sizes[light])
    return scales, max(float(freedom), 1) if sizes[heavy] @ is_lost < 0.1 * sizes.sum() else 0


def with_gaps(figure_of: Callable[[Equation], Figure], equation: Equation) -> Figure:
    """Rows that were passed over may be the hard ones. The interval holds any votes that they could have had.

    At each end, every gap has all its votes for the label, or none, whichever moves the figure that way (Manski, 1989).
    """
    figure, is_gap = figure_of(equation), np.isnan(equation.votes)
    if not is_gap.any():
        return figure
    least, most = (
        figure_of(replace(equation, votes=np.where(is_gap, side * figure.doubt.pull > 0, equation.y))) for side in SIDES
    )
    ends = np.stack([least.ends, figure.ends, most.ends])
    p_value = np.max([least.p_value, figure.p_value, most.p_value, least.estimate * most.estimate <= 0])
    return figure._replace(ends=np.array([ends.min(), ends.max()]), p_value=p_value, freedom=0)


def joint_p_value(figures: list[Figure], equation: Equation, clusters: np.ndarray) -> float:
    """That all of these are zero, by Wald's F. With every row checked, it is statsmodels' and Stata's.

    That test needs several degrees of freedom for each figure. With fewer, or with gaps, Bonferroni's bound stands in.
    """
    count, freedom = len(figures), min(figure.freedom for figure in figures)
    N, G, is_census = len(clusters), clusters.max() + 1, equation.sample.checked == len(clusters)
    if freedom < (5 if is_census else 10) * max(count, 2) or (count == 1 and not is_census):
        return np.minimum(1, count * np.min([figure.p_value for figure in figures]))

    def statistic(scores: np.ndarray) -> float:
        sizes = np.linalg.norm(scores, axis=1).clip(min=1e-150)  # the figures may differ in their units
        z = np.array([figure.estimate for figure in figures]) / sizes
        return float(z @ np.linalg.solve(scores @ scores.T / sizes / sizes[:, None] + 1e-12 * np.eye(count), z)) / count

    wald = statistic(np.stack([figure.scores for figure in figures]))
    if is_census:
        return f_tail(wald, count, G - 1 if G < N else N - equation.x.width)
    wald *= min(figure.standard_error**2 / max(figure.variance, 1e-24) for figure in figures) * (G - count) / (G - 1)
    # A category whose checked rows all lack a rare label shows no variance. So the pooled one must agree.
    pooled = np.stack([figure.doubt.pull for figure in figures]) * np.std(equation.enlarged_errors)
    return f_tail(min(wald, statistic(pooled)), count, freedom)
