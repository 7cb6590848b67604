"""What a run would see, without training (paper, sections 2.1 and 3.1). Nothing here imports torch."""

from collections import Counter
from typing import TypedDict

import numpy as np

from stance.data.cleaning import Corpus
from stance.data.documents import vote_counts
from stance.data.splits import Splits
from stance.scoring.agreement import agreement, fleiss_kappa, krippendorff_alpha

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


def audit_corpus(corpus: Corpus, splits: Splits, max_length: int) -> Audit:
    documents, labels = corpus.documents, corpus.labels
    counts = vote_counts(documents, labels)
    majorities = Counter(document.majority for document in documents)
    words = np.array([len(document.text.split()) for document in documents])
    query_words = np.array([len(document.query.split()) for document in documents])

    def length_at(percentile: int) -> int | None:
        return round(float(np.percentile(words, percentile))) if documents else None

    return Audit(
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
        fleiss_kappa=fleiss_kappa(counts),
        krippendorff_alpha=krippendorff_alpha(counts),
        agreement=agreement(counts),
    )
