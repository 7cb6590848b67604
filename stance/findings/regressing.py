"""`regress`: a label's share of each row's votes, on the corpus's own columns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, TypedDict

import numpy as np

from stance.console import InputError, listed, note
from stance.findings.advice import Finding, finding_of, size_to_draw, uncovered_cautions
from stance.findings.columns import Column, Term
from stance.findings.estimating import query_parts
from stance.findings.evidence import Evidence
from stance.findings.numbers import as_float, read_numbers
from stance.numerics import defined
from stance.scoring.regression import Coefficients, estimate_coefficients, regress_labels
from stance.scoring.sampling import LEAST_CHECKED, Sample, rows_needed
from stance.scoring.terms import Terms
from stance.tables import as_label, check_not_rounded

MAX_COEFFICIENTS = 200
LEAST_IN_CATEGORY = 10  # checked rows
DAYS_IN_A_YEAR = 365.25


class Coefficient(TypedDict):
    query: str
    label: str
    term: str
    value: str | None
    reference: str | None  # the category that it is set against
    estimate: float | None
    standard_error: float | None
    interval: list[float] | None
    p_value: float | None
    model_estimate: float | None
    documents: int
    checked: int
    worth: int | None


class Coded(NamedTuple):
    """A term, in one query's rows."""

    name: str
    column: np.ndarray  # as Terms takes it
    categories: list[str]  # the reference first; none for a slope


Slope = dict[str, float] | None  # each cell's number; None for categories


def slope_of(term: Term, column: Column, decimal: str | None) -> Slope:
    if term.period == "trend":
        if term.reference is not None:
            raise InputError(f"{term.name} is a slope, and has no reference. Leave ={term.reference} out")
        days = {day: int(day) for day in column.values if day}
        first = min(days.values(), default=0)
        return {cell: (day - first) / DAYS_IN_A_YEAR for cell, day in days.items()}
    return None if term.period or term.reference is not None else read_numbers(term, column, decimal)


def numbers_first(value: str) -> tuple[bool, float, str]:
    number = as_float(value.replace(",", "."), ".")
    return number is None, number or 0, value


def coded(term: Term, column: Column, rows: np.ndarray, slope: Slope) -> Coded:
    if slope is not None:
        numbers = np.array([slope.get(value, np.nan) for value in column.values], dtype=float)
        return Coded(term.name, numbers[column.codes[rows]], [])
    own = column.at(rows, numbers_first)
    check_not_rounded(own.values, term.source)
    reference = own.values[0] if term.reference is None else term.reference
    if reference not in own.values:
        raise InputError(f"--on {term.name}={reference}: no row has that value. They have {listed(own.values)}")
    place = own.values.index(reference)
    numbers = np.where(own.codes == place, 0, own.codes + (own.codes < place))
    return Coded(term.name, numbers, [reference, *own.values[:place], *own.values[place + 1 :]])


def names_of_coefficients(terms: list[Coded]) -> list[tuple[str, str | None, str | None]]:
    """Each one's term, value and reference."""
    names: list[tuple[str, str | None, str | None]] = [("intercept", None, None)]
    for term in terms:
        names += (
            [(term.name, value, term.categories[0]) for value in term.categories[1:]]
            if term.categories
            else [(term.name, None, None)]
        )
    return names


def checked_terms(terms: list[Coded], query: str) -> Terms:
    """Refuses what no number of votes could estimate."""
    names, among = names_of_coefficients(terms), f" among the rows of {listed([query])}" if query else ""
    if len(names) > MAX_COEFFICIENTS:
        widest = max(terms, key=lambda term: len(term.categories)).name
        raise InputError(
            f"--on gives {len(names):,} coefficients, and the limit is {MAX_COEFFICIENTS}. Leave out "
            f"{widest!r}; or, if "
            "it holds dates, add :year, :quarter, :month or :trend to it"
        )
    for term in terms:
        if np.ptp(term.column) == 0:
            raise InputError(f"{term.name!r} has just one value{among}. Leave it out of --on")
    matrix = Terms([term.column for term in terms])
    if len(matrix) <= len(names):
        raise InputError(f"{len(matrix):,} rows{among} are too few for {len(names)} coefficients. Give fewer terms")
    if (place := matrix.first_redundant()) is not None:
        raise InputError(
            f"{names[place][0]!r} is decided by the terms before it{among}, so its effect cannot be told from "
            f"theirs. Leave one out of --on"
        )
    return matrix


def has_enough_checked(terms: list[Coded], sample: Sample) -> tuple[np.ndarray, list[str]]:
    """(P,), and the terms that lack rows. A category's coefficient needs them in it and in its reference."""
    size, count = len(terms[0].column), len(names_of_coefficients(terms))
    enough, lacking = [True], []
    for term in terms:
        own = [True]
        if term.categories:
            sizes = np.bincount(term.column)
            suffices = np.bincount(term.column[sample.rows], minlength=len(sizes)) >= sizes.clip(max=LEAST_IN_CATEGORY)
            enough[0], own = enough[0] and suffices[0], (suffices[1:] & suffices[0]).tolist()
        enough += own
        lacking += [] if all(own) else [term.name]
    return np.array(enough) & (len(sample) >= min(size, max(LEAST_CHECKED, count + LEAST_IN_CATEGORY))), lacking


@dataclass
class Regression:
    """Gathers each query's coefficients, and what must be said of them."""

    evidence: Evidence  # whose last term is the cluster, where there is one
    label: int
    is_clustered: bool
    logistic: bool
    coefficients: list[Coefficient] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    draw_by: list[list[str]] = field(default_factory=list)  # for each query with too few checked rows
    more_rows: list[float] = field(default_factory=list)  # that would halve its intervals
    clusters_texts: bool = False
    is_penalised: bool = False

    def add(self, query: str, rows: np.ndarray, sample: Sample, votes: np.ndarray, slopes: list[Slope]) -> None:
        evidence = self.evidence
        terms = [
            coded(term, column, rows, slope) for (term, column), slope in zip(evidence.terms, slopes, strict=False)
        ]
        matrix, names = checked_terms(terms, query), names_of_coefficients(terms)
        clusters, checked = self.clusters_in(rows), sample[np.isfinite(votes[:, 0])]
        enough, lacking = has_enough_checked(terms, checked)
        enough &= evidence.is_covered[rows].all()
        figures = np.full((len(Coefficients._fields), len(names)), np.nan)
        if enough.any():
            probabilities = evidence.probabilities[rows, self.label]
            found = estimate_coefficients(
                matrix,
                probabilities,
                sample,
                votes[:, self.label],
                clusters,
                self.logistic,
                evidence.uses_model,
                not self.is_clustered,
            )
            figures[:, enough] = np.array(found)[:, enough]
            self.is_penalised |= bool(found.is_penalised.any())
        if not enough.all():
            self.draw_by.append(lacking[:1])
        self.remark_on(Coefficients(*figures), [name for name, *_ in names], len(checked), len(rows))

        by_model = regress_labels(matrix, (evidence.predicted[rows] == self.label).astype(float), self.logistic)
        for (term, value, reference), own, model_estimate in zip(names, figures.T, by_model, strict=True):
            estimate, error, low, high, p_value, narrowing, *_ = map(defined, own)
            self.coefficients.append(
                Coefficient(
                    query=query,
                    label=evidence.labels[self.label],
                    term=term,
                    value=value,
                    reference=reference,
                    estimate=estimate,
                    standard_error=error,
                    interval=None if low is None or high is None else [low, high],
                    p_value=p_value,
                    model_estimate=defined(model_estimate),
                    documents=len(rows),
                    checked=len(checked),
                    worth=None if narrowing is None else round(rows_needed(len(checked), len(rows), narrowing)),
                )
            )

    def clusters_in(self, rows: np.ndarray) -> np.ndarray | None:
        """Where none are named, the copies of a text are one: a retweet tells no more than its first posting."""
        if self.is_clustered:
            term, column = self.evidence.terms[-1]
            clusters = column.at(rows).codes
            if not clusters.max():
                raise InputError(f"--cluster {term.name} has just one value. Leave it out")
            return clusters
        texts, clusters = np.unique(self.evidence.texts[rows], return_inverse=True)
        if not 1 < len(texts) < len(rows):  # one is what a column that was emptied gives
            return None
        self.clusters_texts = True
        return clusters

    def remark_on(self, found: Coefficients, names: list[str], checked: int, size: int) -> None:
        if alone := dict.fromkeys(compress(names, ~np.isnan(found.estimate) & np.isnan(found.low))):
            unit = "cluster" if self.is_clustered else "text"
            self.cautions.append(
                f"Coefficients of {listed(alone)} rest on a single {unit}, whose own luck nothing can show, so "
                f"they have no interval"
            )
        if len(shares := found.checking_share[1:][~np.isnan(found.low[1:])]):
            # A quarter of the variance may stay. Checking removes only its own share of it.
            share = float(np.median(shares))
            self.more_rows.append(rows_needed(checked, size, 1 - 0.75 / share) - checked if share > 0.75 else math.inf)


def find_coefficients(
    evidence: Evidence,
    label: str,
    is_clustered: bool,
    logistic: bool,
    decimal: str | None,
    command: Callable[[list[str], int], str],
) -> tuple[list[Coefficient], Finding]:
    """`command` draws more rows, by these columns and of this size."""
    labels = list(map(as_label, evidence.labels))
    if as_label(label) not in labels:
        raise InputError(f"--label {label!r} is none of the labels, {listed(evidence.labels)}")
    regression = Regression(evidence, labels.index(as_label(label)), is_clustered, logistic)
    slopes = [slope_of(*pair, decimal) for pair in evidence.terms[: len(evidence.terms) - is_clustered]]
    is_filled = np.all([column.where(bool) for _, column in evidence.terms], axis=0)
    if not is_filled.all():
        empty = listed(dict.fromkeys(term.name for term, column in evidence.terms if "" in column.values))
        if not is_filled.any():
            raise InputError(f"every row has an empty cell in {empty}. Leave such a term out")
        regression.cautions.append(f"{(~is_filled).sum():,} rows are left out, as they have an empty cell in {empty}")

    for query, rows, sample, votes in query_parts(evidence):
        filled, stays = np.flatnonzero(is_filled[rows]), is_filled[rows][sample.rows]
        if len(filled):
            sample = replace(sample[stays], rows=np.searchsorted(filled, sample.rows[stays]))
            regression.add(query, rows[filled], sample, votes[stays], slopes)

    cautions = list(dict.fromkeys(regression.cautions))
    if regression.draw_by:
        by = next(filter(None, regression.draw_by), []) if evidence.is_covered.all() else []
        how = (
            f"Put votes on the rows that this draws, and add its sheet to --checked: "
            f"{command(by, 2 * LEAST_IN_CATEGORY if by else size_to_draw(evidence))}"
        )
        cautions += uncovered_cautions(evidence, how) or [
            (
                f"Too few rows are checked for some coefficients: they need {LEAST_CHECKED} in all, and "
                f"{LEAST_IN_CATEGORY} in a category and in its reference. {how}"
            )
        ]
    if regression.is_penalised:
        note(
            "the label is too rare, or too common, in some rows for the usual logistic fit. These are Firth's "
            "estimates, from the checked rows alone"
        )
    finding = finding_of(evidence, cautions, sum(regression.more_rows) if regression.more_rows else None)
    return regression.coefficients, finding._replace(
        clusters_texts=regression.clusters_texts, is_penalised=regression.is_penalised
    )
