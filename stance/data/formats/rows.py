"""What reading makes: a Stream of lines, which training gathers into a Table, and a Row for each of its lines."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stance.console import InputError

Columns = dict[str, dict[str, list[str]]]  # file -> role -> the columns taken for it; 'unused' has the rest
SKIPPED, CONTROL_QUESTION = "skipped", "control"
BLANK, UNDECODABLE, REPEATED_HEADER = "blank", "wrong-encoding", "repeated-header"


class Line(NamedTuple):
    number: int  # from 1: the line on which it starts, or its place in a JSON list or in memory
    where: str  # the same with the file's name, for messages
    cells: list[Any]


@dataclass(frozen=True)
class Table:
    """Named columns, from a file of any kind or from memory."""

    name: str
    header: list[str]
    lines: list[Line]
    hidden: frozenset[int] = frozenset()  # columns that get no role unless a flag gives them one

    def column(self, number: int) -> Iterator[Any]:
        """A line may end before the header does."""
        return (line.cells[number] if number < len(line.cells) else None for line in self.lines)

    def widened(self, header: list[str], cells: Iterable[list[Any]]) -> "Table":
        """With more columns on its right. `cells` has them for each line."""
        lines = []
        for line, more in zip(self.lines, cells, strict=True):
            padding = [None] * (len(self.header) - len(line.cells))
            lines.append(line._replace(cells=line.cells + padding + more))
        return replace(self, header=self.header + header, lines=lines)


class Streamed(NamedTuple):
    line: Line  # it may end before the header does
    reason: str = ""  # why it cannot be used, in a word
    problem: str = ""  # the same in a sentence, with the way out. A row that holds nothing has none


@dataclass(frozen=True)
class Stream:
    """Every row keeps its place, and one that is bad says why."""

    name: str
    header: list[str]  # that of JSON records grows until they have been read once
    rows: Callable[[], Iterator[Streamed]]  # from the start, each time that it is called
    has_growing_header: bool = False

    def table(self, lines: Iterable[Line] = ()) -> Table:
        return Table(self.name, self.header, list(lines))

    def whole(self) -> Table:
        """For training, where a row that is passed over would be a vote lost."""
        lines = []
        for line, reason, problem in self.rows():
            if problem:
                raise InputError(problem)
            if not reason:
                lines.append(line)
        if self.has_growing_header:
            lines = [line if len(line.cells) == len(self.header) else self.padded(line) for line in lines]
        return self.table(lines)

    def padded(self, line: Line) -> Line:
        return Line(line.number, line.where, line.cells + [None] * (len(self.header) - len(line.cells)))


def without_last_blanks(rows: Iterable[Streamed]) -> Iterator[Streamed]:
    """Empty lines at the end of a file hold no row's place."""
    blanks = []
    for row in rows:
        if row.reason == BLANK:
            blanks.append(row)
            continue
        if blanks:
            yield from blanks
            blanks.clear()
        yield row


class Vote(NamedTuple):
    label: str
    annotator: str = ""  # empty where the file does not say
    also: tuple[str, ...] = ()  # the other labels, where one person ticked several

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label, *self.also)


def ticked(labels: Iterable[str], annotator: str = "") -> Vote:
    """One person's vote for any number of labels. With none, its label is empty."""
    first, *others = sorted(set(labels) - {""}) or [""]
    return Vote(first, annotator, tuple(others))


class MachineVote(NamedTuple):
    machine: str
    label: str
    amount: float = 1.0  # a teacher spreads its vote over the labels


class Row(NamedTuple):
    """Every layout becomes these, so that each cleaning rule exists once."""

    id: str
    query: str
    text: str
    votes: tuple[Vote, ...]
    split: str | None = None
    where: str = ""  # file and line, for messages
    no_vote: str = ""  # why it does not count: rejected on the platform, a control question, skipped, ...
    line: int | None = None
    file: str = ""  # its name, where the data is a folder
    has_title_alone: bool = False
    machine_votes: tuple[MachineVote, ...] = ()  # never among `votes`


@dataclass(frozen=True)
class Source:
    rows: list[Row]
    columns: Columns
    platform: str = ""  # whose export it is, where its columns say
    skipped_by: frozenset[str] = frozenset()  # the patterns of --skip that matched
