"""Each command's flags, which are its function's keywords too. Those before KW_ONLY may be given by position.

A class's docstring is the command's help. This file needs neither NumPy nor torch, so that --help is instant.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from stance.recipes.settings import Recipe, Settings
from stance.settings import AnyPath, Approach, Compute, Data, Dataset, Flags, Layout, Names, Reading, Voting, flag

Checkpoint = Any  # a folder, or a Classifier
Precision = Literal["auto", "int8", "bf16", "fp16", "fp32"]  # training has no int8
PRECISION = "number format of the matrix products; int8 is for a CPU"
CHECKPOINT = "the folder that train wrote"
REPORT = "write a report that opens in a browser"
JOIN = "add this table's columns, by the one column that both have"
GROUPS = "the groups; a column of dates takes :year, :quarter or :month"


def switch(help: str) -> Any:
    return flag(False, help, action="store_true")


def argument(help: str, metavar: str | None = None, **more: Any) -> Any:
    """It is typed without a flag."""
    return flag(None, help, metavar, is_positional=True, **more)


@dataclass(frozen=True, kw_only=True)
class Command(Flags):
    """output"""

    quiet: bool = switch("show no progress; warnings still show")

    function = ""  # what runs it
    common = ""  # the flags that --help shows. The others are under --help-all
    prints_json = True


@dataclass(frozen=True, kw_only=True)
class Predicting(Command, Compute):
    """how texts are read"""

    chunk: bool | None = flag(None, "read long texts in chunks, or cut them (default: as in training; label chunks)")
    splitter: Literal["auto", "stanza", "rules"] | None = flag(None, "what finds sentences (default: training's)")
    pool: Literal["mean", "vote"] = flag("mean", "how chunks decide the label")
    precision: Precision = flag("auto", PRECISION)  # type: ignore[assignment]


@dataclass(frozen=True)
class Train(Command, Settings):
    """Fine-tune an encoder on annotators' votes. The same command again resumes."""

    data: Data = flag(None, "a file, a folder of split files, or a named set such as gwsd (default: a sample)")
    out: AnyPath = flag("ckpt", "the checkpoint folder")
    _: KW_ONLY
    overwrite: bool = switch("replace a different run in --out")

    function = "stance.commands.training:train"
    common = "data out overwrite recipe approach chunk model epochs lr language query text_column vote_columns"
    prints_json = False


@dataclass(frozen=True)
class Evaluate(Predicting, Reading):
    """Score a checkpoint, or label new documents with it."""

    checkpoint: Checkpoint = argument(CHECKPOINT)
    data: Data = flag(None, "take every document of this file; with --split, it is a moved copy of the run's data")
    split: Literal["train", "val", "test"] | None = flag(None, "the run's split to score (default: test)")
    _: KW_ONLY
    predictions: AnyPath | None = flag(None, "write each prediction: .jsonl or .csv", "FILE")
    report: AnyPath | None = flag(None, REPORT, "FILE.html")

    function = "stance.commands.predicting:evaluate"
    common = "data split predictions report chunk pool device query text_column vote_columns"


@dataclass(frozen=True, kw_only=True)
class Chunk(Command, Layout):
    """Show how a text is cut into overlapping chunks."""

    file: str = argument("plain text, - for standard input, or a data file (.csv, .jsonl, ...)")
    size: int = flag(500, "the most in one chunk", least=1)
    unit: Literal["tokens", "words", "chars"] = flag("tokens", "what --size counts")
    overlap: float = flag(0.1, "share of a chunk that the next may repeat: at least 0, under 1")
    model: str = flag("bert", "whose tokens are counted")
    splitter: Literal["auto", "stanza", "rules"] = flag("auto", "what finds sentences")
    language: str = flag("en", "the texts' language, as stanza's code")
    id_column: str | None = flag(None, "the column that holds the document's id", "NAME")
    query: str | None = flag(None, "one query for every document", "TEXT")
    join: AnyPath | None = flag(None, JOIN, "FILE")

    function = "stance.commands.inspecting:chunk"
    common = "size unit overlap model splitter language text_column encoding"


@dataclass(frozen=True)
class Audit(Command, Dataset):
    """Show what training would see in a data set, without training."""

    data: Data = argument("as train's --data (default: the synthetic sample)", nargs="?")
    _: KW_ONLY
    documents: AnyPath | None = flag(None, "write them, least certain first: .csv or .jsonl", "FILE")
    report: AnyPath | None = flag(None, REPORT, "FILE.html")
    annotators: AnyPath | None = flag(None, "a table with a row for each annotator", "FILE")
    group_by: str | None = flag(None, "the column of that table whose groups to compare", "COLUMN")
    epsilon: float = flag(0.1, "how far a machine may trail a person, and still pass", "E")
    max_length: int = flag(512, "tokens in one input, the query included", least=16)

    function = "stance.commands.inspecting:audit"
    common = "documents report annotators group_by query text_column vote_columns annotator_column machines map_labels"


@dataclass(frozen=True)
class Study(Command, Compute, Recipe, Dataset):
    """Train a grid of runs, compare them fairly and write a report. The same command again resumes."""

    data: Data = flag(None, "a file, a folder of split files, or a named set such as gwsd (default: a sample)")
    out: AnyPath = flag("study", "the study's folder")
    _: KW_ONLY
    overwrite: bool = switch("replace a different study in --out")
    folds: int | None = flag(None, "test every document once, in K folds for each seed", "K")
    models: Names = flag(None, "several of --model (default: bert roberta)", "MODEL")
    approaches: Sequence[Literal[Approach, "baseline-matched"]] | None = flag(
        None, "several of --approach, or baseline-matched (default: baseline baseline-matched multi)", "APPROACH"
    )
    chunking: Sequence[Literal["no", "yes"] | bool] | None = flag(None, "without and with --chunk (default: both)")
    seeds: Sequence[int] | None = flag(None, "several of --seed (default: 42 43 44; with --folds, 42)")
    lrs: Sequence[float] | None = flag(None, "rates to choose from, on validation alone", "LR")

    function = "stance.commands.studying:study"
    common = "data out overwrite folds models approaches chunking seeds lrs recipe query text_column vote_columns"


@dataclass(frozen=True)
class Label(Predicting, Layout):
    """Label every row of a corpus of any size. The same command again resumes."""

    checkpoint: Checkpoint = argument(CHECKPOINT)
    data: Data = argument("a table, which may be gzipped, or a folder of .txt articles", "FILE")
    _: KW_ONLY
    out: AnyPath | None = flag(None, "the labelled rows: .csv or .jsonl", "FILE", required=True)
    overwrite: bool = switch("replace a different --out")
    query: Names = flag(None, "label each row against this; may be repeated", "TEXT", action="append", nargs=None)
    join: AnyPath | None = flag(None, JOIN, "FILE")

    function = "stance.commands.predicting:label"
    common = "out overwrite query query_column text_column skip encoding chunk device precision"
    prints_json = False


@dataclass(frozen=True, kw_only=True)
class Checking(Command, Voting):
    """the checked sample"""

    checked: Data = flag(None, "drawn sheets with their votes, or a folder of them", "SHEET", nargs="+")
    date_format: str | None = flag(None, "as strptime has it, or stata or spreadsheet", "FORMAT")

    @property
    def sheets(self) -> list[Any]:
        """`checked` is one sheet or several, of which each is a file, a DataFrame or a list of dicts."""
        if not isinstance(self.checked, list | tuple):
            return [] if self.checked is None else [self.checked]
        return [self.checked] if self.checked and isinstance(self.checked[0], Mapping) else list(self.checked)


@dataclass(frozen=True)
class Draw(Checking):
    """Draw random rows of a corpus into a sheet, for people to vote on."""

    data: Data = argument("whatever label reads, or wrote", "CORPUS")
    size: int = flag(None, "rows in all, for each query and group", least=1, required=True)
    _: KW_ONLY
    out: AnyPath | None = flag(None, "a new file", "SHEET.csv", required=True)
    page: AnyPath | None = flag(None, "also write the sheet as a page, for each coder to vote on", "FILE.html")
    codebook: AnyPath | None = flag(None, "plain text that the page keeps within reach", "FILE")
    query: Names = flag(None, "what each row is judged on", "TEXT", action="extend")
    labels: Sequence[str | int] | None = flag(None, "what the sheet offers to choose from", "LABEL")
    by: Names = flag(None, GROUPS, "COLUMN")
    seed: int | None = flag(None, "seeds the draw (default: that of --checked, or 0)")
    join: AnyPath | None = flag(None, JOIN, "FILE")

    function = "stance.commands.finding:draw"
    common = "size out page codebook query labels by seed checked text_column skip encoding"


@dataclass(frozen=True)
class Estimating(Checking):
    """predictions, and files to write"""

    data: Data = argument("the corpus, or what label wrote", "CORPUS")
    _: KW_ONLY
    predicted: Names = flag(None, "labels or numbers from any source, such as an LLM", "COLUMN", action="extend")
    weights: str | None = flag(None, "each row counts that many times, as for an audience", "COLUMN")
    decimal: Literal[".", ","] | None = flag(None, ". or , where 1,234 could be read two ways", "MARK")
    random_sample: bool = switch("the file's own rows with votes were chosen at random")
    report: AnyPath | None = flag(None, REPORT, "FILE.html")
    figure: AnyPath | None = flag(None, "write the chart alone", "FILE.svg")


@dataclass(frozen=True)
class Shares(Estimating):
    """Estimate each label's share of a corpus, from votes on a random sample."""

    by: Names = flag(None, GROUPS, "COLUMN")
    _: KW_ONLY
    against: Sequence[str | int] | None = flag(None, "compare each group with this one", "VALUE")

    function = "stance.commands.finding:shares"
    common = "by against checked predicted weights report figure vote_columns skip encoding"


@dataclass(frozen=True)
class Regress(Estimating):
    """Estimate how a label goes with a corpus's columns, from votes on a random sample."""

    label: str | int = flag(None, "whose share of a row's votes is explained", required=True)
    on: Names = flag(None, "COLUMN, COLUMN=REFERENCE, 'A*B', or dates with :year, :quarter, :month or :trend", "TERM")
    _: KW_ONLY
    controls: Names = flag(None, "terms that are held fixed and not reported", "TERM")
    outcome: str | None = flag(None, "explain this column of numbers, with the label as a term", "COLUMN")
    cluster: str | None = flag(None, "rows that share its value are not independent", "COLUMN")
    logistic: bool = switch("fit log-odds instead of shares")
    table: AnyPath | None = flag(None, "write the table for a paper", "FILE.tex")

    function = "stance.commands.finding:regress"
    common = "label on controls outcome cluster logistic checked predicted weights report figure table skip"


@dataclass(frozen=True)
class Load(Predicting):
    """the model"""

    path: AnyPath = argument(CHECKPOINT, "checkpoint")
    _: KW_ONLY
    precision: Precision = flag("fp32", PRECISION)


@dataclass(frozen=True, kw_only=True)
class Explain(Load):
    """Show which sentences of a text moved its label."""

    file: AnyPath = argument("plain text, or - for standard input")
    query: str | None = flag(None, "what the text is judged on", "TEXT")
    encoding: str = flag("utf-8-sig", "the file's text encoding", "NAME")
    report: AnyPath | None = flag(None, REPORT, "FILE.html")

    function = "stance.commands.predicting:explain"
    common = "query report encoding chunk pool device"


COMMANDS: dict[str, type[Command]] = {
    "train": Train,
    "eval": Evaluate,
    "chunk": Chunk,
    "audit": Audit,
    "study": Study,
    "draw": Draw,
    "label": Label,
    "shares": Shares,
    "regress": Regress,
    "explain": Explain,
}
