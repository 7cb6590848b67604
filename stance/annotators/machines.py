"""May a machine stand in for a person? Each one is set against the people, beside a control that reads nothing.

Shapes: V votes of people on N documents, for K labels. A machine's votes are (N,) labels' numbers, and -1 for none.
"""

from typing import Any

import numpy as np

from stance.annotators.ballots import Ballots, scale_of
from stance.annotators.people import Records
from stance.numerics import defined, sums_by, t_tail
from stance.tables.corpus import Corpus

LEAST_DOCUMENTS = 30  # for a person to be tested


def machine_records(corpus: Corpus, ballots: Ballots, epsilon: float) -> tuple[Records, dict[str, Any]]:
    """Each machine's record, and the control's."""
    documents, labels = corpus.documents, corpus.labels
    queries = {query: number for number, query in enumerate(sorted({document.query for document in documents}))}
    query = np.array([queries[document.query] for document in documents])
    shares = ballots.counts / ballots.counts.sum(1, keepdims=True)

    def standing(sums: np.ndarray) -> dict[str, Any]:
        agreement, *lean = map(defined, sums[1:] / (sums[0] or np.nan))
        return {"agreement": agreement, "lean": dict(zip(labels, lean, strict=True))}

    def record(votes: np.ndarray, other_answers: int) -> dict[str, Any]:
        """`votes` may go on past N, with those on documents that no person voted on."""
        compared = votes[: len(documents), None]
        chosen = compared == np.arange(len(labels))
        by_document = np.column_stack([compared >= 0, (chosen * shares).sum(1), (chosen - shares) * (compared >= 0)])
        sums = sums_by(query, by_document)  # for each query: the documents, their agreement and their leans
        return {
            "votes": int((votes >= 0).sum()),
            "other_answers": other_answers,  # that are no label
            **standing(sums.sum(0)),
            **alternative_test(ballots, votes, epsilon, scale_of(labels)),
            "by_query": {
                name: standing(own) | {"documents": int(own[0])}
                for name, own in zip(queries, sums, strict=True)
                if own[0]
            },
        }

    row_of = {document.id: row for row, document in enumerate(documents)}
    column = {label: k for k, label in enumerate(labels)}
    votes = {name: np.full(len(documents) + len(corpus.taught), -1) for name in corpus.other_answers}
    for document in corpus.taught:
        row = row_of.setdefault(document.id, len(row_of))
        for vote in document.votes:
            votes[vote.voter][row] = column[vote.label]

    # The control gives the commonest vote on the query's other documents, or else on all the others.
    elsewhere = sums_by(query, ballots.counts)[query] - ballots.counts
    control = np.where(elsewhere.any(1, keepdims=True), elsewhere, ballots.counts.sum(0) - ballots.counts).argmax(1)
    return {name: record(votes[name], count) for name, count in corpus.other_answers.items()}, record(control, 0)


def alternative_test(
    ballots: Ballots, machine: np.ndarray, epsilon: float, values: np.ndarray | None
) -> dict[str, Any]:
    """The alternative annotator test (Calderon, Reichart and Dror, 2025). `values` are a rating scale's numbers.

    Each person is left out in turn, and they and the machine are scored against the other people.
    """
    theirs = machine[ballots.document]
    counts = (theirs >= 0) & (ballots.others > 0)
    if values is None:
        gap = ballots.agreement - ballots.others_mean(ballots.label == theirs)
    else:  # the root mean square distance from the others is the less, the nearer a vote is to their mean
        middle = ballots.others_mean(values[ballots.label])
        gap = np.abs(values[theirs] - middle) - np.abs(values[ballots.label] - middle)
    d = np.sign(gap.round(9)) * counts  # 1 where the person does better

    n = ballots.by_annotator(counts)
    tested = n >= LEAST_DOCUMENTS
    if not tested.any():
        return {"winning_rate": None, "advantage": None, "passes": None, "people": 0}
    mean, square, lost = (ballots.by_annotator(x)[tested] / n[tested] for x in (d, d**2, d > 0))
    t = (mean - epsilon) / np.sqrt((square - mean**2) / (n[tested] - 1)).clip(min=1e-12)
    tails = np.array([t_tail(abs(own), size - 1) / 2 for own, size in zip(t, n[tested], strict=True)])
    p_values = np.sort(np.where(t < 0, tails, 1 - tails))

    ranks = np.arange(1, len(p_values) + 1)  # Benjamini and Yekutieli's correction
    rejected = ranks[p_values <= 0.05 * ranks / len(ranks) / (1 / ranks).sum()].max(initial=0)
    rate = float(rejected / len(ranks))
    return {"winning_rate": rate, "advantage": float(1 - lost.mean()), "passes": rate >= 0.5, "people": len(ranks)}
