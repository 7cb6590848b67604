"""`eval`: a checkpoint's predictions for the selected documents, and their scores."""

from dataclasses import replace
from itertools import compress

import numpy as np

from stance.console import warn
from stance.paper.documents import Document, vote_counts
from stance.prediction.outcomes import Evaluation, bootstrap_groups, guesses_for, outcomes_of, score
from stance.prediction.predictor import Predictor
from stance.prediction.selection import Selection
from stance.prediction.warnings import warn_of_new_annotators, warn_of_new_queries, weak_intervals
from stance.runs.record import query_votes
from stance.scoring.references import Guesses
from stance.tables import text_mark


def evaluate_selection(predictor: Predictor, selection: Selection) -> Evaluation:
    record, settings = predictor.record, predictor.settings
    documents, voted = selection.documents, selection.voted
    predictions = predictor.predict(documents)

    by_query = record.get("query_votes")
    if selection.split is None:
        warn_of_new_queries(record, documents)
    elif not settings.cross_fit:  # the training documents are at hand, and tell what a record of release 1.0.0 does not
        trained_on = set(record["splits"]["train"])
        by_query = query_votes([document for document in selection.corpus.documents if document.id in trained_on])
        if settings.split_by != "query":  # under which new queries are the aim
            warn_of_new_queries(record, documents, by_query)
    outcomes = outcomes_of(voted, predictions, predictor.labels)
    guesses = guesses_for(voted, predictor.labels, np.array(record["train_votes"]), by_query)
    if settings.cross_fit:
        guesses = guesses_by_fold(predictor, voted) if selection.split else guesses
        voted = [
            replace(d, votes=tuple(v._replace(voter=v.voter and predictor.as_known(v.voter, d.text)) for v in d.votes))
            for d in voted
        ]
    if predictor.words and voted:
        guesses = guesses._replace(by_words=np.stack([predictions.by_words[document.id] for document in voted]))
    scores = score(outcomes, voted, predictor.labels, settings.split_by, predictor.departures, guesses)
    scores["seen"] = len(selection.seen)
    if settings.learns_annotators:
        warn_of_new_annotators(voted, predictor.departures)
    weak, cause = weak_intervals(scores, bootstrap_groups(voted, settings.split_by), settings.split_by)
    if weak:
        scores["intervals"] |= dict.fromkeys(weak)
        warn(f"{cause}. They would be too narrow, and are not given")
    return Evaluation(record, settings, selection, predictions, scores)


def guesses_by_fold(predictor: Predictor, documents: list[Document]) -> Guesses:
    """The floors too must not have seen a document's own votes."""
    folds, labels = np.array([predictor.fold_of(document.text) for document in documents]), predictor.labels
    overall, by_query = np.zeros((2, len(documents), len(labels)))
    for fold in np.unique(folds):
        own, others = (list(compress(documents, is_own)) for is_own in (folds == fold, folds != fold))
        overall[folds == fold], by_query[folds == fold], _ = guesses_for(
            own, labels, vote_counts(others, labels).sum(0), query_votes(others)
        )
    return Guesses(overall, by_query)


def without_seen(predictor: Predictor, selection: Selection) -> Selection:
    """A model is right on what it has learnt from. Such documents are still predicted."""
    record, corpus = predictor.record, selection.corpus
    if selection.split in ("train", "val"):
        return selection
    seen = [document for document in selection.voted if predictor.has_seen(document.query, document.text)]
    if selection.split:  # only a teacher or the base model can have seen a test document
        learnt = {*record["splits"]["train"], *record["splits"]["val"]}
        own_marks = {text_mark(document.text) for document in corpus.documents if seen and document.id in learnt}
        seen = [document for document in seen if text_mark(document.text) not in own_marks]
    ids = {document.id for document in seen}
    if not selection.split and "seen" not in record:  # it knows its validation documents by their ids alone
        is_same = corpus.fingerprint == record["data"]["fingerprint"]
        ids |= {d.id if is_same else d.key for d in selection.voted} & set(record["splits"]["val"])
    if ids:
        warn(f"not scored: {len(ids):,} of {len(selection.voted):,} documents, whose texts the model has learnt from")
    return replace(selection, seen=frozenset(ids))


def without_long_queries(predictor: Predictor, selection: Selection) -> Selection:
    """Such a row gets a reason, and costs no other row its label."""
    too_long = {query for query in {d.query for d in selection.documents} if not predictor.takes_query(query)}
    if not too_long:
        return selection
    documents = [document for document in selection.documents if document.query in too_long]
    warn(
        f"not predicted: {len(documents):,} documents whose query has over {predictor.settings.max_length // 2} "
        f"tokens, the most that this model takes. The first is {documents[0].where}"
    )
    entries = [
        entry._replace(reason=entry.reason or "query-too-long") if entry.document.query in too_long else entry
        for entry in selection.entries
    ]
    return replace(selection, entries=entries)
