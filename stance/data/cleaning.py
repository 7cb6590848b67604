"""Rows -> Documents (paper, section 3.1). Duplicates are merged, and whatever is left out is counted."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stance.console import InputError, listed, warn
from stance.data.formats.rows import CONTROL_QUESTION, SKIPPED, Columns, MachineVote, Row, Source
from stance.paper.documents import Document, Vote, digest, squeeze
from stance.settings import MAX_CHARACTERS, SPLITS

BROKEN_LINK = {"link-broken", "link-not-working"}


class Entry(NamedTuple):
    """What became of one input row."""

    id: str
    document: Document
    reason: str | None  # why the document is left out
    line: int | None = None
    file: str = ""


@dataclass(frozen=True)
class Corpus:
    documents: list[Document]  # in order of id, whatever the order of the rows
    entries: list[Entry]  # one for each row, in the file's order
    dropped: dict[str, int]  # reason -> documents, or rows for those that --skip left out
    ignored_votes: dict[str, int]  # reason -> votes
    columns: Columns = field(default_factory=dict)
    platform: str = ""
    has_lone_votes: bool = False  # no row has two votes or says who voted, so a repeated row may be a mere copy
    has_several_choices: bool = False  # some votes are one person's ticks
    answers: dict[str, tuple[MachineVote, ...]] = field(default_factory=dict)  # machines', as given, by a document's id
    # Documents with machines' votes alone. One that people voted on too is in `documents` as well, under the same id.
    taught: list[Document] = field(default_factory=list)
    other_answers: dict[str, int] = field(default_factory=dict)  # for each machine, those that are no label
    seen_by_teacher: frozenset[str] = frozenset()  # marks of texts

    @cached_property
    def labels(self) -> list[str]:
        """From all votes: a label that never wins a majority is still a class."""
        return sorted({vote.label for document in self.documents for vote in document.votes})

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that training could notice. Checkpoints store it, so the recipe must stay."""
        return digest(*(digest(d.id, d.query, d.text, d.split, *sorted(d.labels)) for d in self.documents))

    @cached_property
    def voters(self) -> str:
        """Changes with who gave which vote, which only the approach `personal` notices. Checkpoints store it too."""
        signed = {d.id: sorted(zip(d.voters, d.labels, strict=True)) for d in self.documents if any(d.voters)}
        return digest(*(digest(d.id, *signed.get(d.id, [])) for d in self.documents))

    @cached_property
    def machines(self) -> str:
        """Changes with what machines said. Checkpoints store it too."""

        def spelled(document: Document) -> list[str]:
            votes = sorted((vote.voter, vote.label, vote.weight) for vote in document.votes)
            return ["MachineVote(machine={!r}, label={!r}, amount={!r})".format(*vote) for vote in votes]

        return digest(*(digest(d.key, *spelled(d)) for d in self.taught)) if self.taught else ""


def id_order(id: str) -> tuple[int, str]:
    """Numbers by their value, so that 9 is smaller than 10, and before names."""
    return (len(id), id) if id.isdecimal() else (1 << 30, id)


def clean(source: Source, max_words: int, keep_unvoted: bool = False, ignored: Counter[str] | None = None) -> Corpus:
    """`ignored` has the votes that were set aside before this."""
    rows = [row for row in source.rows if row.no_vote != SKIPPED]
    check_votes_have_texts(rows)
    keys = []
    groups: dict[str, list[Row]] = {}
    for number, row in enumerate(rows):
        text = squeeze(row.text)
        keys.append(digest(row.query, text) if text else digest(row.query, "", row.id or number))
        groups.setdefault(keys[-1], []).append(row)

    ignored = Counter(row.no_vote for row in rows if row.no_vote) + Counter(ignored)
    documents = {key: merge(key, group, ignored) for key, group in groups.items()}
    uses = Counter(document.id for document in documents.values())
    if shared := sorted(id for id, count in uses.items() if count > 1):
        warn(
            f"different documents share an id ({listed(shared, 3)}). They stay apart, and predictions tell them apart "
            "by 'line'. If another column is the id, give --id-column"
        )
        documents = {k: replace(d, id=f"{d.id}-{k[:8]}") if uses[d.id] > 1 else d for k, d in documents.items()}
    if moved := sum(len({row.split for row in group} - {None}) > 1 for group in groups.values() if len(group) > 1):
        warn(f"{moved:,} documents are given in two splits; each goes to the later of train, val and test")
    if ignored["conflicting"]:
        warn(
            f"{ignored['conflicting']:,} votes contradict the same annotator on the same document; one of each counts. "
            "If they answer different questions, give --query-column"
        )

    reasons = {key: reason_to_drop(documents[key], groups[key], max_words, keep_unvoted) for key in groups}
    dropped = Counter(filter(None, reasons.values()))
    entries, key_of_next = [], iter(keys)
    for row in source.rows:
        if row.no_vote == SKIPPED:
            dropped[SKIPPED] += 1
            entries.append(Entry(row.id, Document(row.id, row.query, ""), SKIPPED, row.line, row.file))
        else:
            key = next(key_of_next)
            entries.append(Entry(row.id or key, documents[key], reasons[key], row.line, row.file))
    return Corpus(
        documents=sorted((d for key, d in documents.items() if not reasons[key]), key=lambda d: id_order(d.id)),
        entries=entries,
        dropped=dict(sorted(dropped.items())),
        ignored_votes=dict(+ignored),
        columns=source.columns,
        answers={
            documents[key].id: one_for_each_machine(group, key)
            for key, group in groups.items()
            if any(row.machine_votes for row in group)
        },
        platform=source.platform,
        has_several_choices=any(vote.also for row in rows for vote in row.votes),
        has_lone_votes=all(len(row.votes) < 2 and not any(vote.annotator for vote in row.votes) for row in rows),
    )


def check_votes_have_texts(rows: list[Row]) -> None:
    """A text that stands only on the first of its rows, as under a merged cell, must not lose the others' votes."""
    bare = [row for row in rows if row.votes and row.id and (row.has_title_alone or not row.text.strip())]
    with_text = {(row.id, row.query) for row in rows if row.text.strip() and not row.has_title_alone} if bare else set()
    ids_with_text = {id for id, _ in with_text}
    for row in bare:
        if (row.id, row.query) in with_text if row.query else row.id in ids_with_text:
            raise InputError(
                f"{row.where}: a vote on {row.id!r} has no text, though another row has. Fill it in or, if the id is "
                "not the document's, name the one that is with --id-column"
            )


def merge(key: str, rows: list[Row], ignored: Counter[str]) -> Document:
    """The rows of one query and text become one document with all their votes. Row order decides nothing."""
    if len(rows) > 1:
        rows = sorted(rows, key=lambda row: (is_machines(row), not row.id, id_order(row.id), row.text))
    labels: list[str] = []
    by_person: dict[str, list[tuple[str, ...]]] = {}
    for vote in (vote for row in rows if not row.no_vote for vote in row.votes):
        if vote.annotator:
            by_person.setdefault(vote.annotator, []).append(vote.labels)
        else:
            labels += vote.labels

    annotators = [""] * len(labels)
    for person, given in by_person.items():
        counted = given[0] if len(given) == 1 else one_of(given, key, person)
        labels += counted
        annotators += [person] * len(counted)
        ignored["repeated"] += given.count(counted) - 1
        ignored["conflicting"] += len(given) - given.count(counted)
    peoples = [row for row in rows if not is_machines(row)] if rows[-1].machine_votes else rows
    split = max((row.split for row in peoples if row.split), key=SPLITS.index, default=None)
    first = rows[0]
    return Document(first.id or key, first.query, first.text, tuple(map(Vote, labels, annotators)), split, first.where)


def is_machines(row: Row) -> bool:
    return bool(row.machine_votes) and not row.votes


def one_for_each_machine(rows: list[Row], key: str) -> tuple[MachineVote, ...]:
    by_machine: dict[str, MachineVote] = {}
    for row in rows:
        for vote in row.machine_votes:
            if (other := by_machine.setdefault(vote.machine, vote)) != vote:
                by_machine[vote.machine] = min(vote, other, key=lambda own: digest(key, *own))
    return tuple(by_machine.values())


def one_of(votes: list[tuple[str, ...]], key: str, person: str) -> tuple[str, ...]:
    """An annotator counts once. Between differing votes a hash chooses, which favours no label."""
    options = [labels for labels in votes if BROKEN_LINK.intersection(labels)] or votes
    return min(options, key=lambda labels: digest(key, person, *labels))


def reason_to_drop(document: Document, rows: list[Row], max_words: int, keep_unvoted: bool) -> str | None:
    if BROKEN_LINK.intersection(document.labels):
        return "broken-link"
    if not document.text.strip():
        return "no-text"
    if not document.votes and not keep_unvoted:
        return CONTROL_QUESTION if any(row.no_vote == CONTROL_QUESTION for row in rows) else "no-votes"
    if len(document.text) > MAX_CHARACTERS:
        return "too-long"
    could_be_long = document.votes and len(document.text) > 2 * max_words  # a word and its space take two characters
    if could_be_long and len(document.text.split(maxsplit=max_words)) > max_words:
        return "too-long"
    return None
