"""Which documents `eval` takes: a split of the run's own data, or all of some other data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from stance.console import InputError, listed, note, warn
from stance.paper.documents import Document
from stance.runs.checkpoint import RUN
from stance.runs.editions import load_as_recorded
from stance.runs.record import RunRecord, check_fits_corpus, reading_news, recorded_settings, voters_differ
from stance.settings import IN_MEMORY, Dataset, overridden
from stance.tables.columns import SETTINGS
from stance.tables.corpus import Corpus, Entry, load_corpus

COLUMN_SETTINGS = [*SETTINGS.values(), "text_columns", "columns_are_annotators", "query"]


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


def recorded_split(record: RunRecord, split: str, reading: Mapping[str, object]) -> Selection:
    """A split of the run's own data, which `reading` may place elsewhere."""
    settings = overridden(recorded_settings(record), {"data": record["data"]["source"], **reading})
    if settings.cross_fit and split != "test":
        raise InputError(
            f"a cross-fitted run has no one {split} split: all its documents are tested. Leave --split out"
        )
    if settings.source == IN_MEMORY and "data" not in reading:
        raise InputError(
            f"this run was trained on rows in memory. Give them again: stance.evaluate(checkpoint, rows, {split!r}), "
            f"or as a file, with --data FILE --split {split}"
        )
    try:
        corpus = load_as_recorded(settings, record)
    except InputError as error:
        joined = " --join FILE" if settings.join else ""
        if "data" in reading and (not joined or "join" in reading):
            raise
        raise InputError(
            f"the run's data: {error}. For a copy of it, give --data FILE{joined} --split {split}"
        ) from error
    if corpus.fingerprint != record["data"]["fingerprint"]:
        raise InputError(
            f"{settings.source} is not the data that this run was trained on: its documents or votes have changed"
            f"{reading_news(record, corpus)}, so the recorded split no longer matches. "
            f"Give the original with --data FILE --split {split}, or take all of a file with --data FILE alone"
        )
    if settings.learns_annotators and voters_differ(record, corpus):
        raise InputError(
            "who gave which vote has changed since training, so votes would be scored for the wrong annotators. "
            f"Give the original with --data FILE --split {split}"
        )
    check_fits_corpus(Path(RUN), record, corpus)
    return Selection(settings.source, corpus, entries_of(corpus, record["splits"][split]), split)


def entries_of(corpus: Corpus, ids: Iterable[str]) -> list[Entry]:
    """For each document, the first of its rows."""
    first = {entry.document.id: entry for entry in reversed(corpus.entries) if not entry.reason}
    return [first[id]._replace(id=id) for id in ids]


def reading_as_trained(
    record: RunRecord, reading: Mapping[str, object], for_labelling: bool = False
) -> tuple[Dataset, list[str]]:
    """The settings for other data, and those of them that are the run's own, which apply only where they fit.

    Its column flags are among them only if none is given. Its --join never is: in other data, the same keys may stand
    for other texts. Labelling takes only what finds the texts, and a new --query leaves the rest as it was.
    """
    trained = recorded_settings(record)
    inherited = ["ignore_columns", "skip", "map_labels", "several_choices", "machines"]
    if for_labelling:
        inherited = ["ignore_columns"] + (
            ["text_column", "text_columns"] if reading.keys().isdisjoint(("text_column", "text_columns")) else []
        )
        if reading.keys().isdisjoint(("query", "query_column")):
            inherited += ["query", "query_column"]
    elif reading.keys().isdisjoint(COLUMN_SETTINGS):
        inherited += COLUMN_SETTINGS
    inherited = [name for name in inherited if name not in reading]
    base = Dataset(max_doc_words=trained.max_doc_words, **{name: getattr(trained, name) for name in inherited})
    return overridden(base, reading), inherited


def whole_file(record: RunRecord, reading: Mapping[str, object]) -> Selection:
    """Every input id of a file."""
    settings, inherited = reading_as_trained(record, reading)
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
    return Selection(settings.source, corpus, without_repeats_of_votes(corpus.entries))


def without_repeats_of_votes(entries: list[Entry]) -> list[Entry]:
    """A table with a row for each vote gets one row for an id. Rows without votes all stay."""
    kept, seen = [], set()
    for entry in entries:
        key = entry.id, entry.document.id
        if key not in seen or not entry.document.votes:
            kept.append(entry)
        seen.add(key)
    return kept
