"""The audit's part on who voted: each annotator, each group, and the documents to look at again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np

from stance.auditing.ballots import ballots_of
from stance.console import InputError, shortened, warn
from stance.data.cleaning import Corpus
from stance.data.writing import columns_of, write_for_review
from stance.numerics import defined
from stance.paper.documents import Document
from stance.scoring.annotators import Ballots, Consensus, Tallies, dawid_skene, tally
from stance.scoring.groups import group_leans
from stance.scoring.outliers import standing_out

COLUMNS = ["id", "query", "text", "votes", "majority", "consensus", "consensus_probability"]
MAX_CELLS = 5_000_000  # in all the confusion matrices
MAX_WORK = 50_000_000  # votes times labels, in each round of the consensus


class AnnotatorRecord(TypedDict):
    votes: int
    shares: dict[str, float]
    agreement: float | None
    lean: dict[str, float | None]
    confusion: list[list[float]]  # a row for each true label, in the order of `shares`
    reliability: float
    stands_out: str | None


class Lean(TypedDict):
    estimate: float | None
    interval: list[float] | None


class GroupRecord(TypedDict):
    annotators: int
    votes: int
    lean: dict[str, Lean]


@dataclass
class Crowd:
    """Each part is worked out when it is first needed."""

    corpus: Corpus

    @cached_property
    def ballots(self) -> Ballots:
        return ballots_of(self.corpus.documents, self.corpus.labels)

    @cached_property
    def tallies(self) -> Tallies:
        return tally(self.ballots)

    @cached_property
    def consensus(self) -> Consensus | None:
        labels, ballots = len(self.corpus.labels), self.ballots
        if (len(ballots.names) + 1) * labels**2 > MAX_CELLS or len(ballots.label) * labels > MAX_WORK:
            warn(
                f"{labels:,} labels are too many to model this many annotators and votes. Merge some with --map-labels"
            )
            return None
        return dawid_skene(ballots) if self.corpus.documents else None

    def annotators(self) -> dict[str, AnnotatorRecord]:
        if not any(any(document.voters) for document in self.corpus.documents) or self.consensus is None:
            return {}
        labels, tallies, reliability = self.corpus.labels, self.tallies, self.consensus.reliability
        remarks = standing_out(tallies, self.consensus, [shortened(label, 20) for label in labels])
        compared = np.where(tallies.compared > 0, tallies.compared, np.nan)
        return {
            name: AnnotatorRecord(
                votes=int(tallies.votes[a].sum()),
                shares=dict(zip(labels, (tallies.votes[a] / tallies.votes[a].sum()).tolist(), strict=True)),
                agreement=defined(tallies.agreement[a] / compared[a]),
                lean=dict(zip(labels, map(defined, tallies.lean[a] / compared[a]), strict=True)),
                confusion=self.consensus.confusion[a].tolist(),
                reliability=float(reliability[a]),
                stands_out=remarks.get(a),
            )
            for a, name in enumerate(self.ballots.names)
        }

    def groups(self, group_of: dict[str, str]) -> dict[str, GroupRecord]:
        """The largest first."""
        sizes = Counter(group_of.values())
        values = sorted(sizes, key=lambda value: (-sizes[value], value))
        numbers = np.array([values.index(group_of[name]) if name in group_of else -1 for name in self.ballots.names])
        found = {}
        for number, value in enumerate(values):
            leans = zip(self.corpus.labels, *group_leans(self.ballots, self.tallies, numbers, number), strict=True)
            found[value] = GroupRecord(
                annotators=sizes[value],
                votes=int(self.tallies.votes[numbers == number].sum()),
                lean={
                    label: Lean(
                        estimate=defined(lean),
                        interval=None if np.isnan(reach) else [float(lean - reach), float(lean + reach)],
                    )
                    for label, lean, reach in leans
                },
            )
        return found

    def least_certain(self) -> Iterator[tuple[Document, str, float]]:
        """Every document, with its consensus and that label's probability."""
        if self.consensus is not None:
            best, certainty = self.consensus.probabilities.argmax(1), self.consensus.probabilities.max(1)
            for number in np.argsort(certainty, kind="stable"):
                yield self.corpus.documents[number], self.corpus.labels[best[number]], float(certainty[number])


def write_documents(path: Path, crowd: Crowd) -> None:
    if crowd.consensus is None:
        raise InputError("there is no consensus on this data for --documents to write. Leave it out")
    cells = ((d.id, d.query, d.text, d.labels, d.majority, label, p) for d, label, p in crowd.least_certain())
    write_for_review(path, COLUMNS, (dict(zip(COLUMNS, row, strict=True)) for row in cells))


def holds_documents(path: Path) -> bool:
    return columns_of(path) == COLUMNS
