"""`shares`: each label's share of the votes, for each query and group."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from stance.findings import crossed
from stance.findings.equation import Equation, Matrix, model_weight
from stance.findings.evidence import Evidence
from stance.findings.intervals import LEAST_CHECKED, corpus_figure, rows_needed, with_gaps
from stance.numerics import defined, ratio


class Share(TypedDict):
    query: str
    group: dict[str, str]
    label: str
    documents: int
    checked: int
    model_share: float | None
    share: float | None
    interval: list[float] | None
    worth: int | None


def find_shares(evidence: Evidence) -> list[Share]:
    shares, has_model = [], evidence.predicted.max() >= 0
    for query in evidence.parts(evidence.query.codes):
        groups = crossed(query.columns.values(), len(query.texts))
        weights = model_weights(query, groups)
        for group in query.parts(groups):
            for k, (share, low, high, worth) in enumerate(shares_in(group, weights).tolist()):
                shares.append(
                    Share(
                        query=group.query.first,
                        group={term.name: column.first for term, column in group.columns.items()},
                        label=group.labels[k],
                        documents=len(group.texts),
                        checked=group.sample.checked,
                        model_share=float(np.mean(group.predicted == k)) if has_model else None,
                        share=defined(share),
                        interval=None if np.isnan(share) else [low, high],
                        worth=None if np.isnan(share) else round(worth),
                    )
                )
    remark_on(shares[:: len(evidence.labels)], evidence)
    return shares


def model_weights(query: Evidence, groups: np.ndarray) -> list[float]:
    """For each label. All the groups fit it together."""
    drawn = query.sample[query.sample.has_vote & (query.sample.chance < 1)]
    own, w = groups[drawn.rows], 1 / drawn.chance

    def less_means(values: np.ndarray) -> np.ndarray:
        return values - ratio(np.bincount(own, w * values), np.bincount(own, w))[own]

    pairs = zip(drawn.votes.T, query.probabilities[drawn.rows].T, strict=True)
    return [model_weight(less_means(y), less_means(f), drawn) for y, f in pairs]


def shares_in(group: Evidence, weights: list[float]) -> np.ndarray:
    """(K, 4) each label's share, the ends of its interval, and its worth. NaN where too few rows are checked."""
    sample, N, K = group.sample, *group.probabilities.shape
    w, checked = np.ones(N), sample.checked
    known = w[sample.rows] @ np.nan_to_num(sample.votes) / w.sum()  # if no other row had the label
    if checked == N:
        return np.column_stack([known, known, known, np.full(K, N)])
    if not group.is_covered.all() or checked < (1 if len(sample.rows) == N else LEAST_CHECKED):
        return np.full((K, 4), np.nan)

    found = []
    for f, votes, weight in zip(group.probabilities.T, sample.votes.T, weights, strict=True):
        equation = Equation(Matrix.ones(N), w, f, sample, votes, weight)
        figure, alone = (with_gaps(corpus_figure, own) for own in (equation, replace(equation, weight=0)))
        narrowing = float(ratio(np.ptp(figure.ends), np.ptp(alone.ends)))
        found.append([figure.estimate, *figure.ends, rows_needed(checked, N, narrowing**2)])
    estimates, low, high, worth = np.array(found).T
    # Each label has its own weight, so the other rows' shares are scaled to add up.
    rest = (estimates - known).clip(min=0) + 1e-12
    shares = np.where(np.isnan(low), np.nan, known + (1 - known.sum()) * rest / rest.sum())
    return np.column_stack([shares, np.minimum(low, shares), np.maximum(high, shares), worth]).clip(0, [1, 1, 1, N])


def remark_on(groups: list[Share], evidence: Evidence) -> None:
    estimated = [group for group in groups if group["interval"]]
    if len(estimated) < len(groups):
        evidence.ask_for_rows(
            f"{len(groups) - len(estimated):,} of {len(groups):,} groups have no share, which needs votes on at least "
            f"{LEAST_CHECKED} random rows of each.",
            [term.name for term in evidence.columns],
        )
    evidence.say_what_halves(
        [rows_needed(own["checked"], own["documents"], 1 / 4) - own["checked"] for own in estimated]
    )
    evidence.remarks.method.append(
        "A share is the mean share of votes in this corpus. Its 95% interval allows for the rows that were not "
        "checked, and for skew as Wilson's does."
    )
