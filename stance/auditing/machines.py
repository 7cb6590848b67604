"""The audit's part on machines: each one against the people, beside a control that reads nothing."""

from typing import TypedDict

import numpy as np

from stance.auditing.crowd import MAX_WORK
from stance.data.cleaning import Corpus
from stance.numerics import defined, sums_by
from stance.paper.documents import Vote
from stance.scoring.alternative import alternative_test, commonest_elsewhere
from stance.scoring.annotators import Ballots
from stance.scoring.ratings import scale_of


class Standing(TypedDict):
    """With the people's votes on the same documents."""

    agreement: float | None
    lean: dict[str, float | None]


class QueryStanding(Standing):
    documents: int


class MachineRecord(Standing):
    votes: int
    other_answers: int  # that are no label
    winning_rate: float | None
    advantage: float | None
    passes: bool | None
    people: int  # against whom it was tested
    by_query: dict[str, QueryStanding]


def audit_machines(corpus: Corpus, ballots: Ballots, epsilon: float) -> tuple[dict[str, MachineRecord], MachineRecord]:
    """Each machine's record, and the control's."""
    documents, labels, names = corpus.documents, corpus.labels, list(corpus.other_answers)
    queries = sorted({document.query for document in documents})
    number_of = {query: number for number, query in enumerate(queries)}
    query = np.array([number_of[document.query] for document in documents])
    shares = ballots.counts / ballots.counts.sum(1, keepdims=True)

    kinds: dict[tuple[Vote, ...], int] = {}
    answers = dict.fromkeys((d.id for d in documents), tuple[Vote, ...]()) | {d.id: d.votes for d in corpus.taught}
    kind = [kinds.setdefault(votes, len(kinds)) for votes in answers.values()]
    table = np.full((len(kinds), len(names)), -1)
    for row, votes in enumerate(kinds):
        for vote in votes:
            table[row, names.index(vote.voter)] = labels.index(vote.label)

    def comparison(sums: np.ndarray) -> Standing:
        agreement, *lean = sums[1:] / (sums[0] or np.nan)
        return Standing(agreement=defined(agreement), lean=dict(zip(labels, map(defined, lean), strict=True)))

    def record(all_votes: np.ndarray, other_answers: int) -> MachineRecord:
        votes = all_votes[: len(documents)]
        chosen = votes[:, None] == np.arange(len(labels))
        sums = sums_by(
            query,
            np.column_stack([np.ones(len(votes)), (chosen * shares).sum(1), chosen - shares]) * (votes >= 0)[:, None],
        )
        verdict = (
            alternative_test(ballots, votes, epsilon, scale_of(labels))
            if len(ballots.label) * len(labels) <= MAX_WORK
            else None
        )
        return MachineRecord(
            votes=int((all_votes >= 0).sum()),
            other_answers=other_answers,
            **comparison(sums.sum(0)),
            winning_rate=verdict.winning_rate if verdict else None,
            advantage=verdict.advantage if verdict else None,
            passes=verdict.winning_rate >= 0.5 if verdict else None,
            people=verdict.people if verdict else 0,
            by_query={
                name: QueryStanding(**comparison(own), documents=int(own[0]))
                for name, own in zip(queries, sums, strict=True)
                if own[0]
            },
        )

    machines = {
        name: record(votes, corpus.other_answers[name]) for name, votes in zip(names, table[kind].T, strict=True)
    }
    return machines, record(commonest_elsewhere(ballots.counts, query), 0)
