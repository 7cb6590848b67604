"""Every score of one model, with its intervals, breakdowns and reference rows: the record that `eval --json` prints.

It needs no model, so studies and reports use it too. Shapes: N documents, K labels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from stance.annotators import rating_scorer, scale_of
from stance.console import listed
from stance.numerics import defined
from stance.paper.documents import Document, digest
from stance.paper.scoring import TIE, Figures, Outcomes, class_scores, figures_of, mean, no_good, scores, surprisal
from stance.recipes.head import Departure, as_annotator
from stance.tables.votes import as_key

RESAMPLES = 1000
FEW_GROUPS = 30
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


class Guesses(NamedTuple):
    """What the simplest rivals predict for each document, (N, K)."""

    overall: np.ndarray  # the training set's shares of votes
    by_query: np.ndarray | None = None  # those of its query, if training saw it. None where they were not recorded
    by_words: np.ndarray | None = None  # the bag of words', where one was fitted


def summarise(
    outcomes: Outcomes,
    labels: list[str],
    queries: list[str],
    groups: list[str],
    guesses: Guesses | None = None,
    by_vote: np.ndarray | None = None,
) -> Scores:
    """`groups` names each document's unit of resampling. `by_vote` is what `vote_scores` gives."""
    votes, clear, values = outcomes.votes.sum(1), outcomes.gold != TIE, scale_of(labels)
    right, loss = (vote_scores(outcomes) if by_vote is None else by_vote) / votes
    on_scale = None if values is None else rating_scorer(outcomes, values)

    def score(weights: np.ndarray) -> dict[str, float]:
        per_vote = {"vote_accuracy": mean(right, weights * votes), "vote_cross_entropy": mean(loss, weights * votes)}
        return scores(outcomes, weights) | per_vote | (on_scale(weights) if on_scale else {})

    matrix, everyone = np.zeros((len(labels), len(labels)), dtype=int), np.ones(len(votes))
    np.add.at(matrix, (outcomes.gold[clear], outcomes.predicted[clear]), 1)
    by_class, by_level = class_scores(outcomes, everyone), breakdown(outcomes, agreement_levels(outcomes).tolist())
    summary: Any = {
        "documents": len(votes),
        "ties": int((~clear).sum()),
        **{key: defined(value) for key, value in score(everyone).items()},
        "per_class": {
            label: {"n": int(matrix[k].sum())} | {key: float(by_label[k]) for key, by_label in by_class.items()}
            for k, label in enumerate(labels)
        },
        "confusion": Confusion(labels=list(labels), matrix=matrix.tolist()),
        "by_query": query_scores(outcomes, queries, guesses),
        "by_agreement": {level: by_level[level] for level in AGREEMENT_LEVELS if level in by_level},
        "intervals": score_intervals(score, groups),
        "references": reference_rows(guesses, outcomes.votes) if guesses else {},
    }
    return summary


def vote_scores(
    outcomes: Outcomes,
    documents: Sequence[Document] = (),
    labels: Sequence[str] = (),
    departures: Sequence[Mapping[str, Departure]] = (),
) -> np.ndarray:
    """(2, N): how many of a document's votes are foreseen, and their cross-entropy. Each has its own annotators."""
    shared = surprisal(outcomes.probabilities)
    right, loss = outcomes.votes[np.arange(len(shared)), outcomes.predicted], (outcomes.votes * shared).sum(1)
    for row, (document, known) in enumerate(zip(documents, departures, strict=True)):
        for vote in document.votes if known else ():
            if departure := known.get(as_key(vote.voter)):  # their prediction takes the place of the shared one
                label, personal = labels.index(vote.label), as_annotator(outcomes.probabilities[row], departure)
                right[row] += int(personal.argmax() == label) - int(outcomes.predicted[row] == label)
                loss[row] += surprisal(personal[label]) - shared[row, label]
    return np.stack([right, loss])


def bootstrap_groups(documents: list[Document], split_by: str) -> list[str]:
    """Resample the unit that the split drew: documents of one text, or of one query, are not independent."""
    return [document.query if split_by == "query" else document.text_key for document in documents]


def resamples(groups: list[str], count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """(N,) weights from drawing whole groups, such as the documents of one text, with replacement."""
    names, group_of = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return
    generator = np.random.default_rng(0)
    for _ in range(count):
        drawn = generator.integers(len(names), size=len(names))
        yield np.bincount(drawn, minlength=len(names))[group_of]


def score_intervals(
    score: Callable[[np.ndarray], dict[str, float]], groups: list[str]
) -> dict[str, list[float] | None]:
    """Each figure's 95% interval, which always holds the figure itself. `score` takes the documents' weights."""
    draws = [score(weights) for weights in resamples(groups)]
    intervals: dict[str, list[float] | None] = {}
    for key, estimate in score(np.ones(len(groups))).items():
        values = [draw[key] for draw in draws if not np.isnan(draw[key])]
        intervals[key] = None
        if values and not np.isnan(estimate):
            low, high = np.percentile(values, [2.5, 97.5]).tolist()
            intervals[key] = [min(low, float(estimate)), max(high, float(estimate))]
    return intervals


def rare_labels(sizes: dict[str, int]) -> dict[str, int]:
    """Of the number of documents that each label is the majority of, those too small for a macro average's interval.

    A bootstrap knows only the sample. If a label's four documents are all right, it is right in every resample.
    """
    total = sum(sizes.values())
    return {label: size for label, size in sizes.items() if size < 10 or size < min(100, total / 10)}


def weak_intervals(found: Scores, groups: list[str], split_by: str) -> tuple[list[str], str]:
    """The figures whose intervals are too narrow, and why: six right answers in six get the interval 100 to 100."""
    if 0 < (count := len(set(groups))) < FEW_GROUPS:
        unit = "queries" if split_by == "query" else "texts"
        return list(found["intervals"]), f"the intervals rest on only {count} {unit}, and need {FEW_GROUPS}"
    if rare := rare_labels({label: own["n"] for label, own in found["per_class"].items() if own["n"]}):
        return ["precision", "recall", "f1"], (
            f"too rare for the intervals of precision, recall and F1: {listed(rare)}, the majority of at most "
            f"{max(rare.values())} documents"
        )
    return [], ""


def guesses_for(
    documents: list[Document],
    labels: list[str],
    train_votes: Sequence[float],
    by_query: Mapping[str, Mapping[str, int]] | None,
    own_votes: np.ndarray | int = 0,
) -> Guesses:
    """`by_query` goes by a query's hash. `own_votes` are the documents' votes, where it has counted those too."""
    overall = np.tile(np.divide(train_votes, sum(train_votes)), (len(documents), 1))
    if by_query is None:
        return Guesses(overall)
    counts = np.zeros_like(overall)
    for query, rows in members_of([document.query for document in documents]).items():
        counts[rows] = [by_query.get(digest(query), {}).get(label, 0) for label in labels]
    counts = (counts - own_votes).clip(min=0)
    counts = np.where(counts.any(1, keepdims=True), counts, overall)
    return Guesses(overall, counts / counts.sum(1, keepdims=True))


def reference_rows(guesses: Guesses, votes: np.ndarray) -> dict[str, Figures]:
    """Rows to read a model's scores against: its rivals, and how hard people find the task."""
    constant = figures_of(guesses.overall, votes) | {"entropy_correlation": None}  # it varies only from fold to fold
    rivals = {"query-shares": guesses.by_query, "bag-of-words": guesses.by_words}
    rows = {"vote-shares": constant, "held-out-annotator": held_out_annotator(votes)}
    return rows | {name: figures_of(p, votes) for name, p in rivals.items() if p is not None}


def held_out_annotator(votes: np.ndarray) -> Figures:
    """Score each vote in turn against the majority of the document's other votes. Documents weigh the same."""
    votes = votes[votes.sum(1) > 1]
    document, label = np.nonzero(votes)
    held_out = np.eye(votes.shape[1])[label]
    outcomes = Outcomes(votes[document] - held_out, held_out, label, np.ones(len(label)))
    found = scores(outcomes, weights=votes[document, label] / votes.sum(1)[document])
    return {key: defined(found[key]) for key in ("accuracy", "precision", "recall", "f1")}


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


def verdict_on(found: Scores) -> str:
    """A sentence, if the model is no good."""
    own = {"cross_entropy": found["cross_entropy"], "f1": found["f1"]}
    return no_good(own, found["references"], found["documents"]) or ""
