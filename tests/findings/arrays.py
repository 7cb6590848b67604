"""The estimator without the reading of files, for simulations that need a thousand trials."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from stance.findings.design import Design
from stance.findings.groups import model_weights, shares_in


class Shares(NamedTuple):
    share: np.ndarray  # each (K,)
    low: np.ndarray
    high: np.ndarray
    worth: np.ndarray


def shares_of(probabilities, rows, votes, strata=None, weights=None):
    """Of one group. `rows` are in order."""
    one, ones = np.zeros(len(probabilities), dtype=int), np.ones(len(probabilities))
    sample = Design(rows, one if strata is None else strata, ones).sample(votes)
    group = SimpleNamespace(
        sample=sample, probabilities=probabilities, is_covered=ones > 0, weights=ones if weights is None else weights
    )
    return Shares(*shares_in(group, model_weights(group, one)).T)
