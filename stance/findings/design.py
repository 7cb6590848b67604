"""Which rows a draw takes; and, from how far down people came in each sheet, the sample and each row's chance.

Under one seed, a row has two independent random numbers, made from its text and query: its lot, and its turn in a
sheet. A draw takes the lowest lots of each stratum, less those of earlier draws. So a sheet need only say how it was
drawn, with a checksum of each stratum's texts, and the draw can be made again. People then take the turns up to their
last vote. In the square of lots and turns that is a rectangle, and a row's chance is the area that all of them cover.
"""

from collections.abc import Collection, Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from stance.console import InputError
from stance.findings import crossed
from stance.findings.corpus import Corpus, as_name, as_written
from stance.findings.equation import Sample
from stance.numerics import ratio
from stance.paper.documents import digest
from stance.tables import SKIPPED
from stance.tables.columns import called, names_of
from stance.tables.sheets import row_key, turn_of


class Frame(NamedTuple):
    """How a sheet was drawn. Sheets store these names."""

    seed: int
    size: int  # for each stratum
    by: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    text: tuple[str, ...] = ()  # the columns
    date_format: str | None = None
    pools_queries: bool = False
    queries: tuple[str, ...] = ()  # of --query
    copies: tuple[str, ...] = ()  # the columns that order the rows of one text


def ranks_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """(N,) from 1, by the keys and then by the rows' order."""
    order, ranks = np.lexsort((keys, groups)), np.empty(len(groups), dtype=np.int32)
    ranks[order] = np.arange(1, len(order) + 1) - np.searchsorted(groups[order], groups[order])
    return ranks


def ordering_columns(corpus: Corpus) -> tuple[str, ...]:
    """The input's own, but for the text and any row numbers that pandas or R wrote. Empty where no text repeats."""
    names = [name for i, name in enumerate(names_of(corpus.source)) if i not in corpus.ours.values()]
    names = [name for name in names if name not in ("", *corpus.text_names) and not name.startswith("Unnamed: ")]
    return tuple(names[:30]) if len(np.unique(corpus.texts)) < len(corpus.texts) else ()


def copy_numbers(corpus: Corpus, ordered_by: Sequence[str]) -> np.ndarray:
    """(N,) from 1, among the rows of one text and query, as of a wire story. Sorting the file does not change them."""
    copies = ranks_within(corpus.texts, corpus.texts)
    if (is_repeated := np.isin(corpus.texts, corpus.texts[copies > 1])).any():
        columns = [column for name in ordered_by for column in called(corpus.table, name)[:1]]
        cells = [
            "\0".join([as_name(as_written(line.cells[column]))[:100].casefold() for column in columns])
            for line in compress(corpus.table.rows(), is_repeated)
        ]
        copies[is_repeated] = ranks_within(corpus.texts[is_repeated], np.array(cells, dtype=object))
    return copies


def lot_of(seed: int, text: int, copy: int) -> int:
    return int(digest(seed, row_key(text, copy)), 16)


def strata_of(frame: Frame, corpus: Corpus, is_open: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """(N,) from 0, or -1 for a row that could not be drawn; and each one's checksum. `is_open` rows have a text."""
    inside = np.flatnonzero(is_open & ~corpus.matching(frame.skip))
    columns = [corpus.values_of(term, inside, frame.date_format) for term in filter(None, map(corpus.term, frame.by))]
    strata = np.full(len(is_open), -1)
    strata[inside] = crossed(columns if frame.pools_queries else [corpus.query[inside], *columns], len(inside))
    sums = np.zeros(strata.max() + 1, dtype=np.uint64)
    np.add.at(sums, strata[inside], corpus.texts[inside])  # which wraps around, and ignores the rows' order
    return strata, [f"{total:016x}"[:10] for total in sums.tolist()]


def strata_again(frame: Frame, checksums: set[str], corpus: Corpus, date_format: str | None) -> np.ndarray:
    """As in the draw, where a stratum still has one of the sheet's checksums.

    Since the draw, `label` may have passed over some rows, and the dates may be spelt or counted otherwise.
    """
    strata, lacking, failures = np.full(len(corpus.texts), -1), set(checksums), []
    had_text = corpus.reason.each(lambda reason: reason in ("", SKIPPED, "query-too-long"))
    formats = dict.fromkeys([date_format or frame.date_format, frame.date_format, "spreadsheet"])
    for own_format, is_open in product(formats, [corpus.is_usable, had_text]):
        try:
            own, sums = strata_of(frame._replace(date_format=own_format), corpus, is_open)
        except InputError as error:
            failures.append(error)
            continue
        is_found = np.array([checksum in lacking for checksum in [*sums, ""]])[own] & (strata < 0)
        strata[is_found] = own[is_found] + strata.max() + 1
        lacking -= set(sums)
        if not lacking:
            break
    if failures and lacking == checksums:
        raise failures[0]
    return strata


class Draw:
    """One draw, over all the copies of its sheet. Those have the rows `listed`, and votes on the rows `voted`."""

    def __init__(
        self, strata: np.ndarray, lots: np.ndarray, size: int, listed: Sequence[int] = (), voted: Collection[int] = ()
    ) -> None:
        self.strata, self.listed, self.voted = strata, listed, voted
        self.rank = ranks_within(strata, lots)  # (N,) the smallest size that takes a row
        self.is_drawn = (strata >= 0) & (self.rank <= size)
        sizes, highest = np.bincount(strata + 1), np.zeros(strata.max() + 2)
        np.maximum.at(highest, strata[self.is_drawn] + 1, lots[self.is_drawn] / 2.0**64)
        self.share = ratio(np.bincount(strata + 1, self.is_drawn), sizes)[strata + 1]  # (N,) of its stratum
        self.cutoff = np.where(self.share == 1, 1, highest[strata + 1])  # (N,) the highest lot taken, from 0 to 1


class Design(NamedTuple):
    rows: np.ndarray  # (n,) the sample, with the rows that were passed over
    strata: np.ndarray  # (N,)
    odds: np.ndarray  # (N,) a row's chance, but for a factor in each stratum; 0 where the sample does not speak for it

    def sample(self, votes: np.ndarray) -> Sample:
        """The chances are scaled so that a stratum's checked rows stand for just as many rows as it has."""
        stratum, odds = self.strata[self.rows], self.odds[self.rows]
        fellows, sizes = np.bincount(stratum)[stratum], np.bincount(self.strata)[stratum]
        chance = odds * np.bincount(stratum, 1 / odds)[stratum] / sizes
        return Sample(self.rows, np.where(fellows == sizes, 1, chance.clip(max=1)), stratum, fellows, votes)


def stated_design(strata: np.ndarray, is_kept: np.ndarray, is_taken: np.ndarray) -> Design:
    """Of rows that are said to be a simple random sample of each stratum's kept rows."""
    rows, strata = np.flatnonzero(is_taken & is_kept), np.where(is_kept, strata + 1, 0)
    return Design(rows, strata, np.isin(strata, strata[rows]) * 1.0)


def design_of(draws: list[Draw], lots: np.ndarray, voted: Collection[int]) -> Design:
    """`voted` has the rows with a vote in any sheet."""
    is_taken, floors, heights = np.zeros(len(lots), dtype=bool), [], []
    for draw in draws:
        is_own, floor = draw.is_drawn, np.zeros(len(lots))
        for other in draws:
            if other is not draw and not other.is_drawn[draw.listed].any():  # it came earlier
                is_own, floor = is_own & ~other.is_drawn, np.maximum(floor, other.cutoff)
        in_turn = sorted(np.flatnonzero(is_own).tolist(), key=lambda row: turn_of(int(lots[row])))
        end = max((place for place, row in enumerate(in_turn, 1) if row in draw.voted), default=0)
        while end < len(in_turn) and in_turn[end] in voted:
            end += 1
        is_taken[in_turn[:end]] = True
        floors.append(floor)
        heights.append([end / len(in_turn) if in_turn else 1])

    cutoffs, area, left = np.stack([draw.cutoff for draw in draws]), np.zeros(len(lots)), 0
    for right in np.sort(cutoffs, axis=0):  # in strips, for every floor is some draw's cutoff, or zero
        area += (right - left) * (np.array(heights) * ((floors < right) & (right <= cutoffs))).max(0)
        left = right
    # A row's stratum is that of its largest rectangle. Rows that were sure to be taken stand apart.
    largest, rows = (cutoffs * heights).argmax(0), np.arange(len(lots))
    own = np.stack([draw.strata + 1 for draw in draws])[largest, rows]
    strata = 2 * (own * len(draws) + largest) + (area > 1 - 1e-9)
    # In a small stratum, the share that was drawn is far steadier than its cutoff.
    area *= np.stack([ratio(draw.share, draw.cutoff) for draw in draws])[largest, rows]

    # Stopping early can leave a stratum with no row. The strata are then one, whose rows count by their areas.
    # They cannot speak for a part that had a far smaller chance than any of them.
    is_in_empty_stratum = ~np.isin(strata, strata[is_taken])
    area[is_in_empty_stratum & (2 * area < area[is_taken].min(initial=np.inf))] = 0
    if area[is_in_empty_stratum].any():
        strata = np.where(area > 0, area > 1 - 1e-9, 2)
    return Design(np.flatnonzero(is_taken), strata, area)
