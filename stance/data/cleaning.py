"""Rows -> Documents (paper, section 3.1). Duplicates are merged, and whatever is left out is counted."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from stance.config import MAX_CHARACTERS, SPLITS
from stance.data.documents import Document, digest
from stance.data.formats.rows import Columns, Row, squeeze
from stance.errors import InputError, listed, warn

BROKEN_LINK = {"link-broken", "link-not-working"}
LOOKS_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "-", "?"}


class Entry(NamedTuple):
    """What became of one input row."""

    id: str
    document: Document
    reason: str | None  # why the document is left out


@dataclass(frozen=True)
class Corpus:
    documents: list[Document]  # in order of id, whatever the order of the rows
    entries: list[Entry]  # one for each row, in the file's order
    dropped: dict[str, int]  # reason -> documents
    ignored_votes: dict[str, int]  # reason -> votes
    columns: Columns = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        """From all votes: a label that never wins a majority is still a class."""
        return sorted({vote for document in self.documents for vote in document.votes})

    @property
    def fingerprint(self) -> str:
        """Changes with anything that training could notice. Checkpoints store it, so the recipe must stay."""
        return digest(*(digest(d.id, d.query, d.text, d.split, *sorted(d.votes)) for d in self.documents))


def id_order(id: str) -> tuple[int, str]:
    """Numbers by their value, so that 9 is smaller than 10, and before names."""
    return (len(id), id) if id.isdecimal() else (1 << 30, id)


def clean(rows: list[Row], max_words: int, keep_unvoted: bool = False) -> Corpus:
    with_text = {(row.id, row.query) for row in rows if row.id and row.text.strip()}
    ids_with_text = {id for id, _ in with_text}
    keys = []
    groups: dict[str, list[Row]] = {}
    for number, row in enumerate(rows):
        text = squeeze(row.text)
        has_text_elsewhere = (row.id, row.query) in with_text if row.query else row.id in ids_with_text
        if row.votes and not text and has_text_elsewhere:
            raise InputError(f"{row.where}: a vote on {row.id!r} has no text, though another row has. Fill it in")
        keys.append(digest(row.query, text) if text else digest(row.query, "", row.id or number))
        groups.setdefault(keys[-1], []).append(row)

    ignored = Counter({"rejected": sum(row.rejected for row in rows)})
    documents = {key: merge(key, group, ignored) for key, group in groups.items()}
    uses = Counter(document.id for document in documents.values())
    if shared := sorted(id for id, count in uses.items() if count > 1):
        warn(f"different documents share an id ({listed(shared, 3)}); each gets a suffix")
        documents = {k: replace(d, id=f"{d.id}-{k[:8]}") if uses[d.id] > 1 else d for k, d in documents.items()}
    if moved := sum(len({row.split for row in group} - {None}) > 1 for group in groups.values()):
        warn(f"{moved:,} documents are given in two splits; each goes to the later of train, val and test")
    if ignored["conflicting"]:
        warn(f"{ignored['conflicting']:,} votes contradict the same annotator on the same document; one of each counts")

    reasons = {key: reason_to_drop(document, max_words, keep_unvoted) for key, document in documents.items()}
    corpus = Corpus(
        documents=sorted((d for key, d in documents.items() if not reasons[key]), key=lambda d: id_order(d.id)),
        entries=[Entry(row.id or key, documents[key], reasons[key]) for row, key in zip(rows, keys, strict=True)],
        dropped=dict(sorted(Counter(filter(None, reasons.values())).items())),
        ignored_votes=dict(+ignored),
    )
    warn_of_odd_labels(corpus.labels)
    return corpus


def warn_of_odd_labels(labels: list[str]) -> None:
    """Labels are whatever the votes say, but these look like slips."""
    if odd := LOOKS_MISSING.intersection(labels):
        warn(f"{listed(sorted(odd))} is taken as a label. If it stands for a missing vote, empty those cells")
    letters = {label: "".join(filter(str.isalnum, label)) for label in labels}
    uses = Counter(letters.values())
    if alike := [label for label in labels if uses[letters[label]] > 1 and letters[label][:1].isalpha()]:
        warn(f"the labels {listed(alike)} differ only in punctuation. They stay apart unless you spell them alike")


def merge(key: str, rows: list[Row], ignored: Counter[str]) -> Document:
    """The rows of one query and text become one document with all their votes. Row order decides nothing."""
    rows = sorted(rows, key=lambda row: (not row.id, id_order(row.id), row.text))
    votes = [vote for row in rows if not row.rejected for vote in row.votes]
    labels = [vote.label for vote in votes if not vote.annotator]
    by_person: dict[str, list[str]] = {}
    for vote in votes:
        if vote.annotator:
            by_person.setdefault(vote.annotator, []).append(vote.label)
    for person, given in by_person.items():
        # An annotator counts once. Between differing votes a hash chooses, which favours no label.
        options = list(BROKEN_LINK.intersection(given) or set(given))
        labels.append(options[0] if len(options) == 1 else min(options, key=partial(digest, key, person)))
        ignored["repeated"] += given.count(labels[-1]) - 1
        ignored["conflicting"] += len(given) - given.count(labels[-1])
    split = max((row.split for row in rows if row.split), key=SPLITS.index, default=None)
    return Document(rows[0].id or key, rows[0].query, rows[0].text, tuple(labels), split, rows[0].where)


def reason_to_drop(document: Document, max_words: int, keep_unvoted: bool) -> str | None:
    if BROKEN_LINK.intersection(document.votes):
        return "broken-link"
    if not document.text.strip():
        return "no-text"
    if not document.votes and not keep_unvoted:
        return "no-votes"
    if len(document.text) > MAX_CHARACTERS:
        return "too-long"
    if document.votes and len(document.text.split(maxsplit=max_words)) > max_words:
        return "too-long"
    return None
