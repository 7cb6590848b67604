"""Data -> rows -> documents (paper, section 3.1). Duplicates are merged, and whatever is left out is counted."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stance.console import InputError, counted, listed, warn
from stance.paper.documents import Document, Splits, Vote, digest, squeeze
from stance.settings import MAX_CHARACTERS, MAX_LABELS, SPLITS, Dataset
from stance.tables import CONTROL_QUESTION, SKIPPED, Columns, Row, id_order, options
from stance.tables.columns import OR_COUNTS
from stance.tables.reading import read_source
from stance.tables.rows import Notes, plain_source
from stance.tables.votes import TICK

BROKEN_LINK = {"link-broken", "link-not-working"}
WORDS_PER_TOKEN = 0.75  # English prose in a BERT or RoBERTa vocabulary, roughly
WHO_VOTED = (
    "needs to know who voted. Give --annotator-column NAME or, "
    "if each column of votes is one person's, --columns-are-annotators"
)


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
    has_lone_votes: bool = False  # no row has two votes or says who voted, so a repeated row may be a mere copy
    has_several_choices: bool = False  # some votes are one person's ticks
    # Documents with machines' votes alone. One that people voted on too is in `documents` as well, under the same id.
    taught: list[Document] = field(default_factory=list)
    other_answers: dict[str, int] = field(default_factory=dict)  # for each machine, those that are no label
    seen_by_teacher: frozenset[str] = frozenset()  # marks of texts
    notes: Notes = field(default_factory=dict)
    is_sheet: bool = False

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
        return digest(*map(options.machines_mark, self.taught)) if self.taught else ""


def load_corpus(settings: Dataset, *, keep_unvoted: bool = False, optional: Collection[str] = ()) -> Corpus:
    """The settings in `optional` apply only where they fit."""
    source, ignored = plain_source(settings), Counter[str]()
    rows, columns, notes, is_sheet = source or read_source(settings, optional)
    if columns and not keep_unvoted and not any(roles.keys() & {"votes", "counts"} for roles in columns.values()):
        file, roles = next(iter(columns.items()))
        raise InputError(
            f"{file}: found no column of votes among {listed(sum(roles.values(), []), width=400)}. Name them with "
            f"--vote-columns{OR_COUNTS}; if they are in another table, give that as the data, and this as --join FILE"
        )
    if not source:
        rows, ignored = options.relabel(rows, settings, optional)
    corpus = clean(rows, settings.max_doc_words, keep_unvoted, ignored)
    corpus = replace(corpus, columns=columns, notes=notes, is_sheet=is_sheet)
    if len(corpus.labels) > MAX_LABELS:
        raise InputError(
            f"{settings.source} has {len(corpus.labels):,} different labels and the limit is {MAX_LABELS:,}. "
            "Name the columns that hold the votes with --vote-columns"
        )
    if settings.machines:
        return options.with_machine_votes(corpus, rows, settings, required="machines" not in optional)
    return corpus


def clean(rows: list[Row], max_words: int, keep_unvoted: bool, ignored: Counter[str]) -> Corpus:
    """`ignored` has the votes that were set aside before this."""
    keys, groups = [], dict[str, list[Row]]()
    kept = [row for row in rows if row.no_vote != SKIPPED]
    for number, row in enumerate(kept):
        text = squeeze(row.text)
        keys.append(digest(row.query, text) if text else digest(row.query, "", row.id or number))
        groups.setdefault(keys[-1], []).append(row)
    if bare := [row for row in kept if row.votes and row.id and (row.has_title_alone or not row.text.strip())]:
        options.check_votes_have_texts(bare, kept)

    ignored = Counter(row.no_vote for row in kept if row.no_vote) + ignored
    documents = {key: merge(key, group, ignored) for key, group in groups.items()}
    if has_several_choices := any(TICK in vote.label for row in kept for vote in row.votes):
        documents = {key: options.each_tick(document) for key, document in documents.items()}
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
    dropped = Counter(filter(None, reasons.values())) + Counter({SKIPPED: len(rows) - len(kept)})
    entries, key_of_next = [], iter(keys)
    for row in rows:
        if row.no_vote == SKIPPED:
            entries.append(Entry(row.id, Document(row.id, "", ""), SKIPPED, row.line, row.file))
        else:
            key = next(key_of_next)
            entries.append(Entry(row.id or key, documents[key], reasons[key], row.line, row.file))
    return Corpus(
        sorted((d for key, d in documents.items() if not reasons[key]), key=lambda d: id_order(d.id)),
        entries,
        dict(sorted(dropped.items())),
        dict(+ignored),
        has_lone_votes=not any(row.votes[1:] or row.votes[0].voter for row in kept if row.votes),
        has_several_choices=has_several_choices,
    )


def merge(key: str, rows: list[Row], ignored: Counter[str]) -> Document:
    """The rows of one query and text become one document with all their votes. Row order decides nothing."""
    if len(rows) > 1:
        rows = [row for row in rows if row.votes or not row.answers] or rows  # a machine's row decides nothing
        rows = sorted(rows, key=lambda row: (not row.id, id_order(row.id), row.text))
    votes, by_person = [], dict[str, list[Vote]]()
    for row in rows:
        for vote in row.votes:
            if vote.voter:
                by_person.setdefault(vote.voter, []).append(vote)
            else:
                votes.append(vote)
    for person, given in by_person.items():
        if len(given) > 1:  # an annotator counts once. Between differing votes a hash chooses, which favours no label
            one = min(given, key=lambda vote: (vote.label not in BROKEN_LINK, digest(key, person, vote.label)))
            ignored.update(repeated=given.count(one) - 1, conflicting=len(given) - given.count(one))
            given = [one]
        votes += given
    split = max((row.split for row in rows if row.split), key=SPLITS.index, default=None)
    first = rows[0]
    return Document(first.id or key, first.query, first.text, tuple(votes), split, first.where)


def reason_to_drop(document: Document, rows: list[Row], max_words: int, keep_unvoted: bool) -> str | None:
    if BROKEN_LINK.intersection(document.labels):
        return "broken-link"
    if not document.text.strip():
        return "no-text"
    if not document.votes and not keep_unvoted:
        return CONTROL_QUESTION if any(row.no_vote == CONTROL_QUESTION for row in rows) else "no-votes"
    could_be_long = document.votes and len(document.text) > 2 * max_words  # a word and its space take two characters
    if len(document.text) > MAX_CHARACTERS or (could_be_long and len(document.text.split(None, max_words)) > max_words):
        return "too-long"
    return None


def why_untrainable(corpus: Corpus, splits: Splits, settings: Dataset, fold: str | None = None) -> str | None:
    name, units = settings.source or "the sample", "different texts"
    if not corpus.documents:
        ways = {
            "too-long": "--max-doc-words",
            "no-text": "--text-column",
            "no-votes": "--vote-columns",
            SKIPPED: "--skip",
        }
        flags = " and ".join(filter(None, map(ways.get, corpus.dropped))) or "the file"
        return f"every document of {name} is left out ({counted(corpus.dropped, 999)}). Check {flags}"
    if len(corpus.labels) < 2:
        return (
            f"{name} has only one label, {listed(corpus.labels)}; training needs two. Check --vote-columns{OR_COUNTS}"
        )
    if settings.split_by == "query":
        units = "queries that share no text"
    empty = next((split for split in splits if not splits[split]), None)
    if empty and fold:
        return f"{name} has too few {units}: fold {fold} has no {empty} split"
    return empty and (
        f"{name} leaves the {empty} split empty: three splits need at least three {units}, and splits that the data "
        "gives need a train split. --ignore-columns can set those aside"
    )


def describe_columns(columns: Columns) -> str:
    """A role to a line. Files that are read alike are shown once."""
    alike: dict[str, list[str]] = {}
    for file, roles in columns.items():
        lines = "".join(f"\n  {role} = {listed(names)}" for role, names in roles.items() if names)
        alike.setdefault(lines, []).append(file)
    return "\n".join(
        first + f" and {len(more):,} more" * bool(more) + f":{lines}" for lines, (first, *more) in alike.items()
    )


def describe(corpus: Corpus, splits: Splits, max_length: int) -> str:
    """What training will see, in a few lines. `audit` says more."""
    documents, votes = corpus.documents, Counter(label for document in corpus.documents for label in document.labels)
    too_long = sum(len(f"{d.query} {d.text}".split()) > max_length * WORDS_PER_TOKEN for d in documents)
    return (
        f"{describe_columns(corpus.columns)}\n"
        f"{len(documents):,} documents ({counted({split: len(own) for split, own in splits.items()})}); "
        f"about {too_long:,} are too long for one input\n"
        f"left out: {counted(corpus.dropped, 999)}; votes not counted: {counted(corpus.ignored_votes, 999)}\n"
        f"votes: {counted(votes)}\n"
        f"ties: {sum(document.majority is None for document in documents):,}"
    ).lstrip("\n")
