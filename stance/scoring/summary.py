"""Every score of one model, with its intervals and breakdowns: the record that `eval --json` prints."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict, cast

import numpy as np

from stance.annotators import Ballots, rating_scorer, scale_of
from stance.numerics import defined
from stance.paper.scoring import TIE, Outcomes, class_scores, mean, scores
from stance.scoring.intervals import score_intervals
from stance.scoring.personal import Departure, vote_scores
from stance.scoring.references import Figures, Guesses, no_good, reference_rows

AGREEMENT_LEVELS = ("unanimous", "strong", "weak", "tie", "single")


class ClassScores(TypedDict):
    n: int
    precision: float
    recall: float
    f1: float


class Confusion(TypedDict):
    labels: list[str]
    matrix: list[list[int]]  # rows are the majority label


class GroupScores(TypedDict):
    n: int
    accuracy: float | None
    confidence: float


class QueryScores(GroupScores):
    f1: float | None
    query_shares_f1: float | None


class Scores(TypedDict):
    documents: int
    ties: int
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    confidence: float | None
    cross_entropy: float | None
    jsd: float | None
    tvd: float | None
    entropy_correlation: float | None
    vote_accuracy: float | None
    vote_cross_entropy: float | None
    per_class: dict[str, ClassScores]
    confusion: Confusion
    by_query: dict[str, QueryScores]
    by_agreement: dict[str, GroupScores]
    intervals: dict[str, list[float] | None]
    references: dict[str, Figures]
    seen: NotRequired[int]  # in eval's: documents that are not scored, as the model has learnt from them
    mae: NotRequired[float | None]  # these three for a rating scale
    spearman: NotRequired[float | None]
    wasserstein: NotRequired[float | None]


def summarise(
    outcomes: Outcomes,
    labels: list[str],
    queries: list[str],
    groups: list[str],
    ballots: Ballots | None = None,
    departures: Mapping[str, Departure] | None = None,
    guesses: Guesses | None = None,
) -> Scores:
    """`groups` names each document's unit of resampling."""
    headline = {key: defined(value) for key, value in scores(outcomes).items()}
    clear = outcomes.gold != TIE
    by_vote = vote_scores(outcomes, ballots or anonymous_ballots(outcomes.votes), departures or {})
    headline |= {key: defined(value) for key, value in by_vote(np.ones(len(clear))).items()}
    matrix = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(matrix, (outcomes.gold[clear], outcomes.predicted[clear]), 1)
    by_class = class_scores(outcomes, np.ones(len(clear)))
    by_level = breakdown(outcomes, agreement_levels(outcomes).tolist())
    summary = Scores(
        documents=len(clear),
        ties=int((~clear).sum()),
        accuracy=headline["accuracy"],
        precision=headline["precision"],
        recall=headline["recall"],
        f1=headline["f1"],
        confidence=headline["confidence"],
        cross_entropy=headline["cross_entropy"],
        jsd=headline["jsd"],
        tvd=headline["tvd"],
        entropy_correlation=headline["entropy_correlation"],
        vote_accuracy=headline["vote_accuracy"],
        vote_cross_entropy=headline["vote_cross_entropy"],
        per_class={
            label: ClassScores(
                n=int(matrix[k].sum()),
                precision=float(by_class["precision"][k]),
                recall=float(by_class["recall"][k]),
                f1=float(by_class["f1"][k]),
            )
            for k, label in enumerate(labels)
        },
        confusion=Confusion(labels=list(labels), matrix=matrix.tolist()),
        by_query=query_scores(outcomes, queries, guesses),
        by_agreement={level: by_level[level] for level in AGREEMENT_LEVELS if level in by_level},
        intervals=score_intervals(lambda weights: scores(outcomes, weights) | by_vote(weights), groups),
        references=reference_rows(guesses, outcomes.votes) if guesses else {},
    )
    values = scale_of(labels)
    if values is not None:
        score = rating_scorer(outcomes, values)
        found = score(np.ones(len(clear)))
        summary["mae"] = defined(found["mae"])
        summary["spearman"] = defined(found["spearman"])
        summary["wasserstein"] = defined(found["wasserstein"])
        summary["intervals"] |= score_intervals(score, groups)
    return summary


def anonymous_ballots(counts: np.ndarray) -> Ballots:
    document, label = np.repeat(np.nonzero(counts), counts[counts > 0].astype(int), axis=1)
    return Ballots(document, np.zeros_like(document), label, [], counts)


def members_of(names: list[str]) -> dict[str, list[int]]:
    members: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        members.setdefault(name, []).append(number)
    return dict(sorted(members.items()))


def query_scores(outcomes: Outcomes, queries: list[str], guesses: Guesses | None) -> dict[str, QueryScores]:
    """A pooled F1 also rewards knowing which label is usual for a query. F1 within one query does not."""

    def f1(predicted: np.ndarray, rows: list[int]) -> float | None:
        own = Outcomes(outcomes.votes[rows], outcomes.probabilities[rows], predicted[rows], outcomes.confidence[rows])
        majority_labels = np.unique(own.gold[own.gold != TIE])
        by_label = class_scores(own, np.ones(len(rows)))["f1"]
        return float(by_label[majority_labels].mean()) if len(majority_labels) else None

    guess = None if guesses is None or guesses.by_query is None else guesses.by_query.argmax(1)
    found = breakdown(outcomes, queries)
    return {
        query: QueryScores(
            **found[query], f1=f1(outcomes.predicted, rows), query_shares_f1=None if guess is None else f1(guess, rows)
        )
        for query, rows in members_of(queries).items()
    }


def breakdown(outcomes: Outcomes, names: list[str]) -> dict[str, GroupScores]:
    """Scores among the documents that share a name."""
    right, clear = outcomes.predicted == outcomes.gold, outcomes.gold != TIE
    return {
        name: GroupScores(
            n=len(rows),
            accuracy=defined(mean(right[rows], weights=clear[rows])),
            confidence=float(outcomes.confidence[rows].mean()),
        )
        for name, rows in members_of(names).items()
    }


def agreement_levels(outcomes: Outcomes) -> np.ndarray:
    """(N,) by the top label's share of the votes: all, at least three quarters, fewer, a tie, or a lone vote."""
    top = outcomes.shares.max(1, initial=0)
    tests = [outcomes.votes.sum(1) == 1, outcomes.gold == TIE, top == 1, top >= 0.75]
    return np.select(tests, ["single", "tie", "unanimous", "strong"], "weak")


def headline_figure(found: Scores | GroupScores, key: str) -> float | None:
    """For tables, which hold their columns' keys in a list."""
    return cast(Mapping[str, float | None], found)[key]


def verdict_on(found: Scores) -> str | None:
    """A sentence, if the model is no good."""
    return no_good(
        {"cross_entropy": found["cross_entropy"], "f1": found["f1"]}, found["references"], found["documents"]
    )
