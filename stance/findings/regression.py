"""`regress`: a label's share of each row's votes on the corpus's own columns, or one of those on that share."""

import math
from dataclasses import replace
from functools import partial
from itertools import combinations, groupby
from typing import TypedDict

import numpy as np

from stance.commands.flags import Regress
from stance.console import InputError, listed, note
from stance.findings import Term
from stance.findings.advice import ask_for_rows, say_what_halves
from stance.findings.equation import Equation
from stance.findings.evidence import Evidence
from stance.findings.formula import LEAST_IN_CATEGORY, Formula, Product, among
from stance.findings.intervals import LEAST_CHECKED, Figure, joint_p_value, robust_figure, rows_needed, with_gaps
from stance.numerics import defined
from stance.tables.votes import as_label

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
    term_p_value: float | None  # that all of its term's coefficients are zero
    model_estimate: float | None
    documents: int
    checked: int
    worth: int | None


def expanded(products: list[Product], named: dict[str, Term], known: set[frozenset[str]]) -> list[Product]:
    """A*B is A, B and their product. Each stands once, and single columns first. `known` gains the new ones."""
    terms = []
    for own in products:
        names = dict.fromkeys(term.name for term in own)
        for size in range(len(names)):
            for part in combinations(names, size + 1):
                if frozenset(part) not in known:
                    known.add(frozenset(part))
                    terms.append(tuple(named[name] for name in part))
    return sorted(terms, key=len)


class Regression:
    """Gathers each query's coefficients, and what must be said of them."""

    def __init__(self, evidence: Evidence, flags: Regress) -> None:
        labels = list(map(as_label, evidence.labels))
        if as_label(flags.label) not in labels:
            raise InputError(f"--label {str(flags.label)!r} is none of the labels, {listed(evidence.labels)}")
        self.flags, self.label = flags, labels.index(as_label(flags.label))
        on, controls = evidence.asked["--on"], evidence.asked["--controls"]
        # A reference that is given once holds wherever its column stands.
        named = {term.name: term for term in sorted(sum(on + controls, ()), key=lambda term: bool(term.reference))}
        known = set[frozenset[str]]()
        self.terms, self.controls = expanded(on, named, known), expanded(controls, named, known)
        self.outcome, self.cluster = evidence.term_of("--outcome"), evidence.term_of("--cluster")
        if self.outcome and self.outcome.name in named:
            raise InputError(f"{self.outcome.name!r} is both the outcome and a term. Leave the term out")

        evidence = evidence.without_empty(evidence.columns)
        numbers = {term: own for term in named.values() if (own := evidence.slope_of(term)) is not None}
        if self.outcome:
            numbers[self.outcome] = evidence.numbers_of(self.outcome, "--outcome")
        self.evidence = replace(evidence, numbers=numbers)
        self.coefficients: list[Coefficient] = []
        self.draw_by: list[list[str]] = []  # for each coefficient with too few checked rows
        self.absorbed: dict[str, None] = {}  # terms that the controls decide
        self.more_rows: list[float] = []  # that would halve each query's intervals
        self.is_penalised = False

    def add(self, query: Evidence) -> None:
        label, sample, N = query.labels[self.label], query.sample, len(query.texts)
        formula = Formula(query, self.terms, self.controls, self.outcome and label)
        equation = Equation(
            x=formula.x,
            w=query.weights,
            predictions=query.probabilities[:, self.label],
            sample=sample,
            votes=sample.votes[:, self.label],
            terms=formula.reported,
            outcome=self.outcome and query.numbers[self.outcome],
            logistic=self.flags.logistic,
        )
        contrasts, alone = formula.contrasts(), replace(equation, weight=0)
        by_model = equation.solved_for(1.0 * (query.predicted == self.label), disagreement=0)
        has_model = by_model.is_finite and query.predicted.max() >= 0
        lacking = formula.lacking_rows(sample.rows[sample.has_vote], self.flags.logistic)
        is_enough, clusters = has_enough_rows(query, equation), query.clusters(self.cluster)
        if self.cluster or clusters.max() < N - 1:
            query.remarks.clusters[query.query.first] = clusters.max() + 1

        shares = []  # that the unchecked rows have in each variance
        places = range(bool(self.controls), formula.reported.width)  # with controls, the intercept is one of them
        for _, term_places in groupby(places, lambda place: list(dict(formula.keys[place]))):
            figures, items = [], []
            for place in term_places:
                term, value, reference = formula.names_of(formula.keys[place])
                figure, is_absorbed = None, contrasts[place, formula.is_absorbed].any()
                if is_absorbed:
                    self.absorbed[term] = None
                elif is_enough and not lacking[place]:
                    figure = with_gaps(partial(robust_figure, contrasts[place], clusters, not self.cluster), equation)
                    figures.append(figure)
                    shares += [figure.share] if place and figure.interval else []
                    self.is_penalised |= equation.solvable.is_penalised
                else:
                    self.draw_by.append(lacking[place] if is_enough else [])
                model_estimate = float(contrasts[place] @ by_model.coefficients)
                items.append(
                    Coefficient(
                        query=query.query.first,
                        label=label,
                        term=term,
                        value=value,
                        reference=reference,
                        estimate=figure and defined(figure.estimate),
                        standard_error=figure and defined(figure.standard_error),
                        interval=figure and figure.interval,
                        p_value=figure and defined(figure.p_value),
                        term_p_value=None,
                        model_estimate=model_estimate if has_model and not is_absorbed else None,
                        documents=N,
                        checked=sample.checked,
                        worth=figure and round(rows_needed(sample.checked, N, narrowing(figure, equation, alone))),
                    )
                )
            joint = defined(joint_p_value(figures, equation, clusters)) if len(figures) == len(items) else None
            self.coefficients += [item | {"term_p_value": joint} for item in items]
        if contrasts[places][:, formula.is_absorbed].any(1).all():
            raise InputError(
                f"--controls decide {listed(self.absorbed)}{among(query)}, so nothing is left to estimate. To allow "
                "for rows that share a control's value, give that column to --cluster instead"
            )
        if shares:  # a quarter of the variance may stay, and checking removes only its own share of it
            share, checked = float(np.median(shares)), sample.checked
            self.more_rows.append(rows_needed(checked, N, 1 - 0.75 / share) - checked if share > 0.75 else math.inf)

    def caution(self) -> None:
        cautions, flags = self.evidence.remarks.cautions, self.flags
        if self.absorbed:
            cautions.append(
                f"--controls decide {listed(self.absorbed)}, wholly or in part, so some figures are missing"
            )
        if alone := {own["term"]: 0 for own in self.coefficients if own["worth"] and not own["interval"]}:
            cautions.append(
                f"Coefficients of {listed(alone)} rest on a single {'cluster' if self.cluster else 'text'}, whose own "
                "luck nothing can show, so they have no interval"
            )
        if not self.draw_by:
            return say_what_halves(self.evidence, self.more_rows)
        problem = (
            f"Too few rows are checked for some coefficients: they need {LEAST_CHECKED} in all, and "
            f"{LEAST_IN_CATEGORY} in a category and in its reference."
        )
        if self.outcome:
            problem += f" With --outcome, they need {LEAST_IN_CATEGORY} that have the label, and as many that lack it."
        if flags.logistic and flags.controls:
            problem += " Under --logistic, so does each category of --controls; without it, those need none."
        elif self.draw_by[0]:
            problem += " A term that need only be held fixed can go to --controls, which need none."
        ask_for_rows(self.evidence, problem, self.draw_by[0])

    def describe(self) -> None:
        remarks, flags = self.evidence.remarks, self.flags
        share = f"the share of votes for {self.evidence.labels[self.label]!r}"
        terms = [share] * bool(self.outcome) + ["*".join(term.name for term in own) for own in self.terms]
        errors = f"clustered by {flags.cluster or 'text'}" if remarks.clusters else "robust to unequal variance"
        remarks.caption = (
            f"We regressed {flags.outcome or share} on {', '.join(terms)}, "
            + ("by logistic regression" if flags.logistic else "by least squares")
            + (f", holding {', '.join(flags.controls)} fixed" if flags.controls else "")
            + f". Standard errors are {errors}."
        )
        remarks.method.append(
            f"{remarks.caption} They treat the corpus as a sample, and include the doubt from unchecked rows. The 95% "
            "intervals and p-values have a correction for small samples, after Bell and McCaffrey (2002)."
        )
        if self.outcome:
            remarks.method.append("As the label is a term, its square was corrected too (Egami et al., 2024).")
        if self.is_penalised:
            remarks.method.append(FIRTH)
            note(FIRTH)


def has_enough_rows(query: Evidence, equation: Equation) -> bool:
    N, checked = len(query.texts), query.sample.checked
    if not query.is_covered.all() or checked < min(N, max(LEAST_CHECKED, equation.guide.width + LEAST_IN_CATEGORY)):
        return False
    if equation.outcome is None:
        return True
    if np.ptp(equation.outcome) == 0 or (checked == N and not equation.fit.is_finite):
        raise InputError(
            f"the outcome or the label does not vary{among(query)}, or the terms decide the label. Give others"
        )
    rarer = min(np.nansum(equation.votes), np.nansum(1 - equation.votes))
    return (checked == N or rarer >= LEAST_IN_CATEGORY) and equation.fit.is_finite


def narrowing(figure: Figure, equation: Equation, alone: Equation) -> float:
    """The variance from the unchecked rows, over what it would be with no model."""
    without = replace(figure.doubt, errors=alone.enlarged_errors).variance
    return figure.doubt.variance / without if without > 1e-20 and equation.fit.is_finite else 1


def find_coefficients(evidence: Evidence, flags: Regress) -> list[Coefficient]:
    regression = Regression(evidence, flags)
    for query in regression.evidence.parts(regression.evidence.query.sorted().codes):
        regression.add(query)
    regression.caution()
    regression.describe()
    return regression.coefficients
