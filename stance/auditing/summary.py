"""What a run would see, without training (paper, sections 2.1 and 3.1)."""

from collections import Counter
from typing import NotRequired, TypedDict

import numpy as np

from stance.auditing.crowd import AnnotatorRecord, Crowd, GroupRecord
from stance.auditing.machines import MachineRecord
from stance.console import warn
from stance.data.cleaning import Corpus
from stance.paper.documents import Splits, vote_counts
from stance.scoring.agreement import agreement, fleiss_kappa, krippendorff_alpha
from stance.scoring.ratings import interval_alpha, ordinal_alpha, scale_of

WORDS_PER_TOKEN = 0.75  # English prose in a BERT or RoBERTa vocabulary, roughly


class Lengths(TypedDict):
    min: int | None
    median: int | None
    p90: int | None
    max: int | None


class Audit(TypedDict):
    """What `audit --json` prints."""

    rows: int
    documents: int
    queries: int
    votes: dict[str, int]
    majority: dict[str, int]
    ties: int
    dropped: dict[str, int]
    ignored_votes: dict[str, int]
    words: Lengths
    need_chunking: int
    splits: dict[str, int]
    fleiss_kappa: float | None
    krippendorff_alpha: float | None
    agreement: float | None
    annotators: dict[str, AnnotatorRecord]
    groups: NotRequired[dict[str, GroupRecord]]  # these two with --group-by
    annotators_without_group: NotRequired[list[str]]
    machines: NotRequired[dict[str, MachineRecord]]  # these two with --machines
    machine_control: NotRequired[MachineRecord]
    krippendorff_alpha_ordinal: NotRequired[float | None]  # these two for a rating scale
    krippendorff_alpha_interval: NotRequired[float | None]


def audit_corpus(
    corpus: Corpus, splits: Splits, max_length: int, crowd: Crowd | None = None, group_of: dict[str, str] | None = None
) -> Audit:
    """Without a `crowd`, it says nothing of annotators: training has no need of that."""
    documents, labels = corpus.documents, corpus.labels
    counts = vote_counts(documents, labels)
    majorities = Counter(document.majority for document in documents)
    words = np.array([len(document.text.split()) for document in documents])
    query_words = np.array([len(document.query.split()) for document in documents])

    def length_at(percentile: int) -> int | None:
        return round(float(np.percentile(words, percentile))) if documents else None

    compared = counts[:0] if corpus.has_several_choices else counts
    found = Audit(
        rows=len(corpus.entries),
        documents=len(documents),
        queries=len({document.query for document in documents} - {""}),
        votes={label: int(count) for label, count in zip(labels, counts.sum(0), strict=True)},
        majority={label: majorities[label] for label in labels},
        ties=majorities[None],
        dropped=corpus.dropped,
        ignored_votes=corpus.ignored_votes,
        words=Lengths(min=length_at(0), median=length_at(50), p90=length_at(90), max=length_at(100)),
        need_chunking=int((words + query_words > max_length * WORDS_PER_TOKEN).sum()),
        splits={split: len(members) for split, members in splits.items()},
        fleiss_kappa=fleiss_kappa(compared),
        krippendorff_alpha=krippendorff_alpha(compared),
        agreement=agreement(compared),
        annotators=crowd.annotators() if crowd else {},
    )
    if crowd and group_of is not None:
        found["groups"] = crowd.groups(group_of)
        found["annotators_without_group"] = [name for name in crowd.ballots.names if name not in group_of]
    values = scale_of(labels)
    if values is not None:
        found["krippendorff_alpha_ordinal"] = ordinal_alpha(compared, values)
        found["krippendorff_alpha_interval"] = interval_alpha(compared, values)

    warn_of_doubtful_agreement(found, counts.sum(1), corpus)
    if too_long := [documents[i] for i in np.flatnonzero(query_words > max_length // 2)]:
        warn(
            f"{len(too_long):,} documents have a query of more words than the {max_length // 2} tokens that "
            f"--max-length {max_length} allows one; the first is {too_long[0].where}. Training refuses those"
        )
    return found


def warn_of_doubtful_agreement(found: Audit, votes: np.ndarray, corpus: Corpus) -> None:
    """`votes` has each document's number."""
    compared = votes[votes > 1]
    if corpus.has_several_choices:
        warn(
            "there are no agreement figures, as one person's several choices would pass for disagreement. "
            "For those of the other votes, give --several-choices skip"
        )
        return
    if corpus.has_lone_votes and len(compared) and (len(compared) < len(votes) / 2 or found["agreement"] == 1):
        warn(
            f"the agreement figures rest on {len(compared):,} documents whose rows repeat, with no word of who voted. "
            "If those rows are duplicates, the agreement is false. If a column says who voted, give --annotator-column"
        )
    alpha = found["krippendorff_alpha"]
    if alpha is not None and alpha < -max(0.1, 1.5 / np.sqrt(compared.sum())):  # more than a small sample's luck
        warn(
            f"the votes agree well below chance (alpha {alpha:.2f}). If the columns count or mark labels, give "
            "--count-columns; if they answer different questions, name one question's with --vote-columns"
        )
