"""Votes -> what they say of the documents, the annotators, their groups and machines. There is no model here.

This file makes the summary that `audit` opens with: what a run would see (paper, sections 2.1 and 3.1).
"""

from collections import Counter
from typing import Any

import numpy as np

from stance.annotators.ballots import (
    Ballots,
    agreement,
    ballots_of,
    commonest_labels,
    fleiss_kappa,
    in_reading_order,
    krippendorff_alpha,
    ordinal_alpha,
    rating_scorer,
    scale_of,
)
from stance.console import warn
from stance.paper.documents import Document, Splits
from stance.tables.corpus import WORDS_PER_TOKEN, Corpus

__all__ = ["Ballots", "ballots_of", "commonest_labels", "in_reading_order", "rating_scorer", "scale_of"]


Audit = dict[str, Any]  # what `audit --json` prints


def summary_of(corpus: Corpus, counts: np.ndarray, splits: Splits, max_length: int) -> Audit:
    """`counts` is (N, K): each document's votes for each label."""
    documents, labels = corpus.documents, corpus.labels
    majorities = Counter(document.majority for document in documents)
    words = np.array([len(document.text.split()) for document in documents])
    query_words = np.array([len(document.query.split()) for document in documents])
    percentiles = {"min": 0, "median": 50, "p90": 90, "max": 100}
    compared = counts[:0] if corpus.has_several_choices else counts
    found: Audit = {
        "rows": len(corpus.entries),
        "documents": len(documents),
        "queries": len({document.query for document in documents} - {""}),
        "votes": dict(zip(labels, map(int, counts.sum(0)), strict=True)),
        "majority": {label: majorities[label] for label in labels},
        "ties": majorities[None],
        "dropped": corpus.dropped,
        "ignored_votes": corpus.ignored_votes,
        "words": {key: round(np.percentile(words, at)) if documents else None for key, at in percentiles.items()},
        "need_chunking": int((words + query_words > max_length * WORDS_PER_TOKEN).sum()),
        "splits": {split: len(members) for split, members in splits.items()},
        "fleiss_kappa": fleiss_kappa(compared),
        "krippendorff_alpha": krippendorff_alpha(compared),
        "agreement": agreement(compared),
    }
    if (values := scale_of(labels)) is not None:
        found["krippendorff_alpha_ordinal"] = ordinal_alpha(compared, values)
        found["krippendorff_alpha_interval"] = krippendorff_alpha(compared, values)

    warn_of_doubtful_agreement(found, counts.sum(1), corpus)
    if too_long := [documents[i] for i in np.flatnonzero(query_words > max_length // 2)]:
        warn(
            f"{len(too_long):,} documents have a query of more words than the {max_length // 2} tokens that "
            f"--max-length {max_length} allows one; the first is {too_long[0].where}. Training refuses those"
        )
    return found


def disputed_rows(corpus: Corpus) -> list[dict[str, Any]]:
    """Those on which the coding page's coders disagree, and then the others on which they left a note."""
    notes: dict[Document, dict[str, str]] = {}
    for entry in corpus.entries:
        coder, note = corpus.notes.get((entry.file, entry.line), ("", ""))
        notes.setdefault(entry.document, {}).update({coder: note} if note else {})
    rows = []
    for document in sorted(notes, key=lambda document: -len(set(document.labels))):
        if len(set(document.labels)) > 1 or notes[document]:
            votes = {vote.voter: vote.label for vote in document.votes}
            rows.append({"query": document.query, "text": document.text, "votes": votes, "notes": notes[document]})
    return rows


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
