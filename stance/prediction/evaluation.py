"""`eval`: which documents it takes, their scores, and a row of predictions for each row of the input."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stance.annotators import scale_of
from stance.console import InputError, listed, note, warn
from stance.paper.documents import Document
from stance.paper.scoring import Prediction, outcomes_of
from stance.prediction.predictor import Predictor, recorded_settings
from stance.prediction.scores import Scores, bootstrap_groups, guesses_for, summarise, vote_scores, weak_intervals
from stance.runs.record import RunRecord, query_votes
from stance.runs.resuming import recorded_splits
from stance.settings import IN_MEMORY, Dataset, Options, overridden
from stance.tables import text_mark
from stance.tables.corpus import Corpus, Entry, load_corpus
from stance.tables.votes import as_key
from stance.tables.writing import columns_of, write_rows

TEXT_SETTINGS, QUERY_SETTINGS = ["text_column", "text_columns"], ["query", "query_column"]
COLUMN_SETTINGS = [*TEXT_SETTINGS, *QUERY_SETTINGS, "vote_columns", "count_columns", "id_column", "annotator_column"]
COLUMN_SETTINGS += ["columns_are_annotators"]
COLUMNS = ["id", "query", "label", "probabilities", "confidence", "votes"]  # of a file of predictions


@dataclass(frozen=True)
class Selection:
    source: str | None  # as --data
    corpus: Corpus
    entries: list[Entry]  # each gets a row of predictions
    split: str | None = None  # of the run's own data
    seen: frozenset[str] = frozenset()  # the ids of documents that are not scored, as the model has learnt from them

    @property
    def documents(self) -> list[Document]:
        """Those that can be predicted, once each."""
        return list({entry.document.id: entry.document for entry in self.entries if not entry.reason}.values())

    @property
    def voted(self) -> list[Document]:
        """Those that are scored."""
        return [document for document in self.documents if document.votes and document.id not in self.seen]


def recorded_split(record: RunRecord, split: str, reading: Options) -> Selection:
    """A split of the run's own data, which `reading` may place elsewhere."""
    settings = overridden(recorded_settings(record), {"data": record["data"]["source"], **reading})
    if not record["splits"].get(split):
        raise InputError(
            f"this run has no {split} split: it learnt from every document, and tests each. Leave --split out"
        )
    if settings.source == IN_MEMORY and "data" not in reading:
        raise InputError(
            f"this run was trained on rows in memory. Give them again: stance.evaluate(checkpoint, rows, {split!r}), "
            f"or as a file, with --data FILE --split {split}"
        )
    try:
        corpus = load_corpus(settings)
    except InputError as error:
        joined = " --join FILE" if settings.join else ""
        if "data" in reading and (not joined or "join" in reading):
            raise
        raise InputError(
            f"the run's data: {error}. For a copy of it, give --data FILE{joined} --split {split}"
        ) from error
    original = f"Give the original with --data FILE --split {split}"
    if corpus.fingerprint != record["data"]["fingerprint"]:
        misread = ", or the release that trained it misread them" if record["data"].get("may_be_misread") else ""
        raise InputError(
            f"{settings.source} is not the data that this run was trained on: its documents or votes have changed"
            f"{misread}, so the recorded split no longer matches. {original}, or take all of a file with "
            "--data FILE alone"
        )
    if settings.approach == "personal" and record["data"].get("voters", corpus.voters) != corpus.voters:
        raise InputError(
            f"who gave which vote has changed, so votes would be scored for the wrong annotators. {original}"
        )
    ids = (document.id for document in recorded_splits(record, corpus)[split])
    return Selection(settings.source, corpus, entries_of(corpus, ids), split)


def entries_of(corpus: Corpus, ids: Iterable[str]) -> list[Entry]:
    """For each document, the first of its rows."""
    first = {entry.document.id: entry for entry in reversed(corpus.entries) if not entry.reason}
    return [first[id]._replace(id=id) for id in ids]


def reading_as_trained(record: RunRecord, reading: Options, *groups: list[str]) -> tuple[Dataset, list[str]]:
    """The settings for other data, and those of them that are the run's own, which apply only where they fit.

    It takes each group of the run's settings of which none is given. Its --join is never among them: in other data, the
    same keys may stand for other texts.
    """
    trained = recorded_settings(record)
    inherited = [name for group in groups if reading.keys().isdisjoint(group) for name in group]
    base = Dataset(max_doc_words=trained.max_doc_words, **{name: getattr(trained, name) for name in inherited})
    return overridden(base, reading), inherited


def whole_file(record: RunRecord, reading: Options) -> Selection:
    """Every input id of a file."""
    each_alone = [[name] for name in ("ignore_columns", "skip", "map_labels", "several_choices", "machines")]
    settings, inherited = reading_as_trained(record, reading, COLUMN_SETTINGS, *each_alone)
    corpus = load_corpus(settings, keep_unvoted=True, optional=inherited)
    if "map_labels" in inherited and settings.map_labels and corpus.labels:
        note(f"labels are renamed as in training, unless --map-labels says otherwise: {listed(settings.map_labels)}")
    known = set(record["labels"])
    for document in corpus.documents:
        if unknown := sorted(set(document.labels) - known):
            raise InputError(
                f"{document.where}: the model does not know the label {listed(unknown)}. With --map-labels OLD=NEW, "
                f"make it one of {listed(record['labels'])}; with OLD=, no vote"
            )
    if corpus.dropped:
        warn("not predicted: " + ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items()))

    entries: dict[
        object, Entry
    ] = {}  # a table with a row for each vote gets one for an id. Rows without votes all stay
    for number, entry in enumerate(corpus.entries):
        entries.setdefault((entry.id, entry.document.id) if entry.document.votes else number, entry)
    return Selection(settings.source, corpus, list(entries.values()))


def without_long_queries(predictor: Predictor, selection: Selection) -> Selection:
    """Such a row gets a reason, and costs no other row its label."""
    too_long = {query for query in {own.query for own in selection.documents} if not predictor.takes_query(query)}
    if documents := [document for document in selection.documents if document.query in too_long]:
        warn(
            f"not predicted: {len(documents):,} documents whose query has over {predictor.settings.max_length // 2} "
            f"tokens, the most that this model takes. The first is {documents[0].where}"
        )
    entries = [
        entry._replace(reason=entry.reason or "query-too-long") if entry.document.query in too_long else entry
        for entry in selection.entries
    ]
    return replace(selection, entries=entries)


def without_seen(predictor: Predictor, selection: Selection) -> Selection:
    """A model is right on what it has learnt from. Such documents are still predicted."""
    record, corpus = predictor.record, selection.corpus
    if selection.split in ("train", "val"):
        return selection
    seen = list(filter(predictor.has_seen, selection.voted))
    if selection.split and seen:  # only a teacher or the base model can have seen a test document
        splits = recorded_splits(record, corpus)
        own_marks = {text_mark(document.text) for document in splits["train"] + splits["val"]}
        seen = [document for document in seen if text_mark(document.text) not in own_marks]
    ids = {document.id for document in seen}
    if not selection.split and not record.get("knows_seen", True):  # it knows its validation documents by their ids
        is_same = corpus.fingerprint == record["data"]["fingerprint"]
        ids |= {own.id if is_same else own.key for own in selection.voted} & set(record["splits"]["val"])
    if ids:
        warn(f"not scored: {len(ids):,} of {len(selection.voted):,} documents, whose texts the model has learnt from")
    return replace(selection, seen=frozenset(ids))


def score_selection(predictor: Predictor, selection: Selection, predictions: Mapping[str, Prediction]) -> Scores:
    record, settings, labels, voted = predictor.record, predictor.settings, predictor.labels, selection.voted
    if not selection.split or settings.split_by != "query":  # under which new queries are the aim
        predictor.warn_of_new_queries(Counter(document.query for document in selection.documents))
    outcomes = outcomes_of(voted, (predictions[document.id] for document in voted), labels)
    heads = list(map(predictor.head_for, voted))

    by_query, is_learnt_too = record.get("query_votes"), bool(selection.split) and not record["splits"]["train"]
    if by_query is None and selection.split:
        by_query = query_votes(recorded_splits(record, selection.corpus)["train"])
    guesses = guesses_for(voted, labels, record["train_votes"], by_query, outcomes.votes if is_learnt_too else 0)
    if voted and heads[0].rival:
        guesses = guesses._replace(
            by_words=np.stack([head.rivals_probabilities(d) for head, d in zip(heads, voted, strict=True)])
        )

    # Departures were fitted to the votes of a document that has a left-out prediction, so they may not score it.
    departures = [
        {} if head.left_out(head.model, d) is not None else head.departures
        for head, d in zip(heads, voted, strict=True)
    ]
    voters = [
        as_key(voter) in head.departures
        for head, document in zip(heads, voted, strict=True)
        for voter in document.voters
    ]
    if settings.approach == "personal" and not all(voters):
        warn(
            f"{voters.count(False):,} of {len(voters):,} votes are by nobody whom the model knows, "
            "and get the shared prediction"
        )

    groups, by_vote = bootstrap_groups(voted, settings.split_by), vote_scores(outcomes, voted, labels, departures)
    scores = summarise(outcomes, labels, [document.query for document in voted], groups, guesses, by_vote)
    scores["seen"] = len(selection.seen)
    weak, cause = weak_intervals(scores, groups, settings.split_by)
    if weak:
        scores["intervals"] |= dict.fromkeys(weak)
        warn(f"{cause}. They would be too narrow, and are not given")
    return scores


def holds_predictions(path: Path) -> bool:
    """And no column that someone has added."""
    return set(columns_of(path)) - {"chunks", "reason", "line", "file", "expected"} == set(COLUMNS)


def write_predictions(
    path: Path, entries: list[Entry], predictions: Mapping[str, Prediction], labels: list[str]
) -> None:
    """A row for each entry. `predictions` goes by the id of the entry's document."""
    values = scale_of(labels)  # on a rating scale, the labels' numbers

    def row_of(entry: Entry) -> dict[str, object]:
        row: dict[str, object] = {"id": entry.id, "query": entry.document.query, "votes": entry.document.labels}
        expected = None
        if entry.reason:
            row |= {"label": None, "probabilities": None, "confidence": None, "chunks": [], "reason": entry.reason}
        else:
            prediction = predictions[entry.document.id]
            row |= vars(prediction) | {"chunks": list(map(vars, prediction.chunks))}
            expected = None if values is None else float(values @ list(prediction.probabilities.values()))
        row |= {"line": entry.line, "file": entry.file, "expected": expected}
        return {name: value for name, value in row.items() if is_needed.get(name, True)}

    is_needed = {
        "reason": any(entry.reason for entry in entries),
        "line": True,
        "file": any(entry.file for entry in entries),
        "expected": values is not None,
    }
    write_rows(path, COLUMNS + list(filter(is_needed.get, is_needed)), map(row_of, entries))
