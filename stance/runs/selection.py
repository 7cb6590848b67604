"""Which documents `eval` takes: a split of the run's own data, or all of some other data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stance.config import IN_MEMORY, Settings, overridden
from stance.data.cleaning import Corpus, Entry
from stance.data.documents import Document
from stance.data.formats.rows import Table
from stance.data.loading import load_corpus
from stance.errors import InputError, listed, warn
from stance.runs.record import RunRecord, recorded_settings


@dataclass(frozen=True)
class Selection:
    source: str | None  # as --data
    corpus: Corpus
    entries: list[Entry]  # each gets a row of predictions

    @property
    def documents(self) -> list[Document]:
        """Those that can be predicted, once each."""
        return list({entry.document.id: entry.document for entry in self.entries if not entry.reason}.values())

    @property
    def voted(self) -> list[Document]:
        return [document for document in self.documents if document.votes]


def recorded_split(record: RunRecord, split: str, reading: Mapping[str, object], table: Table | None) -> Selection:
    """A split of the run's own data, which `reading` may place elsewhere."""
    settings = overridden(recorded_settings(record), {"data": record["data"]["source"], **reading})
    if settings.data == IN_MEMORY and table is None:
        raise InputError(
            f"this run was trained on rows in memory. Give them again: stance.evaluate(checkpoint, rows, {split!r}), "
            f"or as a file, with --data FILE --split {split}"
        )
    try:
        corpus = load_corpus(settings, table)
    except InputError as error:
        raise InputError(f"the run's data: {error}. If it has moved, give --data FILE --split {split}") from error
    if corpus.fingerprint != record["data"]["fingerprint"]:
        raise InputError(
            f"{settings.data} is not the data that this run was trained on: its documents or votes have changed. "
            f"Give the original with --data FILE --split {split}, or take all of a file with --data FILE alone"
        )
    by_id = {document.id: document for document in corpus.documents}
    return Selection(settings.data, corpus, [Entry(id, by_id[id], None) for id in record["splits"][split]])


def whole_file(record: RunRecord, reading: Mapping[str, object], table: Table | None) -> Selection:
    """Every input id of a file. Without column flags, the run's own are used where they fit."""
    has_flags = bool(reading.keys() - {"data", "encoding"})
    trained = recorded_settings(record)
    base = Settings(max_doc_words=trained.max_doc_words) if has_flags else replace(trained, encoding=Settings.encoding)
    settings = overridden(base, reading)
    corpus = load_corpus(settings, table, keep_unvoted=True, strict=has_flags)

    known, trained_on = set(record["labels"]), set(record["trained_on"])
    for document in corpus.documents:
        if unknown := sorted(set(document.votes) - known):
            raise InputError(
                f"{document.where}: the model does not know the label {listed(unknown)}. "
                f"Change it to one of {listed(record['labels'])}, or remove the vote"
            )
    if seen := sum(document.key in trained_on for document in corpus.documents):
        warn(f"{seen:,} of these {len(corpus.documents):,} documents were trained on, which flatters the scores")
    if corpus.documents and record["has_queries"] and not any(document.query for document in corpus.documents):
        warn("the model was trained with queries and these documents have none; give --query or --query-column")
    if corpus.dropped:
        warn("not predicted: " + ", ".join(f"{count:,} {reason}" for reason, count in corpus.dropped.items()))
    return Selection(settings.data, corpus, without_repeats_of_votes(corpus.entries))


def without_repeats_of_votes(entries: list[Entry]) -> list[Entry]:
    """A table with a row for each vote gets one row for an id. Rows without votes all stay."""
    kept, seen = [], set()
    for entry in entries:
        key = entry.id, entry.document.id
        if key not in seen or not entry.document.votes:
            kept.append(entry)
        seen.add(key)
    return kept
