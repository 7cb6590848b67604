"""Is one system better than another, or is the gap only the luck of the test sample and of the seeds?

A system is a list of Outcomes, one for each seed, all on the same test documents.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stance.reports.results import Comparison, Difference, Pairing
from stance.scoring.intervals import RESAMPLES, resamples, t_quantile
from stance.scoring.metrics import Outcomes, defined, scores
from stance.studies.grid import MATCHED

HIGHER_IS_BETTER = {"f1": True, "cross_entropy": False}
LEAST_SEEDS = 3  # for a verdict
Cell = tuple[str, bool, str]  # model, chunk, approach


@dataclass(frozen=True)
class Estimate:
    by_seed: np.ndarray  # (seeds,) the score on the test set
    by_resample: np.ndarray  # (resamples,) the mean over seeds. Every system gets the same resamples: that pairs them.
    groups: int  # the test set's independent units


def estimates(system: list[Outcomes], groups: list[str], count: int = RESAMPLES) -> dict[str, Estimate]:
    def table(weights: np.ndarray | None) -> list[list[float]]:
        found = [scores(outcomes, weights) for outcomes in system]
        return [[row[metric] for row in found] for metric in HIGHER_IS_BETTER]

    whole = np.array(table(None))  # (metrics, seeds)
    drawn = np.array([table(weights) for weights in resamples(groups, count)]).reshape(-1, *whole.shape).mean(2)
    return {metric: Estimate(whole[m], drawn[:, m], len(set(groups))) for m, metric in enumerate(HIGHER_IS_BETTER)}


def compare(a: Estimate, b: Estimate, higher_is_better: bool) -> Difference:
    """a - b, give or take sqrt((t_sample se_sample)^2 + (t_seeds se_seeds)^2).

    se_sample is the spread of the paired bootstrap; se_seeds^2 = s_a^2 / n_a + s_b^2 / n_b, with Welch's degrees of
    freedom. Each term has its own quantile, so the few seeds cannot borrow certainty from the many documents.
    """
    difference = round(float(a.by_seed.mean() - b.by_seed.mean()), 12)  # rounding error is no difference
    gaps = a.by_resample - b.by_resample
    gaps = gaps[~np.isnan(gaps)]
    if np.isnan(difference) or len(gaps) < 2:
        return Difference(difference=defined(difference), interval=None, verdict=None)
    squared = t_quantile(a.groups - 1) ** 2 * gaps.var(ddof=1)
    terms = [(seeds.var(ddof=1) / len(seeds), len(seeds) - 1) for seeds in (a.by_seed, b.by_seed) if len(seeds) > 1]
    if (variance := sum(term for term, _ in terms)) > 1e-20:
        squared += t_quantile(variance**2 / sum(term**2 / freedom for term, freedom in terms)) ** 2 * variance
    low, high = difference - float(np.sqrt(squared)), difference + float(np.sqrt(squared))

    verdict = None
    if min(len(a.by_seed), len(b.by_seed)) >= LEAST_SEEDS:
        verdict = verdict_of(low, high, higher_is_better)
    return Difference(difference=difference, interval=[low, high], verdict=verdict)


def verdict_of(low: float, high: float, higher_is_better: bool) -> str:
    if low <= 0 <= high:
        return "not distinguishable"
    is_higher = low > 0
    return "better" if is_higher == higher_is_better else "worse"


def pairs(cells: list[Cell]) -> Iterator[tuple[Cell, Cell, Pairing]]:
    """Each approach against the two baselines, then chunking against cutting."""
    for model, chunk, approach in cells:
        for rival in ("baseline", MATCHED):
            if (model, chunk, rival) in cells and approach not in (rival, "baseline"):
                names = Pairing(a=approach, b=rival, model=model, chunk=chunk)
                yield (model, chunk, approach), (model, chunk, rival), names
    for model, chunk, approach in cells:
        if chunk and (model, False, approach) in cells:
            names = Pairing(a=f"{approach}+chunk", b=approach, model=model, chunk=None)
            yield (model, True, approach), (model, False, approach), names


def all_comparisons(systems: dict[Cell, list[Outcomes]], groups: list[str]) -> list[Comparison]:
    found = {cell: estimates(system, groups) for cell, system in systems.items()}
    return [
        Comparison(**names, metric=metric, **compare(found[a][metric], found[b][metric], higher))
        for a, b, names in pairs(list(systems))
        for metric, higher in HIGHER_IS_BETTER.items()
    ]
