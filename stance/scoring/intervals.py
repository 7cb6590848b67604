"""How far a score could move on another test sample: the bootstrap."""

from collections.abc import Callable, Iterator

import numpy as np

RESAMPLES = 1000
RARE_UNDER = 100  # documents


def resamples(groups: list[str], count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """(N,) weights from drawing whole groups, such as the documents of one text, with replacement."""
    names, group_of = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return
    generator = np.random.default_rng(0)
    for _ in range(count):
        drawn = generator.integers(len(names), size=len(names))
        yield np.bincount(drawn, minlength=len(names))[group_of]


def score_intervals(
    score: Callable[[np.ndarray], dict[str, float]], groups: list[str]
) -> dict[str, list[float] | None]:
    """Each figure's 95% interval, which always holds the figure itself. `score` takes the documents' weights."""
    draws = [score(weights) for weights in resamples(groups)]
    intervals: dict[str, list[float] | None] = {}
    for key, estimate in score(np.ones(len(groups))).items():
        values = [draw[key] for draw in draws if not np.isnan(draw[key])]
        intervals[key] = None
        if values and not np.isnan(estimate):
            low, high = np.percentile(values, [2.5, 97.5]).tolist()
            intervals[key] = [min(low, float(estimate)), max(high, float(estimate))]
    return intervals


def rare_labels(sizes: dict[str, int]) -> dict[str, int]:
    """Of the number of documents that each label is the majority of, those too small for a macro average's interval.

    A bootstrap knows only the sample. If a label's four documents are all right, it is right in every resample.
    """
    total = sum(sizes.values())
    return {label: size for label, size in sizes.items() if size < 10 or size < min(RARE_UNDER, total / 10)}
