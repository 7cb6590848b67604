"""`shares`: each label's share, for each query and group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypedDict

import numpy as np

from stance.findings.advice import Finding, finding_of, new_sheet_name, size_to_draw, uncovered_cautions
from stance.findings.columns import Column, crossed
from stance.findings.evidence import Evidence
from stance.scoring.prevalence import estimate_shares, rows_in
from stance.scoring.sampling import LEAST_CHECKED, Sample, rows_needed


class Share(TypedDict):
    query: str
    group: dict[str, str]
    label: str
    documents: int
    checked: int
    model_share: float
    share: float | None
    interval: list[float] | None
    worth: int | None


def query_parts(evidence: Evidence) -> Iterator[tuple[str, np.ndarray, Sample, np.ndarray]]:
    """Each query, its rows, the checked ones by their places among those, and their votes."""
    query, sample = evidence.query, evidence.sample
    count = len(query.values)
    for name, rows, checked in zip(
        query.values, rows_in(query.codes, count), rows_in(query.codes[sample.rows], count), strict=True
    ):
        yield (
            name,
            rows,
            replace(sample[checked], rows=np.searchsorted(rows, sample.rows[checked])),
            evidence.votes[checked],
        )


def find_shares(evidence: Evidence) -> list[Share]:
    shares, labels = [], evidence.labels
    for query, rows, sample, votes in query_parts(evidence):
        groups = crossed([Column(column.codes[rows], column.values) for _, column in evidence.terms], len(rows))
        estimates = estimate_shares(evidence.probabilities[rows], groups, sample, votes, evidence.uses_model)
        checked = np.bincount(groups[sample.rows[np.isfinite(votes[:, 0])]], minlength=len(estimates))
        for members, count, estimate in zip(rows_in(groups, len(estimates)), checked.tolist(), estimates, strict=True):
            members = rows[members]
            estimate = estimate if evidence.is_covered[members].all() else None
            counted = np.bincount(evidence.predicted[members] + 1, minlength=len(labels) + 1)[1:] / len(members)
            shares += [
                Share(
                    query=query,
                    group={term.name: column.values[column.codes[members[0]]] for term, column in evidence.terms},
                    label=label,
                    documents=len(members),
                    checked=count,
                    model_share=float(counted[k]),
                    share=float(estimate.share[k]) if estimate else None,
                    interval=[float(estimate.low[k]), float(estimate.high[k])] if estimate else None,
                    worth=round(estimate.worth[k]) if estimate else None,
                )
                for k, label in enumerate(labels)
            ]
    return shares


def shares_finding(evidence: Evidence, shares: list[Share], advises: bool) -> Finding:
    groups = shares[:: len(evidence.labels)]
    estimated = [group for group in groups if group["share"] is not None]
    more = sum(rows_needed(group["checked"], group["documents"], 1 / 4) - group["checked"] for group in estimated)
    cautions = []
    if advises and len(estimated) < len(groups):
        name = new_sheet_name()
        by = tuple(term.name for term, _ in evidence.terms)
        is_new_grouping = (
            by and evidence.frames and evidence.is_covered.all() and all(f.by != by for f in evidence.frames)
        )
        how = (
            f"Add --draw {LEAST_CHECKED if is_new_grouping else size_to_draw(evidence)} --out {name}, put votes in "
            f"that file, and then give it "
        )
        how += "after --checked too" if evidence.frames else f"as --checked {name}"
        if not evidence.is_filled_in or evidence.checked < len(evidence.sample):
            how = f"Fill in the rest of the sheet. If that is not enough: {how}"
        if len(evidence.query.values) > 20:
            how += ". To count all queries as one, name their column in --ignore-columns"
        cautions = uncovered_cautions(evidence, how) or [
            f"{len(groups) - len(estimated):,} of {len(groups):,} groups have no share, which needs votes on at least "
            f"{LEAST_CHECKED} random rows of each. {how}"
        ]
    return finding_of(evidence, cautions, more if estimated else None)
