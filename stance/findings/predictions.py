"""`label`'s probabilities and the columns of --predicted -> one prediction of each row's votes.

Each column is turned into votes by a regression on the checked rows, and a second one weighs the results against each
other (Wolpert, 1992; Breiman, 1996). Both leave out a row's own fold, for checked and other rows alike, so that no
prediction has seen its own votes. Shapes: N rows, of which n are checked; K labels; D features.
"""

from statistics import NormalDist

import numpy as np

from stance.console import InputError, listed
from stance.findings import Remarks, Term
from stance.findings.cells import as_float
from stance.findings.corpus import SEEN, Corpus
from stance.findings.equation import Sample
from stance.findings.intervals import LEAST_CHECKED
from stance.settings import MAX_LABELS
from stance.tables.columns import called, names_of
from stance.tables.options import label_map
from stance.tables.votes import as_label, spell

FOLDS = 20
PRIOR_ROWS = 2  # that say a column tells nothing
FALSE_ALARMS = 0.001  # how often a random sample is said not to be one


class Predictions:
    """`labels` are those that people use. Until someone has voted, they are the first column's."""

    def __init__(self, corpus: Corpus, labels: list[str], terms: list[Term], remarks: Remarks) -> None:
        self.corpus, self.remarks, self.predicted = corpus, remarks, corpus.predicted
        self.features: dict[str, np.ndarray] = {}  # a column -> (N, D)
        renames = label_map(corpus.settings.map_labels or [])
        for name in (term.source for term in terms if term.source not in names_of(corpus.source, corpus.ours.values())):
            column = corpus.column(name).renamed(lambda cell: renames.get(spell(cell), spell(cell)))
            labels = labels or sorted(set(column.values) - {""})
            number_of = {as_label(label): number for number, label in enumerate(labels[:MAX_LABELS])}
            numbers = np.array(
                [as_float(cell.replace(",", ".").rstrip("%"), ".") for cell in column.values], dtype=float
            )
            if np.mean(np.isfinite(numbers) & [cell not in number_of for cell in column.values]) > 0.5:
                values = numbers[column.codes, None]
                self.features[name] = np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))
                continue
            given = column.each(lambda cell: number_of.get(cell, -1))  # noqa: B023
            self.features[name] = given[:, None] == np.arange(len(labels))
            if self.predicted is corpus.predicted and len(corpus.queries) < 2:  # of several, it may answer any
                self.predicted = given
            if (is_silent := (given < 0) & corpus.is_kept).any():
                others = [cell or "(empty)" for cell in column[is_silent].sorted().values]
                remarks.cautions.append(
                    f"{is_silent.sum():,} rows have no label that people use in {name!r}, but {listed(others, 3)}. "
                    "They stay, with a prediction that says nothing"
                )
        if not 0 < len(labels) <= MAX_LABELS:
            raise InputError(
                f"{corpus.table.name} has no votes and no labels to estimate from. Draw a sheet, vote on it, and "
                "give it as --checked. For a column of labels from elsewhere, give --predicted COLUMN too; for one of "
                "people's votes on every row, --vote-columns"
            )
        if not (corpus.ours or terms) and called(corpus.source, "predicted"):
            remarks.cautions.append(
                "The column 'predicted' is not used, as no 'p_' column stands beside it for each label. For narrower "
                "intervals, give --predicted predicted"
            )
        self.labels = labels

    def unseen(self) -> np.ndarray:
        """(N, D) by which picked rows show. Training alone would set apart the predictions for the model's own rows."""
        is_seen, own = self.corpus.is_seen, self.corpus.probabilities
        return np.hstack([own[:, :0] if is_seen is None or is_seen.any() else own, *self.features.values()])

    def why_no_weight(self, drawn: np.ndarray, is_framed: bool) -> str:
        """A model is right on its own training rows, so they show no error to correct for."""
        corpus, read = self.corpus, self.corpus.receipt.get("--text-column")
        if is_framed and read not in (None, corpus.text_names):
            return (
                f"The model read {listed(read or [])}, and the sheet shows {listed(corpus.text_names)}, so it is not "
                "known which rows it has seen, and its predictions get no weight. Label again, with the column flags "
                "that the draw had"
            )
        if corpus.is_seen is None:
            return (
                f"With no column {SEEN!r}, the model may have been trained on the checked rows, so its predictions get "
                "no weight. For narrower intervals, label again; or add that column, empty, if it has seen none of them"
            )
        if seen := corpus.is_seen[drawn].sum():
            return (
                f"The model was trained or validated on {seen:,} of the {len(drawn):,} checked rows, so its "
                "predictions get no weight. For narrower intervals, train on the sheet with train's --recipe quick, "
                "which leaves each row out of its own prediction, and label again"
            )
        return ""

    def combined(
        self, rows: np.ndarray, query: np.ndarray, folds: np.ndarray, sample: Sample, is_framed: bool
    ) -> np.ndarray:
        """(N, K) for these rows of the corpus, and all zeros where nothing may be used."""
        combined, drawn, uses_own = np.zeros((len(rows), len(self.labels))), rows[sample.rows[sample.chance < 1]], False
        if len(drawn) and self.corpus.ours:
            doubt = self.why_no_weight(drawn, is_framed)
            self.remarks.cautions.extend(filter(None, [doubt]))
            if uses_own := not doubt:
                combined = self.corpus.probabilities[rows]
        self.describe(bool(len(drawn)), uses_own)

        for members, part in sample.parts(query) if self.features else ():
            part, fold = part[part.has_vote & (part.chance < 1)], folds[members]
            if len(part.rows) < LEAST_CHECKED:
                continue
            guesses = [held_out(x[rows[members]], part.votes, part, fold) for x in self.features.values()]
            stack = np.stack([combined[members]] * uses_own + guesses, 2)  # (N, K, sources)
            for k, (x, y) in enumerate(zip(stack.swapaxes(0, 1), part.votes.T, strict=True)):
                weighed = held_out(x, y[:, None], part, fold, are_guesses=True) if x.shape[1] > 1 else x
                combined[members, k] = weighed[:, 0].clip(0, 1)
        return combined

    def describe(self, is_sample: bool, uses_own: bool) -> None:
        model = self.corpus.receipt.get("model")
        sources = [f"a text classifier{f' built on {model}' if model else ''}"] * uses_own
        sources += [f"the column {name!r}" for name in self.features]
        if is_sample and sources:
            self.remarks.method.append(
                f"Every row's votes were predicted from {' and '.join(sources)}. We used design-based supervised "
                "learning (Egami et al., 2023), which adds each checked row's error over its chance of being drawn, so "
                "that the predictions' errors do not bias the estimate. The predictions' weight was fitted to the "
                "checked rows, as in PPI++ (Angelopoulos, Duchi and Zrnic, 2023)."
            )
        if uses_own:
            self.remarks.method.append(
                "No prediction of the classifier had seen its own row's votes: where it learnt from checked rows, it "
                "was cross-fitted (Zrnic and Candès, 2024)."
            )
        if is_sample and self.features:
            self.remarks.method.append(f"The columns were fitted to the votes in {FOLDS} folds, each without its own.")
        if is_sample and not sources:
            self.remarks.method.append("No prediction was used: each checked row counts by the inverse of its chance.")


def held_out(x: np.ndarray, y: np.ndarray, sample: Sample, folds: np.ndarray, are_guesses: bool = False) -> np.ndarray:
    """Ridge regression of the checked rows' `y` on `x`, (N, D). Each row's value is from the other folds' fit.

    A guess never gets a negative weight. Having left its own row out, it leans against that row's votes.
    """
    x, predicted = x - x.mean(0), np.zeros((len(x), y.shape[1]))
    w = 1 / sample.chance / np.mean(1 / sample.chance)
    for fold in range(FOLDS):
        own = w * (folds[sample.rows] != fold)
        z = x[sample.rows] * own[:, None]
        gram = z.T @ x[sample.rows] + np.eye(x.shape[1]) * (0.1 if are_guesses else PRIOR_ROWS)
        moments = z.T @ (y - own @ y / (own.sum() or 1))
        slopes = np.linalg.solve(gram, moments)
        while are_guesses and slopes.min() < 0:  # leave the worst out
            worst = slopes.argmin()
            gram[worst], gram[:, worst], gram[worst, worst], moments[worst] = 0, 0, 1, 0
            slopes = np.linalg.solve(gram, moments)
        predicted[folds == fold] = x[folds == fold] @ slopes
    return predicted + w @ y / len(w)


def looks_picked(features: np.ndarray, is_voted: np.ndarray, queries: int) -> bool:
    """By Wilcoxon's test of the voted rows against the rest, on each feature and on the largest, as a confidence is."""
    n, N = is_voted.sum(), len(is_voted)
    limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * queries * (features.shape[1] + 1)))
    for values in [*features.T, features.max(1, initial=0)] if n >= LEAST_CHECKED else ():
        _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2)[kinds] - N / 2
        if abs(ranks[is_voted].mean()) > limit * np.sqrt(ranks.var(ddof=1) * (1 / n - 1 / N)):
            return True
    return False
