"""Sheets, or votes in the corpus itself -> the rows that are known to be a random sample, and the votes on them."""

import re
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stance.console import InputError, listed
from stance.findings.columns import crossed, parse_term
from stance.findings.design import Batch, Design, design_of
from stance.findings.frames import Frame, draw_again, lacking_columns, lots_of
from stance.findings.opening import Ballots, Opened
from stance.findings.votes import Votes, votes_in_the_file
from stance.paper.documents import digest
from stance.scoring.prevalence import rows_in
from stance.scoring.sampling import LEAST_CHECKED, sampling_gap, stratified_sample
from stance.tables import plain
from stance.tables.sheets import DRAWN_BY, row_key, turn_of

FALSE_ALARMS = 0.001  # how often a random sample is said not to be one
MOST_NAMED = 30  # rows that were passed over


class Checks(NamedTuple):
    votes: Votes  # by row
    design: Design
    frames: list[Frame]
    cautions: list[str]


def checks_in_sheets(opened: Opened, date_format: str | None) -> Checks:
    frames = sorted({frame for sheet in opened.sheets for frame in sheet.frames}, key=repr)
    votes = votes_in_order(opened, frames[0].seed if frames else 0)
    cautions = [
        f"A sheet was drawn by the column {listed(lacking)}, which is gone. Put it back"
        for frame in frames
        if (lacking := lacking_columns(frame, opened.rows))
    ]
    if frames:
        lots = lots_of(opened.rows, opened.copies, frames[0].seed)
        design = design_of([batch_of(frame, opened, lots, date_format) for frame in frames], lots, votes)
    else:
        design = assumed_design(opened, date_format)
        cautions += repeat_cautions(opened, votes)
    sampled = set(design.sample.rows.tolist())
    if extra := sum(design.is_covered[row] for row in votes.keys() - sampled):
        cautions.append(f"The votes on {extra:,} rows do not count: they are no part of a sample of this corpus")
    gaps = np.intersect1d(list(sampled - votes.keys()), opened.kept).astype(int).tolist()
    return Checks(votes, design, frames, cautions + gap_cautions(opened, gaps))


def votes_in_order(opened: Opened, seed: int) -> Votes:
    """A row's votes from all its sheets: those under vote1 first, then vote2, and so on.

    Among columns of one number, or of names, a checker's is known by the rows that it passes over, and comes later.
    """
    turns = {}
    for sheet, places in zip(opened.sheets, opened.places, strict=True):
        for row, key, frame in zip(places, sheet.keys, sheet.line_frames, strict=True):
            turns[row] = repr(frame), turn_of(int(digest(seed, row_key(key.text, key.copy)), 16))
    voted = {row for ballots in opened.ballots for row in ballots.votes}
    place_of = {row: place for place, row in enumerate(sorted(voted, key=turns.__getitem__))}

    def rank(ballots: Ballots) -> tuple[int, float, int]:
        number, places = re.fullmatch(r"vote(\d+)", plain(ballots.column)), [place_of[row] for row in ballots.votes]
        share_passed_over = 1 - len(places) / (max(places) - min(places) + 1)
        return int(number[1]) if number else 1, share_passed_over, -len(places)

    votes: Votes = {}
    for ballots in sorted((ballots for ballots in opened.ballots if ballots.votes), key=rank):
        for row, given in ballots.votes.items():
            votes.setdefault(row, []).extend(given)
    return votes


def batch_of(frame: Frame, opened: Opened, lots: np.ndarray, date_format: str | None) -> Batch:
    checksums, on_lines, voted = set[str](), [], set[int]()
    for number, (sheet, places) in enumerate(zip(opened.sheets, opened.places, strict=True)):
        checksums |= sheet.frames.get(frame, set())
        own = [row for row, of in zip(places, sheet.line_frames, strict=True) if row is not None and of == frame]
        on_lines += own
        voted |= opened.voted_in(number).intersection(own)
    stratum, cutoff = draw_again(frame, checksums, opened.rows, lots, date_format)
    return Batch(stratum, cutoff / 2.0**64, (stratum >= 0) & (lots <= cutoff), on_lines, voted)


def assumed_design(opened: Opened, date_format: str | None) -> Design:
    """Release 1.2.0's sheets have no frame. They were drawn at random within each `drawn_by`, in their lines' order."""
    rows, sheets = opened.rows, opened.sheets
    drawings = {by for sheet in sheets for by in sheet.drawn_by} or {()}
    if len(drawings) > 1:
        raise InputError(
            f"{DRAWN_BY!r} is {listed(sorted(map(list, drawings)))} in --checked. Give sheets that agree in it"
        )
    [by] = drawings
    terms = [parse_term(rows.layout.table, name) for name in by]
    if lacking := [name for name, term in zip(by, terms, strict=True) if not term and name != "query"]:
        raise InputError(f"the sheet was drawn by {listed(lacking)}, and {rows.layout.table.name} has no such column")
    every = np.arange(len(rows))
    strata = crossed([rows.values_of(term, every, date_format) if term else rows.query for term in terms], len(rows))

    taken, is_finished = set[int | None](), True
    for number, places in enumerate(opened.places):
        votes = opened.voted_in(number)
        end = max((line for line, row in enumerate(places, 1) if row in votes), default=0)
        taken.update(places[:end])
        is_finished &= end == len(places)
    return design_within(strata, opened.kept, [row for row in taken if row is not None])._replace(
        is_finished=is_finished
    )


def design_within(strata: np.ndarray, kept: np.ndarray, taken: Sequence[int]) -> Design:
    """Of rows that are a simple random sample of each stratum's kept rows."""
    strata = np.where(np.isin(np.arange(len(strata)), kept), strata, strata.max() + 1)
    sample = stratified_sample(strata, np.intersect1d(taken, kept).astype(int))
    return Design(sample, np.isin(strata, sample.stratum), True)


def gap_cautions(opened: Opened, gaps: list[int]) -> list[str]:
    if not gaps:
        return []
    lines = {
        row: line.where
        for sheet, places in zip(opened.sheets[::-1], opened.places[::-1], strict=True)
        for row, line in zip(places, sheet.table.lines, strict=True)
    }
    names = [
        f"{row_key(int(opened.rows.texts[row]), int(opened.copies[row]))} ({lines.get(row, 'in no sheet')})"
        for row in gaps[:MOST_NAMED]
    ]
    restore = (
        " To get back those in no sheet, give every sheet, or draw again as before with --checked."
        if set(gaps) - lines.keys()
        else ""
    )
    return [
        f"{len(gaps):,} rows above the last vote have none. They may be the hard ones, so the intervals are widened "
        f"to hold any votes that they could have had.{restore} For narrower ones, vote on {', '.join(names)}"
        + (f" and {len(gaps) - MOST_NAMED:,} more" if len(gaps) > MOST_NAMED else "")
    ]


def repeat_cautions(opened: Opened, votes: Votes) -> list[str]:
    """A sheet with no frame knows the copies of one text apart only by their order."""
    texts = opened.rows.texts
    has_groups = opened.terms or any(set(by) - {"query"} for sheet in opened.sheets for by in sheet.drawn_by)
    if not has_groups or np.isin(texts, texts[list(votes)]).sum() == len(votes):
        return []
    return [
        "Some checked texts stand in several rows, which this sheet tells apart only by their order. If the labelled "
        "file has been sorted since the draw, their votes may count for the wrong group"
    ]


def checks_in_corpus(opened: Opened, is_random: bool, predictions: np.ndarray) -> Checks:
    """A query's votes count if all its rows have them, or if the user says that those were chosen at random."""
    rows, kept = opened.rows, opened.kept
    votes, cautions = votes_in_the_file(rows, kept, [term.source for term in opened.terms], opened.settings)
    queries = rows.query.codes * (not rows.layout.pools_queries)
    is_voted = np.isin(np.arange(len(rows)), list(votes))
    members = [kept[places] for places in rows_in(queries[kept], 0)]
    refused = [own for own in members if is_voted[own].any() and not is_voted[own].all()]
    cause = "are not known to be a random sample. If they were chosen at random, give --random-sample; if not, use"
    if is_random:
        refused = [own for own in refused if looks_picked(predictions[own], is_voted[own], len(refused))]
        cause = "do not look like a random sample, as their predictions differ from the rest's. Use"
    if refused:
        own = np.concatenate(refused)
        cautions.append(
            f"There is no estimate from the {is_voted[own].sum():,} of {len(own):,} rows that have votes: they {cause} "
            "the draw command"
        )
        is_voted[own] = False
    if gaps := [row + 1 for row, given in votes.items() if is_voted[row] and not given]:
        cautions.append(
            f"The votes on {len(gaps):,} rows are mapped to nothing. They may be the hard ones, so the intervals are "
            f"widened to hold any votes that they could have had: rows {listed(gaps, MOST_NAMED, width=400)}"
        )
    return Checks(votes, design_within(queries, kept, np.flatnonzero(is_voted).tolist()), [], cautions)


def looks_picked(predictions: np.ndarray, is_voted: np.ndarray, queries: int) -> bool:
    """The limit allows for the number of queries and labels that are looked at."""
    limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * queries * (predictions.shape[1] + 1)))
    return bool(is_voted.sum() >= LEAST_CHECKED and sampling_gap(predictions, np.flatnonzero(is_voted)) > limit)
