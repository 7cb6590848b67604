"""The sheets' draws, and how far down people came in each -> the sample, and each of its rows' chance.

A row has two independent random numbers: its lot, and its turn in a sheet. A draw takes the lots of a stratum up to a
cutoff, less those of earlier draws, and people take the turns up to their last vote. In the square of lots and turns
that is a rectangle, and a row's chance is the area that all the draws' rectangles cover.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from stance.numerics import ratio
from stance.scoring.sampling import Sample, stratified_sample
from stance.tables.sheets import turn_of


class Batch(NamedTuple):
    """One draw, over all the copies of its sheet."""

    stratum: np.ndarray  # (N,) -1 for a row that it could not take
    cutoff: np.ndarray  # (N,) the highest lot that it takes there, from 0 to 1
    is_drawn: np.ndarray  # (N,)
    listed: list[int]  # the rows that its sheets have
    voted: set[int]  # those of them that have a vote there


class Design(NamedTuple):
    sample: Sample  # with the rows that were passed over
    is_covered: np.ndarray  # (N,) the sample speaks for it
    is_finished: bool  # no sheet has rows below its last vote


def design_of(batches: Sequence[Batch], lots: np.ndarray, voted: Collection[int]) -> Design:
    """`voted` has the rows with a vote in any sheet."""
    size, rows, floors, shares_done = len(lots), set[int](), [], []
    for batch in batches:
        earlier = [other for other in batches if other is not batch and not other.is_drawn[batch.listed].any()]
        floors.append(np.max([np.zeros(size), *(other.cutoff for other in earlier)], axis=0))
        is_own = batch.is_drawn & ~np.any([np.zeros(size, bool), *(other.is_drawn for other in earlier)], axis=0)
        in_turn = sorted(np.flatnonzero(is_own).tolist(), key=lambda row: turn_of(int(lots[row])))
        end = max((place for place, row in enumerate(in_turn, 1) if row in batch.voted), default=0)
        while end < len(in_turn) and in_turn[end] in voted:
            end += 1
        rows.update(in_turn[:end])
        shares_done.append(end / len(in_turn) if in_turn else 1.0)

    cutoffs, done = np.stack([batch.cutoff for batch in batches]), np.array(shares_done)[:, None]
    area = covered_area(np.stack(floors), cutoffs, done)
    # A row's stratum is that of its largest rectangle. Rows that were sure to be taken stand apart.
    largest = (cutoffs * done).argmax(0), np.arange(size)
    own = np.stack([batch.stratum for batch in batches])[largest]
    strata = np.unique(2 * (own * len(batches) + largest[0]) + (area > 1 - 1e-9), return_inverse=True)[1]
    # In a small stratum, the share that was drawn is far steadier than its cutoff.
    area = area * ratio(np.stack([share_drawn(batch) for batch in batches]), cutoffs)[largest]
    taken = np.array(sorted(rows), dtype=int)

    is_covered = area > 0
    is_in_empty_stratum = is_covered & ~np.isin(strata, strata[taken])
    if is_in_empty_stratum.any():
        # Stopping early can leave a stratum with no row. The strata are then one, whose rows count by their areas.
        # They cannot speak for a part that had a far smaller chance than any of them.
        is_covered &= ~is_in_empty_stratum | (2 * area >= area[taken].min(initial=np.inf))
        if (is_covered & is_in_empty_stratum).any():
            strata = np.where(is_covered, area > 1 - 1e-9, 2)
    return Design(stratified_sample(strata, taken, area[taken]), is_covered, bool((done == 1).all()))


def share_drawn(batch: Batch) -> np.ndarray:
    """(N,) of each row's stratum."""
    return ratio(np.bincount(batch.stratum + 1, batch.is_drawn), np.bincount(batch.stratum + 1))[batch.stratum + 1]


def covered_area(floors: np.ndarray, cutoffs: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """(N,) of S rectangles that may overlap. Their sides are (S, N), and their heights (S, 1)."""
    area, left = np.zeros(cutoffs.shape[1]), np.zeros(cutoffs.shape[1])
    for right in np.sort(cutoffs, axis=0):  # every floor is some draw's cutoff, or zero
        area += (right - left) * (heights * ((floors < right) & (right <= cutoffs))).max(0)
        left = right
    return area
