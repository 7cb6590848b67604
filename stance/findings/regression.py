"""`regress`: a label's share of each row's votes, on the corpus's own columns."""

import math
import shlex
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple, TypedDict

import numpy as np

from stance.commands.flags import Regress
from stance.console import InputError, listed, note
from stance.findings import Column, Term
from stance.findings.cells import as_float, read_numbers
from stance.findings.equation import Equation, Matrix, inverse, least_squares, logistic_fit
from stance.findings.evidence import Evidence
from stance.findings.intervals import LEAST_CHECKED, Figure, robust_figure, rows_needed, with_gaps
from stance.numerics import defined
from stance.tables import as_label, check_not_rounded

MAX_COEFFICIENTS = 200
LEAST_IN_CATEGORY = 10  # checked rows
DAYS_IN_A_YEAR = 365.25
FIRTH = "Where the label was too rare or too common for the usual fit, Firth's (1993) was made on the checked rows."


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


class Factor(NamedTuple):
    """A column, as the regression takes it. A slope is one category that all rows are in, each by its own number."""

    levels: np.ndarray  # (N,) a category's number, of which 0 is the reference
    values: np.ndarray  # (N,) a row's entry in x
    categories: list[str]
    mean: float = 0.0  # a slope's numbers are standardised by these two, so that no digits are lost
    spread: float = 1.0


Key = tuple[tuple[str, int], ...]  # a coefficient: its factors' names, each with a level. The intercept has none


def numbers_of(term: Term, column: Column, decimal: str | None) -> np.ndarray | None:
    """(N,) for a slope."""
    if term.period == "trend":
        days = column.each(int)
        return (days - days.min()) / DAYS_IN_A_YEAR
    as_categories = f"; or, for categories, give the reference, as in {shlex.quote(f'{term.name}={column.first}')}"
    return (
        None
        if term.period or term.reference is not None
        else read_numbers(column.sorted(), term, decimal, as_categories)
    )


def factor_of(term: Term, query: Evidence) -> Factor:
    numbers = query.numbers.get(term)
    if np.ptp(query.columns[term].codes if numbers is None else numbers) == 0:
        raise InputError(f"{term.name!r} has just one value{among(query)}. Leave it out")
    if numbers is not None:
        mean, spread = numbers.mean(), numbers.std()
        return Factor(np.ones(len(numbers), dtype=int), (numbers - mean) / spread, ["", ""], mean, spread)

    def order(value: str) -> tuple[bool, bool, float, str]:
        number = as_float(value.replace(",", "."), ".")
        return value != term.reference, number is None, number or 0, value

    column = query.columns[term].sorted(order)
    check_not_rounded(column.values, term.source)
    if term.reference not in (None, column.values[0]):
        raise InputError(f"{term.name}={term.reference}: no row has that value. They have {listed(column.values)}")
    return Factor(column.codes, column.codes > 0, column.values)


def among(query: Evidence) -> str:
    return query.query.first and f" among the rows of {listed([query.query.first])}"


class Formula:
    """A regression's terms in one query's rows: `x`, and what each of its coefficients is."""

    def __init__(self, query: Evidence, terms: list[tuple[Term, ...]]) -> None:
        self.factors = {term.name: factor_of(term, query) for own in terms for term in own}
        self.terms = [[term.name for term in own] for own in terms]
        entries, keys = Matrix.ones(len(query.texts)).entries, list[Key]([()])
        for names in self.terms:
            factors = [self.factors[name] for name in names]
            shape = [len(factor.categories) - 1 for factor in factors]
            if len(keys) + math.prod(shape) > MAX_COEFFICIENTS:
                raise InputError(
                    f"{'*'.join(names)!r} gives {math.prod(shape):,} coefficients, and the limit is {MAX_COEFFICIENTS} "
                    "in all. Leave it out; or, if it holds dates, add :year, :quarter, :month or :trend to it"
                )
            places = np.ravel_multi_index([factor.levels - 1 for factor in factors], shape, mode="clip")
            entries.append((len(keys) + places, np.prod([factor.values for factor in factors], 0)))
            keys += product(
                *([(name, level + 1) for level in range(size)] for name, size in zip(names, shape, strict=True))
            )
        self.x, self.keys = Matrix(entries, len(keys)), keys

        if len(query.texts) <= len(keys):
            raise InputError(
                f"{len(query.texts):,} rows{among(query)} are too few for {len(keys)} coefficients. Give fewer terms"
            )
        gram = self.x.gram(np.ones(len(query.texts)))
        if len(undecided := np.flatnonzero((inverse(gram) @ gram).diagonal() < 1 - 1e-4)):
            raise InputError(
                f"{self.names_of(keys[undecided[-1]])[0]!r} is decided by the terms before it{among(query)}, so its "
                "effect cannot be told from theirs. Leave one out"
            )

    def names_of(self, key: Key) -> tuple[str, str | None, str | None]:
        """A coefficient's term, value and reference."""
        values = [self.factors[name].categories[level] for name, level in key]
        references = [self.factors[name].categories[0] for name, _ in key]
        term, value, reference = ("*".join(filter(None, own)) for own in (dict(key), values, references))
        return term or "intercept", value or None, reference or None

    def contrasts(self) -> np.ndarray:
        """(P, P) from the coefficients of the standardised numbers to those in the columns' own units."""
        contrasts, place_of = np.eye(len(self.keys)), {frozenset(key): place for place, key in enumerate(self.keys)}
        for name, factor in self.factors.items():
            for key, place in place_of.items():
                if (name, 1) in key:
                    contrasts[place] /= factor.spread
                    contrasts[place_of[key - {(name, 1)}]] -= factor.mean * contrasts[place]
        return contrasts

    def lacking_rows(self, checked: np.ndarray) -> list[list[str]]:
        """For each coefficient, a term with too few checked rows in its category or its reference, if any has."""
        lacking = [list[str]() for _ in self.keys]
        for names in self.terms:
            shape = [len(self.factors[name].categories) for name in names]
            cells = np.ravel_multi_index([self.factors[name].levels for name in names], shape)
            sizes, counts = (
                np.bincount(own, minlength=math.prod(shape)).reshape(shape) for own in (cells, cells[checked])
            )
            for place, key in enumerate(map(dict, self.keys)):
                corners = np.ix_(*([0, key.get(name, 0)] for name in names))
                if key.keys() <= set(names) and (counts < sizes.clip(max=LEAST_IN_CATEGORY))[corners].any():
                    lacking[place] = names
        return lacking


def clusters_in(query: Evidence, cluster: list[Term]) -> np.ndarray:
    """(N,) Where none are named, the copies of a text are one: a retweet tells no more than its first posting."""
    clusters = np.unique(query.columns[cluster[0]].codes if cluster else query.texts, return_inverse=True)[1]
    if cluster and not clusters.max():
        raise InputError(f"--cluster {cluster[0].name} has just one value. Leave it out")
    if cluster or 0 < clusters.max() < len(clusters) - 1:  # one text is what a column that was emptied gives
        query.remarks.cluster = cluster[0].name if cluster else "text"
        return clusters
    return np.arange(len(clusters))


class Regression:
    """Gathers each query's coefficients, and what must be said of them."""

    def __init__(self, evidence: Evidence, flags: Regress, terms: list[tuple[Term, ...]], cluster: list[Term]) -> None:
        labels = list(map(as_label, evidence.labels))
        if as_label(flags.label) not in labels:
            raise InputError(f"--label {str(flags.label)!r} is none of the labels, {listed(evidence.labels)}")
        self.label, self.flags, self.terms, self.cluster = labels.index(as_label(flags.label)), flags, terms, cluster
        self.coefficients: list[Coefficient] = []
        self.draw_by: list[list[str]] = []  # for each coefficient with too few checked rows
        self.more_rows: list[float] = []  # that would halve each query's intervals
        self.is_penalised = False

    def add(self, query: Evidence) -> None:
        formula, clusters, N = Formula(query, self.terms), clusters_in(query, self.cluster), len(query.texts)
        f, votes, checked = query.probabilities[:, self.label], query.sample.votes[:, self.label], query.sample.checked
        equation = Equation(formula.x, np.ones(N), f, query.sample, votes, logistic=self.flags.logistic)
        alone = replace(equation, weight=0)
        fit = logistic_fit if self.flags.logistic else least_squares
        by_model = fit(formula.x, query.predicted == self.label, equation.w)
        is_enough = query.is_covered.all() and checked >= min(
            N, max(LEAST_CHECKED, len(formula.keys) + LEAST_IN_CATEGORY)
        )
        lacking = formula.lacking_rows(query.sample.rows[query.sample.has_vote])

        shares = []  # that the unchecked rows have in each variance
        for key, contrast, lacks in zip(formula.keys, formula.contrasts(), lacking, strict=True):
            figure, worth = None, None
            if is_enough and not lacks:
                figure = with_gaps(partial(robust_figure, contrast, clusters, not self.cluster), equation)
                worth = round(rows_needed(checked, N, narrowing(figure, equation, alone)))
                shares += [figure.share] if key and figure.share >= 0 else []
                self.is_penalised |= equation.solvable.is_penalised
            else:
                self.draw_by.append(lacks if is_enough else [])
            term, value, reference = formula.names_of(key)
            has_model = by_model.is_finite and query.predicted.max() >= 0
            self.coefficients.append(
                Coefficient(
                    query=query.query.first,
                    label=query.labels[self.label],
                    term=term,
                    value=value,
                    reference=reference,
                    estimate=figure and defined(figure.estimate),
                    standard_error=figure and defined(figure.standard_error),
                    interval=figure and figure.interval,
                    p_value=figure and defined(figure.p_value),
                    model_estimate=float(contrast @ by_model.coefficients) if has_model else None,
                    documents=N,
                    checked=checked,
                    worth=worth,
                )
            )
        if shares:  # a quarter of the variance may stay, and checking removes only its own share of it
            share = float(np.median(shares))
            self.more_rows.append(rows_needed(checked, N, 1 - 0.75 / share) - checked if share > 0.75 else math.inf)

    def remark_on(self, evidence: Evidence) -> None:
        remarks = evidence.remarks
        if alone := {
            own["term"]: 0 for own in self.coefficients if own["estimate"] is not None and not own["interval"]
        }:
            remarks.cautions.append(
                f"Coefficients of {listed(alone)} rest on a single {'cluster' if self.cluster else 'text'}, whose own "
                "luck nothing can show, so they have no interval"
            )
        if self.draw_by:
            evidence.ask_for_rows(
                f"Too few rows are checked for some coefficients: they need {LEAST_CHECKED} in all, and "
                f"{LEAST_IN_CATEGORY} in a category and in its reference.",
                self.draw_by[0],
            )
        evidence.say_what_halves(self.more_rows)
        kind = "logistic regression" if self.flags.logistic else "least squares"
        errors = f"clustered by {remarks.cluster}" if remarks.cluster else "robust to unequal variance"
        remarks.method.append(
            f"The label's share of each row's votes was fitted by {kind}. Standard errors treat the corpus as a "
            f"sample, include the doubt from unchecked rows, and are {errors}; 95% intervals and p-values have a "
            "correction for small samples, after Bell and McCaffrey (2002)."
        )
        if self.is_penalised:
            remarks.method.append(FIRTH)
            note(FIRTH)


def narrowing(figure: Figure, equation: Equation, alone: Equation) -> float:
    """The variance from the unchecked rows, over what it would be with no model."""
    without = replace(figure.doubt, errors=alone.enlarged_errors).variance
    return figure.doubt.variance / without if without > 1e-20 and equation.fit.is_finite else 1


def find_coefficients(evidence: Evidence, flags: Regress, asked: dict[str, list[Term]]) -> list[Coefficient]:
    evidence = evidence.without_empty(evidence.columns)
    numbers = {term: numbers_of(term, evidence.columns[term], flags.decimal) for term in asked["--on"]}
    evidence = replace(evidence, numbers={term: own for term, own in numbers.items() if own is not None})
    regression = Regression(evidence, flags, [(term,) for term in asked["--on"]], asked["--cluster"])
    for query in evidence.parts(evidence.query.sorted().codes):
        regression.add(query)
    regression.remark_on(evidence)
    return regression.coefficients
