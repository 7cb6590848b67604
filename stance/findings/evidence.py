"""A labelled corpus and its sheets -> what every estimate rests on: the rows, their strata and the checked ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from stance.config import Reading
from stance.console import note
from stance.data.formats.cells import as_label
from stance.data.formats.columns import called, named, names_of, refuse
from stance.data.formats.reshaping import split_pattern
from stance.errors import InputError, listed, shortened, warn
from stance.findings.checks import Checks, checks_in_sheets
from stance.findings.columns import Column, Term, case_cautions, parse_term
from stance.findings.corpus import FAULTS_OF_FORM, CorpusRows, open_corpus, read_corpus
from stance.findings.frames import Frame, copy_numbers, ordering_columns, sources_of
from stance.findings.hard_labels import given_labels, open_predicted, own_labels, probabilities_of
from stance.findings.labelled import SEEN
from stance.findings.sheets import Sheet, read_sheets
from stance.findings.votes import own_query_source, vote_sources, votes_in_the_file
from stance.scoring.prevalence import rows_in
from stance.scoring.sampling import LEAST_CHECKED, Sample, sampling_gap, stratified_sample

FALSE_ALARMS = 0.01  # how often a random sample is said not to look like one


@dataclass(frozen=True)
class Evidence:
    """N rows: those that have a prediction and are not skipped."""

    labels: list[str]
    query: Column
    probabilities: np.ndarray  # (N, K)
    predicted: np.ndarray  # (N,) a label's number, or -1 for none
    terms: list[tuple[Term, Column]]  # that were asked for
    is_covered: np.ndarray  # (N,) it could have been checked
    sample: Sample
    votes: np.ndarray  # (n, K) shares
    uses_model: bool
    cautions: list[str]
    is_filled_in: bool  # every row that was drawn has a vote
    frames: list[Frame]  # none where the sample is only assumed to be random


@dataclass(frozen=True)
class Opened:
    rows: CorpusRows
    sheets: list[Sheet]
    terms: list[Term]
    kept: np.ndarray  # the numbers of the rows that count
    settings: Reading

    @cached_property
    def copies(self) -> np.ndarray:
        return copy_numbers(self.rows, self.ordered_by)

    @cached_property
    def ordered_by(self) -> tuple[str, ...]:
        """The columns that tell the copies of a text apart: those of the first draw, whatever has been added since."""
        return next((f.copies for sheet in self.sheets for f in sheet.frames if f.copies), ()) or ordering_columns(
            self.rows
        )

    @cached_property
    def places(self) -> list[list[int | None]]:
        """For each line of each sheet, its row. None where the corpus has no such row."""
        rows, found = self.rows, []
        for sheet in self.sheets:
            copies = copy_numbers(rows, None) if sheet.has_old_keys else self.copies
            wanted = np.flatnonzero(np.isin(rows.texts, np.array([key.text for key in sheet.keys], dtype=np.uint64)))
            row_of = dict(
                zip(
                    zip(rows.texts[wanted].tolist(), copies[wanted].tolist(), strict=True), wanted.tolist(), strict=True
                )
            )
            own = [row_of.get((key.text, key.copy), row_of.get((key.text, 1))) for key in sheet.keys]
            if own.count(None) == len(own) > 0 and any(rows.query.values) and not sheet.has_queries:
                raise InputError(
                    f"{sheet.table.name} was drawn with no query, and the rows of {rows.layout.table.name} have one. "
                    "Label them with none; or draw with that query, and vote on that sheet"
                )
            if own and (own.count(None) == len(own) or (None in own and not sheet.frames)):
                raise InputError(
                    f"{sheet.table.lines[own.index(None)].where}: {rows.layout.table.name} has no such row. Give the "
                    "file that these rows were drawn from, with the same query, --query-column and --text-column"
                )
            found.append(own)
        return found


def open_with_sheets(
    data: object,
    settings: Reading,
    checked: Sequence[object],
    terms: Sequence[tuple[str, str]],
    queries: Sequence[str] = (),
    predicted: str | None = None,
) -> Opened:
    """`terms` are each a flag and what follows it."""
    sheets = read_sheets(checked, settings)
    frames = [frame for sheet in sheets for frame in sheet.frames]
    text_names = frames[0].text if frames else ()
    if predicted:
        layout = open_predicted(
            data, settings, predicted, sorted({query for f in frames for query in f.queries}), text_names
        )
    else:
        layout = open_corpus(data, settings, queries, text_names)
    table, parsed = layout.table, []
    for flag, text in terms:
        term = parse_term(table, text, takes_reference=flag == "--on")
        if term is None:
            raise InputError(
                f"{table.name} has no column {text!r} for {flag}. It has {listed(names_of(table), width=400)}"
            )
        if term.period == "trend" and flag != "--on":
            raise InputError(f"{flag} {text}: a trend is a slope, and makes no groups. Give :year, :quarter or :month")
        parsed.append(term)
    skipped_by = [split_pattern(rule)[0] for rule in settings.skip or []]
    named(table, skipped_by, "skip")
    if sheets and not layout.text_names:
        refuse(table, "found no one column for the text", "text")

    sources = [term.source for term in parsed] + skipped_by + [name for f in frames for name in sources_of(f, table)]
    sources += [
        own.source for sheet in sheets for by in sheet.drawn_by for name in by if (own := parse_term(table, name))
    ]
    sources += names_of(table, [layout.ours[SEEN]]) if SEEN in layout.ours else []
    sources += (
        vote_sources(layout, settings) + own_query_source(layout) if (layout.ours or predicted) and not sheets else []
    )
    sources += [predicted] if predicted else []
    had_no_query = layout.ours and (layout.query_column is None or layout.pools_queries)
    rows = read_corpus(layout, sources, with_query=not (had_no_query and any(s.has_old_keys for s in sheets)))

    for term in parsed:
        if not called(table, term.source) and not any(rows.columns[term.source].values):
            raise InputError(f"{table.name} has no column {term.source!r}, and no row has such a field")
    is_skipped = rows.matching(settings.skip or [])
    if settings.skip and not is_skipped.any():
        warn(f"--skip {listed(settings.skip)} matches no row. A pattern must match the whole cell")
    what = "prediction" if layout.ours else "usable text"
    if not rows.is_usable.any():
        raise InputError(f"{table.name} has no row with a {what}")
    reasons = Counter(
        dict(
            zip(
                rows.reason.values,
                np.bincount(rows.reason.codes[~is_skipped], minlength=len(rows.reason.values)).tolist(),
                strict=True,
            )
        )
    )
    if reasons := +Counter({reason: n for reason, n in reasons.items() if reason and reason not in FAULTS_OF_FORM}):
        counts = ", ".join(f"{count:,} {shortened(reason)}" for reason, count in reasons.most_common(10))
        warn(f"{reasons.total():,} rows have no {what}, and are no part of any draw or estimate: {counts}")
    kept = np.flatnonzero(rows.is_usable & ~is_skipped)
    if not len(kept):
        raise InputError("--skip leaves no row")
    return Opened(rows, sheets, parsed, kept, settings)


def gather_evidence(opened: Opened, date_format: str | None, reads_file_votes: bool = True) -> Evidence:
    rows, kept, layout = opened.rows, opened.kept, opened.rows.layout
    if not layout.ours and not layout.predicted:
        raise InputError(
            f"{layout.table.name} lacks 'predicted' and a 'p_' column for each label; it has "
            f"{listed(layout.table.header, width=400)}. Give a file that the label command wrote; or, for a "
            f"column of labels from elsewhere, --predicted COLUMN"
        )
    checks = Checks({}, np.zeros(len(rows), dtype=int), [], [])
    if opened.sheets:
        checks = checks_in_sheets(
            opened.rows, opened.sheets, opened.places, opened.copies, opened.settings, date_format
        )
    elif reads_file_votes:
        votes, cautions = votes_in_the_file(rows, kept, [term.source for term in opened.terms], opened.settings)
        checks = Checks(votes, rows.query.codes * (not layout.pools_queries), [], cautions)

    # A stratum's chance is of all its rows, whether or not this estimate skips some.
    strata = np.where(checks.strata < 0, checks.strata.max() + 1, checks.strata)
    if not checks.frames:
        strata = np.where(np.isin(np.arange(len(rows)), kept), strata, strata.max() + 1)
    whole = stratified_sample(strata, np.array(sorted(checks.votes), dtype=int))
    sample = whole[np.isin(whole.rows, kept)]
    labels = rows.labels or sorted(set().union(*checks.votes.values())) or own_labels(rows, opened.settings)
    spelled = list(map(as_label, labels))
    counts = np.array([[checks.votes[row][label] for label in spelled] for row in sample.rows.tolist()], dtype=float)
    counts = counts.reshape(len(sample), len(spelled))
    is_covered = np.isin(strata, whole.stratum)[kept]

    votes_given, cautions = counts / counts.sum(1, keepdims=True), list(checks.cautions)
    query = rows.query.renamed(lambda _: "") if layout.pools_queries else rows.query
    if layout.predicted:
        given = given_labels(rows, opened.settings)
        predicted = np.array([labels.index(value) if value in labels else -1 for value in given.values])[given.codes]
        hashes = rows.texts if layout.text_names else np.arange(len(rows))
        rows = replace(
            rows,
            predicted=predicted,
            probabilities=probabilities_of(predicted, query.codes, hashes, sample, votes_given),
        )
        if silent := int((predicted[kept] < 0).sum()):
            others = [value or "(empty)" for value in given.at(kept[predicted[kept] < 0]).values]
            cautions.append(
                f"{silent:,} rows have no label that people use in {layout.predicted!r}, but {listed(others, 3)}. "
                f"They stay, with a prediction that says nothing"
            )

    uses_model, seen_cautions = may_use_model(rows, sample, is_framed=bool(checks.frames))
    cautions += seen_cautions
    if (sample.chance < 1).any() and not checks.frames:
        cautions.append(
            "Nothing records how the checked rows were chosen, so it is assumed that they are a random sample of "
            "each query and of each group that they were drawn by"
        )
    if (sample.chance < 1).any() and not checks.are_as_drawn:
        cautions += sampling_cautions(sampling_gaps(rows, strata, whole), len(spelled))
    terms = [(term, rows.values_of(term, kept, date_format)) for term in opened.terms]
    cautions += [line for term, column in terms for line in case_cautions(term.name, column)]
    return Evidence(
        labels=labels,
        query=query.at(kept),
        probabilities=rows.probabilities[kept],
        predicted=rows.predicted[kept],
        terms=terms,
        is_covered=is_covered,
        sample=replace(sample, rows=np.searchsorted(kept, sample.rows)),
        votes=votes_given,
        uses_model=uses_model,
        cautions=cautions,
        is_filled_in=checks.are_as_drawn or not checks.frames,
        frames=checks.frames,
    )


def may_use_model(rows: CorpusRows, sample: Sample, is_framed: bool) -> tuple[bool, list[str]]:
    """A model is right on its own training rows, so they show no error to correct for."""
    layout, drawn = rows.layout, sample.rows[sample.chance < 1]
    if not len(drawn) or (
        layout.predicted and layout.ours.get("predicted") not in called(layout.table, layout.predicted)
    ):
        return True, []
    if layout.texts_labelled not in (None, layout.text_names) and is_framed:
        return False, [
            f"The model read {listed(layout.texts_labelled or [])}, and the sheet shows "
            f"{listed(layout.text_names)}, so it is not known which rows "
            "it has seen, and its predictions get no weight. Label again, with the column flags that the draw had"
        ]
    if SEEN not in layout.ours:
        unknown = (
            f"With no column {SEEN!r}, it is not known whether the model was trained on the checked rows. If it was, "
            "the intervals are too narrow: label again"
        )
        if layout.texts_labelled or not is_framed:
            return True, [unknown]
        note(unknown)
        return True, []
    [name] = names_of(layout.table, [layout.ours[SEEN]])
    if seen := int(rows.columns[name].where(lambda cell: cell.lower() in ("yes", "true"))[drawn].sum()):
        return False, [
            f"The model was trained or validated on {seen:,} of the {len(drawn):,} checked rows, so its "
            f"predictions get "
            "no weight and the votes stand alone. For narrower intervals, give train's --cross-fit 5 and label again"
        ]
    return True, []


def sampling_gaps(rows: CorpusRows, strata: np.ndarray, sample: Sample) -> list[tuple[float, str]]:
    gaps, count, predictions = [], strata.max() + 1, rows.probabilities
    if rows.layout.predicted:  # whose probabilities come of the checked rows themselves
        predictions = rows.predicted[:, None] == np.arange(predictions.shape[1])
    for members, places in zip(rows_in(strata, count), rows_in(sample.stratum, count), strict=True):
        members = members[rows.is_usable[members]]
        checked = np.flatnonzero(np.isin(members, sample.rows[places]))
        if len(checked) >= LEAST_CHECKED:
            gaps.append((sampling_gap(predictions[members], checked), rows.query.values[rows.query.codes[members[0]]]))
    return gaps


def sampling_cautions(gaps: list[tuple[float, str]], labels: int) -> list[str]:
    """The limit allows for the number of groups and labels that were looked at."""
    limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * max(len(gaps), 1) * (labels + 1)))
    odd = dict.fromkeys(name or "all rows" for gap, name in gaps if gap > limit)
    if not odd:
        return []
    return [
        f"The checked rows do not look like a random sample: their predictions differ from the rest's, for "
        f"{listed(odd, 3)}. If they were picked by hand or by the model's label, those estimates and "
        f"intervals are wrong. "
        "The draw command picks rows at random"
    ]
