"""What training would see, without training (paper, sections 2.1 and 3.1). Nothing here imports torch."""

from collections import Counter
from typing import Any

import numpy as np

from stance.agreement import agreement, fleiss_kappa, krippendorff_alpha, vote_counts
from stance.data.cleaning import Corpus
from stance.data.splits import Splits

WORDS_PER_TOKEN = 0.75  # English prose in a BERT or RoBERTa vocabulary, roughly


def audit(corpus: Corpus, splits: Splits, max_length: int) -> dict[str, Any]:
    """The object that `audit --json` prints."""
    documents, labels = corpus.documents, corpus.labels
    counts = vote_counts(documents, labels)
    majorities = Counter(document.majority for document in documents)
    words = np.array([len(document.text.split()) for document in documents])
    query_words = np.array([len(document.query.split()) for document in documents])
    lengths = np.percentile(words, [0, 50, 90, 100]).round().astype(int).tolist() if documents else [None] * 4
    return {
        "rows": len(corpus.entries),
        "documents": len(documents),
        "queries": len({document.query for document in documents} - {""}),
        "votes": {label: int(count) for label, count in zip(labels, counts.sum(0), strict=True)},
        "majority": {label: majorities[label] for label in labels},
        "ties": majorities[None],
        "dropped": corpus.dropped,
        "ignored_votes": corpus.ignored_votes,
        "words": dict(zip(("min", "median", "p90", "max"), lengths, strict=True)),
        "need_chunking": int((words + query_words > max_length * WORDS_PER_TOKEN).sum()),
        "splits": {split: len(members) for split, members in splits.items()},
        "fleiss_kappa": fleiss_kappa(counts),
        "krippendorff_alpha": krippendorff_alpha(counts),
        "agreement": agreement(counts),
    }
