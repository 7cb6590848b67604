"""`shares`: each label's share of the votes, for each query and group, and how the groups differ."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NotRequired, TypedDict

import numpy as np

from stance.console import InputError, listed
from stance.findings import crossed
from stance.findings.advice import ask_for_rows, say_what_halves
from stance.findings.equation import Equation, Matrix, model_weight
from stance.findings.evidence import Evidence, terms_in
from stance.findings.intervals import LEAST_CHECKED, corpus_figure, robust_figure, rows_needed, with_gaps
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
    difference: NotRequired[float | None]  # these three with --against, and None in its own group
    difference_interval: NotRequired[list[float] | None]
    p_value: NotRequired[float | None]


def find_shares(evidence: Evidence, against: list[str]) -> list[Share]:
    by, shares, has_model = terms_in(evidence.asked["--by"]), [], evidence.predicted.max() >= 0
    if against and len(against) != len(by):
        raise InputError(f"--against takes a value for each column of --by, which has {len(by)}")
    for query in evidence.parts(evidence.query.sorted().codes):
        groups = crossed((query.columns[term] for term in by), len(query.texts))
        weights, by_group = model_weights(query, groups), []
        for group in query.parts(groups):
            counted = np.bincount(group.predicted + 1, group.weights, len(group.labels) + 1)
            items = [
                Share(
                    query=group.query.first,
                    group={term.name: group.columns[term].first for term in by},
                    label=group.labels[k],
                    documents=len(group.texts),
                    checked=group.sample.checked,
                    model_share=float(counted[k + 1] / counted.sum()) if has_model and counted.any() else None,
                    share=defined(share),
                    interval=None if np.isnan(share) else [low, high],
                    worth=None if np.isnan(share) else round(worth),
                )
                for k, (share, low, high, worth) in enumerate(shares_in(group, weights).tolist())
            ]
            by_group.append(items)
            shares += items
        if against:
            add_differences(query, groups, by_group, against, weights)
    if against and against not in [list(item["group"].values()) for item in shares]:
        values = listed(dict.fromkeys(" ".join(item["group"].values()) for item in shares))
        raise InputError(f"--against {' '.join(against)}: no group has that. They are {values}")
    remark_on(shares[:: len(evidence.labels)], evidence, against)
    return shares


def add_differences(
    query: Evidence, groups: np.ndarray, by_group: list[list[Share]], against: list[str], weights: list[float]
) -> None:
    """Each is the slope of a regression on the two groups' rows. So it asks whether the gap is more than their luck."""
    for item in chain(*by_group):
        item.update({"difference": None, "difference_interval": None, "p_value": None})
    estimated = {number: items for number, items in enumerate(by_group) if items[0]["interval"]}
    reference = next((number for number, own in estimated.items() if list(own[0]["group"].values()) == against), None)
    for number, items in estimated.items():
        if reference is None or number == reference:
            continue
        is_other = (groups != number) & (groups != reference)
        pair, is_own = next(query.parts(is_other)), groups[~is_other] == number
        x, clusters = Matrix([(1 * is_own, np.ones(len(is_own)))], 2), pair.clusters()
        for k, (item, theirs) in enumerate(zip(items, by_group[reference], strict=True)):
            item["difference"] = difference = (item["share"] or 0) - (theirs["share"] or 0)
            if len(is_own) <= x.width:
                continue
            equation = Equation(
                x, pair.weights, pair.probabilities[:, k], pair.sample, pair.sample.votes[:, k], weights[k]
            )
            figure = with_gaps(partial(robust_figure, np.array([-1, 1]), clusters, True), equation)
            if figure.interval:  # the shares were scaled to add up, which may have moved their difference a little
                ends = np.clip([*figure.interval, difference], -1, 1).tolist()
                item.update({"difference_interval": [min(ends), max(ends)], "p_value": float(figure.p_value)})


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
    w, checked = group.weights, sample.checked
    if not w.any():
        return np.full((K, 4), np.nan)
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


def remark_on(groups: list[Share], evidence: Evidence, against: list[str]) -> None:
    estimated = [(group["checked"], group["documents"]) for group in groups if group["interval"]]
    if len(estimated) == len(groups):
        say_what_halves(evidence, [rows_needed(checked, size, 1 / 4) - checked for checked, size in estimated])
    else:
        problem = (
            f"{len(groups) - len(estimated):,} of {len(groups):,} groups have no share, which needs votes on at least "
            f"{LEAST_CHECKED} random rows of each, and on more where a few of those have nearly all the weight."
        )
        has_few = any(group["checked"] < LEAST_CHECKED and not group["interval"] for group in groups)
        ask_for_rows(evidence, problem, list(groups[0]["group"]) if has_few else [])
    caption = "A share is the mean share of votes that all the rows would get. Its 95% interval is for this corpus."
    if against:
        caption += (
            f" A difference is from {', '.join(against)}. Its interval and p-value treat the corpus as a sample, and "
            "allow for the luck of which texts it holds."
        )
    evidence.remarks.caption = caption
    evidence.remarks.method.append(f"{caption} Intervals allow for the unchecked rows, and for skew as Wilson's does.")
