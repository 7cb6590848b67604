"""The few annotators who stand out from the rest by more than luck, and how."""

from statistics import NormalDist

import numpy as np

from stance.scoring.annotators import Consensus, Tallies

LEAST_VOTES = 20  # on documents that others voted on too
LEAST_GAP = 0.1  # in agreement or in a label's share: a smaller one is no news, however certain


def standing_out(tallies: Tallies, consensus: Consensus, labels: list[str]) -> dict[int, str]:
    """An annotator's number -> a description, which opens with 'erratic', 'swaps', 'leans' or 'differs'.

    Among any number of like-minded annotators, chance should single out one in at most one study in twenty.
    """
    judged = np.flatnonzero(tallies.compared >= LEAST_VOTES)
    if len(judged) < 3:  # of two who disagree, neither is the odd one
        return {}
    votes = tallies.compared[judged]
    agreement, lean = tallies.agreement[judged] / votes, tallies.lean[judged] / votes[:, None]
    tests = len(judged) * (1 + 2 * len(labels))
    luck = NormalDist().inv_cdf(1 - 0.05 / tests) * 0.45 / np.sqrt(votes)  # 0.45 is about one vote's deviation
    least = np.maximum(luck, LEAST_GAP)
    agrees_less = np.median(agreement) - agreement > least
    leans = np.abs(lean - np.median(lean, 0)).max(1) > least

    # How far an annotator's votes depend on the true label at all: the mean distance of the rows from their mean.
    confusion = consensus.confusion[judged]
    overall = np.einsum("t,atv->av", consensus.prior, confusion)
    signal = np.abs(confusion - overall[:, None]).sum(2) @ consensus.prior / 2

    found = {}
    for place in np.flatnonzero(agrees_less | leans):
        right = confusion[place].diagonal()
        crossed = confusion[place] + confusion[place].T - right - right[:, None]  # > 0 where two labels change places
        first, second = np.unravel_index(crossed.argmax(), crossed.shape)
        if signal[place] < 0.35 * np.median(signal):
            words = "erratic: the votes barely depend on the document"
        elif crossed.max() > 0.5:
            words = f"swaps {labels[first]!r} and {labels[second]!r}"
        elif leans[place]:
            words = f"leans to {labels[lean[place].argmax()]!r} by {100 * lean[place].max():.0f} points, consistently"
        else:
            words = "differs from the others, in no one direction"
        found[int(judged[place])] = words
    return found
