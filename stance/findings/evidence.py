"""A labelled corpus and its sheets -> what every estimate rests on: the rows, the sample and its votes."""

from dataclasses import dataclass, replace

import numpy as np

from stance.console import InputError, listed, note
from stance.findings.checks import Checks, checks_in_corpus, checks_in_sheets, design_within
from stance.findings.columns import Column, Term, case_cautions
from stance.findings.corpus import CorpusRows
from stance.findings.frames import Frame
from stance.findings.hard_labels import given_labels, own_labels, probabilities_of
from stance.findings.labelled import SEEN
from stance.findings.opening import Opened
from stance.findings.votes import Votes
from stance.scoring.sampling import Sample
from stance.tables import as_label
from stance.tables.columns import called, names_of


@dataclass(frozen=True)
class Evidence:
    """N rows: those that have a prediction and are not skipped."""

    labels: list[str]
    query: Column
    texts: np.ndarray  # (N,) equal for the copies of a text
    probabilities: np.ndarray  # (N, K)
    predicted: np.ndarray  # (N,) a label's number, or -1 for none
    terms: list[tuple[Term, Column]]  # that were asked for
    is_covered: np.ndarray  # (N,) it could have been checked
    sample: Sample
    votes: np.ndarray  # (n, K) shares; NaN in a row that was passed over
    first_votes: int | None  # how many of a row's count, where some do not
    uses_model: bool
    cautions: list[str]
    is_filled_in: bool  # no sheet has rows below its last vote
    frames: list[Frame]  # none where the sample is only said to be random

    @property
    def checked(self) -> int:
        return int(np.isfinite(self.votes[:, 0]).sum())


def gather_evidence(
    opened: Opened, date_format: str | None, is_random: bool = False, reads_file_votes: bool = True
) -> Evidence:
    rows, kept, layout = opened.rows, opened.kept, opened.rows.layout
    if not layout.ours and not layout.predicted:
        raise InputError(
            f"{layout.table.name} lacks 'predicted' and a 'p_' column for each label; it has "
            f"{listed(layout.table.header, width=400)}. Give a file that the label command wrote; or, for a "
            f"column of labels from elsewhere, --predicted COLUMN"
        )
    terms = [(term, opened.values_of(term, date_format)) for term in opened.terms]
    if opened.sheets:
        checks = checks_in_sheets(opened, date_format)
    elif reads_file_votes:
        checks = checks_in_corpus(opened, is_random, unseen_predictions(opened))
    else:
        checks = Checks({}, design_within(rows.query.codes, kept, []), [], [])

    # A row's chance is that of the draw, whether or not this estimate skips some rows.
    sample = checks.design.sample[np.isin(checks.design.sample.rows, kept)]
    labels = rows.labels or sorted({label for own in checks.votes.values() for vote in own for label in vote})
    labels = labels or own_labels(rows, opened.settings)
    # Counts do not say which vote came first.
    takes_all = bool(opened.settings.count_columns) or checks.votes.keys() >= set(kept.tolist())
    votes, first_votes = vote_shares(checks.votes, sample, labels, takes_all)

    query, cautions = rows.query.renamed(lambda _: "") if layout.pools_queries else rows.query, list(checks.cautions)
    texts = rows.texts if layout.text_names else np.arange(len(rows))
    if layout.predicted:
        given, has_vote = given_labels(rows, opened.settings), np.isfinite(votes[:, 0])
        predicted = np.array([labels.index(value) if value in labels else -1 for value in given.values])[given.codes]
        probabilities = probabilities_of(predicted, query.codes, texts, sample[has_vote], votes[has_vote])
        rows = replace(rows, predicted=predicted, probabilities=probabilities)
        if silent := int((predicted[kept] < 0).sum()):
            others = [value or "(empty)" for value in given.at(kept[predicted[kept] < 0]).values]
            cautions.append(
                f"{silent:,} rows have no label that people use in {layout.predicted!r}, but {listed(others, 3)}. "
                f"They stay, with a prediction that says nothing"
            )

    doubt = why_model_has_no_weight(rows, sample.rows[sample.chance < 1], is_framed=bool(checks.frames))
    cautions += [doubt] if doubt else []
    cautions += [line for term, column in terms for line in case_cautions(term.name, column)]
    return Evidence(
        labels=labels,
        query=query.at(kept),
        texts=texts[kept],
        probabilities=rows.probabilities[kept],
        predicted=rows.predicted[kept],
        terms=terms,
        is_covered=checks.design.is_covered[kept],
        sample=replace(sample, rows=np.searchsorted(kept, sample.rows)),
        votes=votes,
        first_votes=first_votes,
        uses_model=not doubt,
        cautions=cautions,
        is_filled_in=checks.design.is_finished,
        frames=checks.frames,
    )


def vote_shares(votes: Votes, sample: Sample, labels: list[str], takes_all: bool) -> tuple[np.ndarray, int | None]:
    """People add a vote where they disagree, or where the first said yes. So every row counts with equally many."""
    given = [votes.get(row, []) for row in sample.rows.tolist()]
    fewest = min(filter(None, map(len, given)), default=0)
    further = 0 if takes_all else sum(len(own[fewest:]) for own in given)
    if further:
        note(
            f"each row counts with its first {f'{fewest} votes' if fewest > 1 else 'vote'}, as some have no more. "
            f"{further:,} further votes are passed over, since which rows got them may depend on the first"
        )
    place_of = {as_label(label): place for place, label in enumerate(labels)}
    shares = np.full((len(given), len(labels)), np.nan)
    for row, own in enumerate(given):
        if ticks := [place_of[label] for vote in (own[:fewest] if further else own) for label in vote]:
            shares[row] = np.bincount(ticks, minlength=len(labels)) / len(ticks)
    return shares, fewest if further else None


def is_own_model(rows: CorpusRows) -> bool:
    layout = rows.layout
    return not layout.predicted or layout.ours.get("predicted") in called(layout.table, layout.predicted)


def seen_rows(rows: CorpusRows) -> np.ndarray | None:
    """(N,), or None where nothing says."""
    if SEEN not in rows.layout.ours:
        return None
    [name] = names_of(rows.layout.table, [rows.layout.ours[SEEN]])
    return rows.columns[name].where(lambda cell: cell.lower() in ("yes", "true"))


def unseen_predictions(opened: Opened) -> np.ndarray:
    """(N, K), by which picked rows show. (N, 0) where training alone could set the voted rows' apart."""
    rows, seen = opened.rows, seen_rows(opened.rows)
    if is_own_model(rows) and (seen is None or seen.any()):
        return np.zeros((len(rows), 0))
    if not rows.layout.predicted:
        return rows.probabilities
    given = given_labels(rows, opened.settings).codes
    return given[:, None] == np.argsort(-np.bincount(given))[:10]


def why_model_has_no_weight(rows: CorpusRows, drawn: np.ndarray, is_framed: bool) -> str | None:
    """A model is right on its own training rows, so they show no error to correct for."""
    layout, seen = rows.layout, seen_rows(rows)
    if not len(drawn) or not is_own_model(rows):
        return None
    if layout.texts_labelled not in (None, layout.text_names) and is_framed:
        return (
            f"The model read {listed(layout.texts_labelled or [])}, and the sheet shows {listed(layout.text_names)}, "
            "so it is not known which rows it has seen, and its predictions get no weight. Label again, with the "
            "column flags that the draw had"
        )
    if seen is None:
        return (
            f"With no column {SEEN!r}, the model may have been trained on the checked rows, so its predictions get no "
            "weight. For narrower intervals, label again; or add that column, empty, if it has seen none of them"
        )
    if seen[drawn].any():
        return (
            f"The model was trained or validated on {seen[drawn].sum():,} of the {len(drawn):,} checked rows, so its "
            "predictions get no weight and the votes stand alone. For narrower intervals, give train's --cross-fit 5 "
            "and label again"
        )
    return None
