"""Files and frames -> rows -> documents; and the files that we write.

Data of any kind becomes a Table, each of its lines a Row (`rows`), and those are merged into documents (`corpus`).
A plain JSON Lines file needs no more than these two and this module: the Table, what a cell means, and JSON Lines.
Other data goes through `reading`, which has the other modules open it and find out what each column holds.
"""

import codecs
import gzip
import json
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from stance.console import InputError, listed
from stance.paper.documents import Vote, digest

BLANK, SKIPPED, CONTROL_QUESTION, NO_MATCH = "blank", "skipped", "control", "not-in-joined-table"
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("val", "dev", "valid", "validation"), "val")
ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+(1[1-9]|2\d)|[1-9]\d{5}0{10,}")  # as a spreadsheet shows it, and as a float is
MAX_KEYS = 1000
CELL_CHARACTERS = 32_000  # Excel holds 32,767, and spills the rest into later rows
Roles = dict[str, list[int]]  # role -> the numbers of its columns
Columns = dict[str, dict[str, list[str]]]  # file -> role -> the names of its columns; 'unused' has the rest


class Line(NamedTuple):
    number: int  # from 1: the line on which it starts, or its place in a JSON list or in memory
    where: str  # the same with the file's name, for messages
    cells: list[Any]  # one for each column
    reason: str = ""  # why it cannot be used, in a word
    problem: str = ""  # the same in a sentence, with the way out. A line that loses no vote has none
    length: int = 0  # of a CSV row that ends before the header does


Lines = Callable[[], Iterator[Line]]  # from the start, each time that it is called


@dataclass(frozen=True)
class Table:
    """Named columns, read as they are needed. Every row keeps its place, and one that is bad says why."""

    name: str
    header: list[str]
    rows: Lines
    hidden: frozenset[int] = frozenset()  # columns that get no role unless a flag gives them one

    @cached_property
    def lines(self) -> list[Line]:
        """The usable rows, in memory. For where a row that is passed over would be a vote lost."""
        for line in self.rows():
            if line.problem:
                raise InputError(line.problem)
        return [line for line in self.rows() if not line.reason]

    def column(self, number: int) -> Iterator[Any]:
        """Its cells in the usable rows."""
        return (line.cells[number] for line in self.rows() if not line.reason)

    def with_lines(self, lines: Iterable[Line]) -> "Table":
        return replace(self, rows=list(lines).__iter__)

    def hiding(self, columns: Iterable[int]) -> "Table":
        return replace(self, hidden=self.hidden.union(columns))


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
    answers: tuple[Vote, ...] = ()  # machines' votes, once they are set apart from people's


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name without case, spacing, or MTurk's prefix for the task's own fields."""
    return re.sub(r"[\s_\ufeff\u200b-]", "", unicodedata.normalize("NFKC", name).lower()).removeprefix("input.")


def as_text(cell: object) -> str:
    if isinstance(cell, str) and cell.isascii():
        return cell
    if isinstance(cell, list | dict):
        raise InputError("found a list or an object where a single value belongs")
    if cell is None or (isinstance(cell, float) and cell != cell):  # NaN
        return ""
    if isinstance(cell, float) and cell.is_integer():  # pandas turns a column of whole numbers into floats
        return str(int(cell))
    return re.sub("[\ud800-\udfff]", "\ufffd", str(cell))  # half an emoji: JSON can spell it, but no tokenizer takes it


def as_shown(cell: object) -> str:
    """Any cell as text, for comparing it with a pattern or with another."""
    return str(cell) if isinstance(cell, list | dict) else as_text(cell).strip()


def id_order(id: str) -> tuple[int, str]:
    """Numbers by their value, so that 9 is smaller than 10, and before names."""
    return (len(id), id) if id.isdecimal() else (1 << 30, id)


# Hashes by which a text is known again. Checkpoints and sheets store them, so none may ever change.
NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
EMOJI = re.compile("[\u2600-\u27bf\U0001f000-\U0001faff]")
# What a spreadsheet puts for a character that its encoding lacks, and what UTF-8 looks like in another encoding.
SIGNS_OF_DAMAGE = re.compile("[?_\x80-\x9f\ufffd]|[ÂÃÄÅÐÑâð][^\x00-\x7f]")


def spelling(text: str) -> str:
    """What a spreadsheet leaves as it is, though it cuts a cell at 32,767 characters."""
    return unicodedata.normalize("NFC", "".join(text.split())).replace("'", "")[:20_000]


def text_mark(text: str) -> str:
    """It outlasts a spreadsheet that puts ? for what cp1252 lacks, so texts that differ only in signs share one."""
    spelled = spelling(text.lstrip()[:CELL_CHARACTERS])
    letters = spelled.encode("ascii", "ignore").translate(None, NOT_ALPHANUMERIC).decode()
    return digest(letters if 2 * len(letters) > len(spelled) else spelled)


def exact_mark(text: str) -> str:
    """It tells 'Great plan 👍' from 'Great plan 👎'."""
    return digest(spelling(text.lstrip()[:CELL_CHARACTERS]))


def is_intact(text: str) -> bool:
    """Whether it has surely lost no character on its way. An emoji shows that the way had room for any."""
    return bool(EMOJI.search(text)) or not SIGNS_OF_DAMAGE.search(text)


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """Of a user's file, which may be gzipped, or of standard input for '-'."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(0 if str(path) == "-" else path, "rt", encoding=encoding) as file:
            for line in file:
                yield line
                number += 1
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # it was decoding a block of lines
            number += error.object[: error.start].count(b"\n")
        tried = codecs.lookup(encoding).name.removesuffix("-sig")
        others = " or --encoding ".join(name for name in ("utf-8", "cp1252", "utf-16") if name != tried)
        raise InputError(
            f"{path} line {number} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or give --encoding "
            f"{others}. Where none fits, --encoding latin-1 takes any byte, though it may misspell quotes and accents"
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is no text encoding; try utf-8, cp1252 or utf-16") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off, or is no gzip file ({error}). Fetch it again, or rename it") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last of two equal keys, and lose a document or a vote."""
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {listed([key])} stands twice in one object. Rename or remove one")
    return value


DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


def json_line(name: str, number: int, text: str) -> Line:
    """A Line with one cell: the value in `text`, which begins on that line of the file."""
    where, text = f"{name} line {number}", text.lstrip("\ufeff").rstrip()
    try:
        return Line(number, where, [DECODER.decode(text)]) if text else Line(number, where, [{}], BLANK)
    except json.JSONDecodeError as error:
        problem = (
            f"{name} line {number + error.lineno - 1}: the JSON is cut off or broken ({error.msg}: column "
            f"{error.colno}). Mend it: a file holds one value, or one record to a line"
        )
    except RecursionError:
        problem = f"{where}: the JSON is nested too deeply to be a document"
    except ValueError as error:
        problem = f"{where}: {error}"
    return Line(number, where, [{}], "broken-json", problem)


def is_json_lines(lines: Iterator[str]) -> bool:
    """Whether the first of several lines is a whole object."""
    opening = list(islice(filter(str.strip, lines), 2))
    return len(opening) == 2 and opening[0].lstrip().startswith("{") and opening[0].rstrip().endswith("}")


def json_lines(name: str, lines: Callable[[], Iterator[str]]) -> Lines:
    return lambda: (json_line(name, number, text) for number, text in enumerate(lines(), 1))


def record_table(name: str, records: Lines) -> Table:
    """Lines that each hold one object -> a column for each key that any of them has.

    'Text' in one record and 'text' in the next are one column, unless some record has two such keys.
    """
    layouts = {tuple(line.cells[0]): None for line in records() if isinstance(line.cells[0], dict)}
    column_of = {key: key for keys in layouts for key in keys}
    if len(column_of) > MAX_KEYS:
        raise InputError(f"{name}: its records have over the limit of {MAX_KEYS:,} different keys")
    if all(len(set(map(plain, keys))) == len(keys) for keys in layouts):
        first: dict[str, str] = {}
        column_of = {key: first.setdefault(plain(key), key) for key in column_of}
    header = list(dict.fromkeys(column_of.values()))

    def rows() -> Iterator[Line]:
        for number, where, [record], reason, problem, _ in records():
            if not isinstance(record, dict):
                record, reason = {}, "not-an-object"
                problem = f'{where}: expected an object such as {{"text": "...", "votes": ["pro", "against"]}}'
            if len(header) < len(column_of):
                record = {column_of.get(key): value for key, value in record.items()}
            yield Line(number, where, list(map(record.get, header)), reason, problem)

    return Table(name, header, rows)
