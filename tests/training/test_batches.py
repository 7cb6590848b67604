import numpy as np
import pytest

from stance.settings import Settings
from stance.training.batches import epoch_batches, validation_steps
from tests.helpers import random_examples


def test_batches_count_votes_and_hold_each_example_once():
    votes = np.full(100, 3)
    batches = epoch_batches(votes, 32, seed=1, epoch=0)
    assert sorted(np.concatenate(batches)) == list(range(100))
    assert len(batches) == len(epoch_batches(np.ones(300), 32, 1, 0)) == 10
    assert {len(batch) for batch in batches[:-1]} == {10, 11}
    assert batches[0].tolist() != epoch_batches(votes, 32, 1, 1)[0].tolist()
    assert [len(batch) for batch in epoch_batches(np.full(3, 50), 32, 1, 0)] == [1, 1, 1]


@pytest.mark.parametrize(
    "max_steps, expected", [(None, [3, 6, 9, 12]), (10, [2, 5, 7, 10]), (2, [1, 2]), (40, [10, 20, 30, 40])]
)
def test_validation_comes_at_even_intervals(max_steps, expected):
    assert validation_steps(random_examples([5] * 6), Settings(batch_size=6, max_steps=max_steps)) == expected
