"""Is one system better than another, or is the gap only the luck of the test sample and of training?

A system is a Trial for each seed, all on the same test documents. docs/study.md has the formulas, and their simulation.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypedDict

import numpy as np

from stance.numerics import defined, t_quantile
from stance.paper.documents import SHARES
from stance.paper.scoring import Outcomes, correlation, mean, scores
from stance.prediction.scores import RESAMPLES, resamples
from stance.studies.grid import MATCHED, Cell

HIGHER_IS_BETTER = {"f1": True, "cross_entropy": False, "entropy_correlation": True, "calibrated_cross_entropy": False}
FIRST_METRICS = ("f1", "cross_entropy")  # their rows come before all others, as released
LEAST_TRAININGS = 3  # on each side, for a verdict
# With folds, a document is tested once and also trained on, so its luck counts more than a bootstrap knows.
SAMPLE_INFLATION = 1.5


class Pairing(TypedDict):
    a: str
    b: str
    model: str
    chunk: bool | None  # None where chunking is what is compared


class Difference(TypedDict):
    difference: float | None
    interval: list[float] | None
    verdict: str | None
    adjusted_verdict: str | None


class Comparison(Pairing, Difference):
    metric: str


@dataclass(frozen=True)
class Trial:
    """One seed's predictions: of one run, or of all its folds."""

    outcomes: Outcomes  # as the runs predict
    untempered: Outcomes
    calibrated: Outcomes | None  # None where no temperature was kept
    fold_of: np.ndarray | None = None  # (N,)

    def figures(self, weights: np.ndarray) -> list[float]:
        """In the order of HIGHER_IS_BETTER. A temperature would hide how overconfident an approach leaves a model."""
        found = scores(self.untempered, weights)
        calibrated = mean(self.calibrated.per_document["cross_entropy"], weights) if self.calibrated else np.nan
        return [found["f1"], found["cross_entropy"], correlation(self.outcomes.entropies, weights), calibrated]


@dataclass(frozen=True)
class Estimate:
    by_seed: np.ndarray  # (seeds,) the score on the test set
    by_resample: np.ndarray  # (resamples,) the mean over seeds. Every system gets the same resamples: that pairs them.
    groups: int  # the test set's independent units
    by_fold: np.ndarray | None = None  # (seeds, folds)


def estimates(system: Sequence[Trial], groups: list[str], count: int = RESAMPLES) -> dict[str, Estimate]:
    whole = np.array([trial.figures(np.ones(len(groups))) for trial in system])  # (seeds, metrics)
    draws = [[trial.figures(weights) for trial in system] for weights in resamples(groups, count)]
    drawn = np.array(draws).reshape(-1, *whole.shape).mean(1)  # (resamples, metrics)
    folds = np.array([fold_figures(trial) for trial in system])  # (seeds, folds, metrics)
    return {
        metric: Estimate(whole[:, m], drawn[:, m], len(set(groups)), folds[:, :, m] if folds.size else None)
        for m, metric in enumerate(HIGHER_IS_BETTER)
    }


def fold_figures(trial: Trial) -> list[list[float]]:
    if trial.fold_of is None:
        return []
    return [trial.figures((trial.fold_of == fold).astype(float)) for fold in np.unique(trial.fold_of)]


def compare(a: Estimate, b: Estimate, higher_is_better: bool, comparisons: int = 1) -> Difference:
    """a - b, give or take sqrt(sum of t^2 variance) over the sources of luck.

    Each source has its own quantile, so the few trainings cannot borrow certainty from the many documents.
    """
    difference = round(float(a.by_seed.mean() - b.by_seed.mean()), 12)  # rounding error is no difference
    gaps = a.by_resample - b.by_resample
    gaps = gaps[~np.isnan(gaps)]
    if np.isnan(difference) or len(gaps) < 2:
        return Difference(difference=defined(difference), interval=None, verdict=None, adjusted_verdict=None)
    sample = float(gaps.var(ddof=1))
    if a.by_fold is None or b.by_fold is None:
        sources = [(sample, a.groups - 1.0), *luck_of_seeds(a.by_seed, b.by_seed)]
        trainings = min(len(a.by_seed), len(b.by_seed))
    else:
        sources = [(SAMPLE_INFLATION * sample, a.groups - 1.0), *luck_of_folds(a.by_fold - b.by_fold, sample)]
        trainings = int(np.isfinite(a.by_fold - b.by_fold).sum())

    def interval(level: float) -> list[float]:
        reach = float(np.sqrt(sum(t_quantile(freedom, level) ** 2 * variance for variance, freedom in sources)))
        return [difference - reach, difference + reach]

    def verdict(level: float) -> str | None:
        low, high = interval(level)
        return verdict_of(low, high, higher_is_better) if trainings >= LEAST_TRAININGS else None

    adjusted = verdict(1 - 0.05 / comparisons)  # Bonferroni's correction
    return Difference(difference=difference, interval=interval(0.95), verdict=verdict(0.95), adjusted_verdict=adjusted)


def luck_of_seeds(a: np.ndarray, b: np.ndarray) -> list[tuple[float, float]]:
    """The variance s_a^2 / n_a + s_b^2 / n_b, with Welch's degrees of freedom."""
    terms = [(seeds.var(ddof=1) / len(seeds), len(seeds) - 1) for seeds in (a, b) if len(seeds) > 1]
    variance = sum(term for term, _ in terms)
    return [(variance, variance**2 / sum(term**2 / freedom for term, freedom in terms))] if variance > 1e-20 else []


def luck_of_folds(gaps: np.ndarray, sample: float) -> list[tuple[float, float]]:
    """What the J folds' gaps vary by beyond their test documents' luck, times 1 / J + n_test / n_train.

    The second term is Nadeau and Bengio's (2003): folds share training documents, so their luck does not average out.
    """
    folds, known = gaps.shape[1], gaps[~np.isnan(gaps)]
    if len(known) < 2:
        return []
    training = max(0.0, float(known.var(ddof=1)) - folds * sample)
    trained_on = (folds - 1) * SHARES["train"] / (SHARES["train"] + SHARES["val"])  # in folds
    return [(training * (1 / len(known) + 1 / trained_on), len(known) - 1)]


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


def all_comparisons(systems: Mapping[Cell, dict[int, Trial]], groups: list[str]) -> list[Comparison]:
    """`systems` has each one's trials by seed."""

    @cache
    def estimated(cell: Cell, seeds: tuple[int, ...]) -> dict[str, Estimate]:
        return estimates([systems[cell][seed] for seed in seeds], groups)

    rows = []
    for a, b, names in pairs(list(systems)):
        ours, theirs = tuple(systems[a]), tuple(systems[b])
        if systems[a][ours[0]].fold_of is not None:  # folds are paired, so only seeds that both sides have count
            ours = theirs = tuple(seed for seed in ours if seed in theirs)
        if ours:
            metrics = list(HIGHER_IS_BETTER)
            if not all(trial.calibrated for cell in (a, b) for trial in systems[cell].values()):
                metrics.remove("calibrated_cross_entropy")
            rows += [(names, metric, estimated(a, ours)[metric], estimated(b, theirs)[metric]) for metric in metrics]
    return [
        Comparison(**names, metric=metric, **compare(a, b, HIGHER_IS_BETTER[metric], len(rows)))
        for names, metric, a, b in sorted(rows, key=lambda row: row[1] not in FIRST_METRICS)
    ]
