"""How far a score could move on another test sample: the bootstrap."""

from collections.abc import Iterator

import numpy as np

from stance.scoring.metrics import Outcomes, scores

RESAMPLES = 1000


def resamples(groups: list[str], count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """(N,) weights from drawing whole groups, such as the documents of one text, with replacement."""
    names, group_of = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return
    generator = np.random.default_rng(0)
    for _ in range(count):
        drawn = generator.integers(len(names), size=len(names))
        yield np.bincount(drawn, minlength=len(names))[group_of]


def score_intervals(outcomes: Outcomes, groups: list[str]) -> dict[str, list[float] | None]:
    """Each headline figure's 95% interval."""
    draws = [scores(outcomes, weights) for weights in resamples(groups)]
    intervals = {}
    for key in scores(outcomes):
        values = [draw[key] for draw in draws if not np.isnan(draw[key])]
        intervals[key] = np.percentile(values, [2.5, 97.5]).tolist() if values else None
    return intervals
