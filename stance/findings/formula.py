"""A regression's terms -> its matrix x, and what each coefficient is. Shapes: N rows; P coefficients."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from stance.console import InputError, listed
from stance.findings import Term
from stance.findings.cells import as_float
from stance.findings.equation import Matrix, undecided
from stance.findings.evidence import Evidence
from stance.tables.columns import check_not_rounded

MAX_COEFFICIENTS, MAX_CONTROLS = 200, 2_000
LEAST_IN_CATEGORY = 10  # checked rows
Product = tuple[Term, ...]  # one column, or several that are multiplied
Key = tuple[tuple[str, int], ...]  # a coefficient: its factors' names, each with a level. The intercept has none


class Factor(NamedTuple):
    """A column, as the regression takes it. A slope is one category that all rows are in, each by its own number."""

    levels: np.ndarray  # (N,) a category's number, of which 0 is the reference
    values: np.ndarray  # (N,) a row's entry in x
    categories: tuple[str, ...] = ("", "")
    mean: float = 0.0  # a slope's numbers are standardised by these two, so that no digits are lost
    spread: float = 1.0


def factor_of(term: Term, query: Evidence) -> Factor:
    numbers = query.numbers.get(term)
    if np.ptp(query.columns[term].codes if numbers is None else numbers) == 0:
        raise InputError(f"{term.name!r} has just one value{among(query)}. Leave it out")
    if numbers is not None:
        mean, spread = numbers.mean(), numbers.std()
        return Factor(np.broadcast_to(1, len(numbers)), (numbers - mean) / spread, mean=mean, spread=spread)

    def order(value: str) -> tuple[bool, bool, float, str]:
        number = as_float(value.replace(",", "."), ".")
        return value != term.reference, number is None, number or 0, value

    column = query.columns[term].sorted(order)
    check_not_rounded(column.values, term.source)
    if term.reference not in (None, column.values[0]):
        raise InputError(f"{term.name}={term.reference}: no row has that value. They have {listed(column.values)}")
    return Factor(column.codes, column.codes > 0, tuple(column.values))


def among(query: Evidence) -> str:
    return query.query.first and f" among the rows of {listed([query.query.first])}"


class Formula:
    """In one query's rows. The intercept stands first, then any `label`, the terms, and last the controls.

    The label's entries are left at zero, for the equation to fill.
    """

    def __init__(self, query: Evidence, terms: list[Product], controls: list[Product], label: str | None) -> None:
        self.label, self.keys = label, list[Key]([()])
        self.factors = {term.name: factor_of(term, query) for own in terms + controls for term in own}
        self.terms, self.controls = ([[term.name for term in own] for own in part] for part in (terms, controls))
        self.x, N = Matrix.ones(len(query.texts)), len(query.texts)
        if label:
            self.factors[""] = Factor(np.ones(N, dtype=int), np.zeros(N))
            self.add([""], MAX_COEFFICIENTS)
        for names in self.terms:
            self.add(names, MAX_COEFFICIENTS)
        self.reported = self.x
        for names in self.controls:
            self.add(names, MAX_CONTROLS)

        if self.x.width >= N:
            raise InputError(f"{N:,} rows{among(query)} are too few for {self.x.width} coefficients. Give fewer terms")
        gram, width = self.x.gram(query.weights), self.reported.width
        gram[1, 1] += gram[0, 0] * bool(label)
        if len(places := np.flatnonzero(undecided(gram[:width, :width]))):
            raise InputError(
                f"{self.names_of(self.keys[places[-1]])[0]!r} is decided by the terms before it{among(query)}, or has "
                "a combination that no row has, so its effect cannot be told from theirs. Leave one out"
            )
        self.is_absorbed = undecided(gram)  # (P,) as an outlet's side is, where outlets are held fixed

    def add(self, names: list[str], limit: int) -> None:
        factors = [self.factors[name] for name in names]
        shape = [len(factor.categories) - 1 for factor in factors]
        if len(self.keys) + math.prod(shape) > limit:
            raise InputError(
                f"{'*'.join(names)!r} gives {math.prod(shape):,} coefficients, and the limit is {MAX_COEFFICIENTS} in "
                f"--on and {MAX_CONTROLS:,} with --controls. If it holds dates, add :year, :quarter, :month or :trend"
            )
        places = len(self.keys) + np.ravel_multi_index([factor.levels - 1 for factor in factors], shape, mode="clip")
        values = np.prod([factor.values for factor in factors], 0)
        for levels in product(*(range(1, size + 1) for size in shape)):
            self.keys.append(tuple(zip(names, levels, strict=True)))
        self.x = Matrix([*self.x.entries, (places, values)], len(self.keys))

    def names_of(self, key: Key) -> tuple[str, str | None, str | None]:
        """A coefficient's term, value and reference."""
        values = [self.factors[name].categories[level] for name, level in key]
        references = [self.factors[name].categories[0] for name, _ in key]
        term, value, reference = ("*".join(filter(None, own)) for own in (dict(key), values, references))
        return term or (self.label if key else None) or "intercept", value or None, reference or None

    def contrasts(self) -> np.ndarray:
        """(P, P) from the coefficients of the standardised numbers to those in the columns' own units."""
        contrasts, place_of = np.eye(len(self.keys)), {frozenset(key): place for place, key in enumerate(self.keys)}
        for name, factor in self.factors.items():
            for key, place in place_of.items():
                if (name, 1) in key:
                    contrasts[place] /= factor.spread
                    contrasts[place_of[key - {(name, 1)}]] -= factor.mean * contrasts[place]
        return contrasts

    def thin_cells(self, names: list[str], checked: np.ndarray) -> np.ndarray:
        """With an axis for each factor: whether a combination of categories has too few of the `checked` rows."""
        shape = [len(self.factors[name].categories) for name in names]
        cells = np.ravel_multi_index([self.factors[name].levels for name in names], shape)
        sizes, counts = (np.bincount(own, minlength=math.prod(shape)) for own in (cells, cells[checked]))
        return (counts < sizes.clip(max=LEAST_IN_CATEGORY)).reshape(shape)

    def lacking_rows(self, checked: np.ndarray, logistic: bool) -> list[list[str]]:
        """For each coefficient, the columns in whose categories it lacks checked rows: its own, or its references.

        Least squares takes the controls out of x, which needs no votes. Log-odds depend on each control's own level.
        """
        controls = [names for names in self.controls if logistic and self.thin_cells(names, checked).any()]
        lacking = [controls[0] if controls else []] * self.reported.width
        for names in self.terms:
            is_thin = self.thin_cells(names, checked)
            for place, key in enumerate(map(dict, self.keys[: len(lacking)])):
                if key.keys() <= set(names) and is_thin[np.ix_(*([0, key.get(name, 0)] for name in names))].any():
                    lacking[place] = [name for name in names if self.factors[name].categories[0]]
        return lacking
