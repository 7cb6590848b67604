import numpy as np
import pytest

from stance.paper.scoring import pool_chunks
from tests.helpers import random_passages


def test_chunks_are_pooled_by_length_or_by_vote_in_any_order():
    chunks, passages = np.array([[0.1, 0.9], [0.6, 0.4], [0.7, 0.3]]), random_passages([60, 20, 20])
    mean = pool_chunks(chunks, passages, ["a", "b"])
    assert (mean.label, mean.confidence) == ("b", pytest.approx(0.8))
    assert mean.probabilities == pytest.approx({"a": 0.32, "b": 0.68})
    assert pool_chunks(chunks, passages, ["a", "b"], "vote").label == "a"
    for order in ([0, 1], [1, 0]):  # one chunk each: the higher mean wins, not the first chunk or the first label
        assert pool_chunks(chunks[order], [passages[i] for i in order], ["a", "b"], "vote").label == "b"
