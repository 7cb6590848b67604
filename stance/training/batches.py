"""Examples -> shuffled batches. A batch's size is counted in votes, so `soft` takes as many steps as `multi`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, count, islice

import numpy as np

from stance.settings import Recipe
from stance.training.perspectives import DocumentExample, Example, passages_of


def epoch_batches(votes: np.ndarray, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """Shuffle the examples, and start a batch after every `batch_size` votes. `votes` has each example's number."""
    order = np.random.default_rng([seed, epoch]).permutation(len(votes))
    votes_before = np.cumsum(votes[order]) - votes[order]
    batch_number = votes_before // batch_size
    batch_starts = np.flatnonzero(np.diff(batch_number)) + 1
    return np.split(order, batch_starts)


def epochs(examples: Sequence[Example | DocumentExample], settings: Recipe) -> Iterator[list[np.ndarray]]:
    """Each epoch's batches, as the examples' numbers, without end."""
    sizes = np.array([size_of(example, settings.batch_by) for example in examples])
    for epoch in count():
        yield epoch_batches(sizes, settings.batch_size, settings.seed, epoch)


def size_of(example: Example | DocumentExample, batch_by: str) -> int:
    return {"votes": example.votes, "examples": 1, "chunks": len(passages_of(example))}[batch_by]


def validation_steps(examples: Sequence[Example | DocumentExample], settings: Recipe) -> list[int]:
    """The steps after which to validate. The last one ends the run."""
    if settings.max_steps is None:
        steps_in_epoch = [len(batches) for batches in islice(epochs(examples, settings), settings.epochs)]
        return list(accumulate(steps_in_epoch))
    times = min(settings.epochs, settings.max_steps)
    return [settings.max_steps * (i + 1) // times for i in range(times)]
