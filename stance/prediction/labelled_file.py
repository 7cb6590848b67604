"""Writing labelled rows so that a kill loses a few seconds at most.

They gather in the folder NAME.unfinished, beside a count of those that are safely on disk, and take the name NAME only
when all are there. A hidden file then says what made them.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NotRequired, TypedDict

from stance import __version__
from stance.console import InputError, listed, note, progress_bar, warn
from stance.files import read_json, sha256_of, write_json
from stance.jobs import Job, claimed
from stance.paper.documents import digest
from stance.paper.hardware import Ranks
from stance.paper.scoring import Prediction
from stance.prediction.labelling import Block, LabelledRow, Labeller
from stance.runs.record import MODEL_FILES, RUN, RunRecord, texts_learnt
from stance.settings import Options
from stance.tables import plain
from stance.tables.columns import NUMBERED
from stance.tables.formats import table_of
from stance.tables.writing import columns_of, encoded_row, from_cell, is_as_written, opening_of, receipt_of
from stance.upgrade import read_record

ROWS, PROGRESS = "rows", "progress.json"
SYNC_EVERY_SECONDS = 2
INPUT_CHANGED = "the input's rows have changed"


class Task(TypedDict):
    """All that decides the output."""

    input: str
    model: str
    options: dict[str, str | bool | list[str] | None]


class Written(TypedDict):
    format: int
    job: Task
    splitter: str  # once 'auto' is settled, it holds for later sittings too
    rows: int
    size: int  # in bytes
    cut: int
    release: NotRequired[str]  # that began it
    lacks_seen: NotRequired[bool]  # it began without that column
    may_be_misread: NotRequired[bool]
    sha256: NotRequired[str]  # once it is whole


def task_of(labeller: Labeller, options: Options) -> Task:
    folder, record, settings = labeller.predictor.folder, labeller.predictor.record, labeller.predictor.settings
    [roles] = labeller.pairs.columns.values()
    files = MODEL_FILES + record["head_files"]
    return Task(
        input=labeller.fingerprint,
        model=digest(read_json(folder / RUN), *(sha256_of(folder / name) for name in files)),
        options={
            "--query": labeller.queries or labeller.settings.query,
            "--query-column": roles.get("query"),
            "--text-column": roles.get("title", []) + roles["text"],
            "--chunk": settings.chunk,
            "--pool": labeller.predictor.pool,
            "--splitter": options.get("splitter"),
            "--precision": labeller.predictor.hardware.precision,
        },
    )


def task_differences(earlier: Task, job: Task) -> list[str]:
    found = [INPUT_CHANGED] if earlier["input"] != job["input"] else []
    if earlier["model"] != job["model"]:
        found.append("the model has changed")
    before = earlier["options"]
    return found + [
        f"{flag} was {before.get(flag)}, now {now}" for flag, now in job["options"].items() if before.get(flag) != now
    ]


def holds_labels(path: Path) -> bool:
    """If it has been edited, it must still end with our columns, and have none such as vote1, to type in."""
    columns = list(map(plain, columns_of(path)))
    if not (columns and re.fullmatch("(stance)*(reason|seen)", columns[-1])):
        return False
    has_votes = any(map(NUMBERED.fullmatch, columns))
    return any(name.endswith("predicted") for name in columns) and (not has_votes or is_as_written(path))


class LabelledFile:
    def __init__(self, out: Path, columns: list[str]) -> None:
        self.out, self.columns = out, columns
        self.folder, self.receipt = out.with_name(f"{out.name}.unfinished"), receipt_of(out)

    def begin(self, job: Job, task: Task, splitter: str) -> Written:
        """What this task has written already. Other work is refused, unless it may be overwritten."""
        if self.out.exists():
            changes = ["it was edited since it was labelled, or something else wrote it"]
            if is_as_written(self.out):
                made: Written = read_record(self.receipt, Written)
                if not (changes := task_differences(made["job"], task)):
                    if not (self.folder / ROWS).exists():  # a kill came just before the last act
                        job.path.unlink(missing_ok=True)
                    return made
            elif added := set(columns_of(self.out)) - set(self.columns):
                raise InputError(
                    f"{self.out} exists, and its {listed(sorted(added))} would be lost. Give another --out"
                )
            if not job.overwrite:
                raise InputError(f"{self.out} exists, and {'; '.join(changes)}. Give another --out, or --overwrite")

        if job.earlier:
            changes, rows = task_differences(job.earlier["job"], task), self.folder / ROWS
            rows.touch()
            if job.earlier["size"] > rows.stat().st_size:
                changes.append("its rows are cut short")
            if changes == [INPUT_CHANGED] and job.earlier.get("may_be_misread") and not job.overwrite:
                kept = rows.replace(f"{self.out}.earlier-rows")
                warn(
                    "the input's rows are not those that an earlier release read: they were edited, or it misread "
                    f"them. Labelling starts anew, and the rows that it wrote are kept as {kept}"
                )
            elif job.goes_on(changes):
                return job.earlier
        written = Written(format=1, job=task, splitter=splitter, rows=0, size=0, cut=0, release=__version__)
        job.write(written)
        return written

    def append(self, blocks: Iterable[Block], written: Written) -> None:
        """Whatever lies beyond the count was never vouched for, and is written again."""
        try:
            with open(self.folder / ROWS, "ab") as file:
                file.truncate(written["size"])
                if not written["size"]:
                    file.write(opening_of(self.out, self.columns))
                for block in blocks:
                    file.writelines(encoded_row(self.out, self.columns, row) for row in block.rows)
                    written["rows"] += len(block.rows)
                    written["cut"] += block.cut
                file.flush()
                os.fsync(file.fileno())
                written["size"] = os.fstat(file.fileno()).st_size
        except OSError as error:
            raise InputError(
                f"cannot write in {self.folder}: {error.strerror}. Mend that, then run the same command again"
            ) from error
        write_json(self.folder / PROGRESS, written)

    def finish(self, written: Written, record: RunRecord) -> None:
        # A student that this file teaches needs the texts, and a finding's paragraph on its method the name.
        learnt = sorted(texts_learnt(record)) if record.get("knows_seen", True) else None
        more = {"learnt": learnt, "model": Path(record["base_model"]["name"]).name}
        write_json(self.receipt, {**written, **more, "sha256": sha256_of(self.folder / ROWS)})
        os.replace(self.folder / ROWS, self.out)
        (self.folder / PROGRESS).unlink()

    @contextmanager
    def held(self, overwrite: bool) -> Iterator[Job]:
        try:
            with claimed(self.folder / PROGRESS, Written, overwrite) as job:
                yield job
        finally:
            with suppress(OSError):
                self.folder.rmdir()  # only once it is empty


def write_labelled(labeller: Labeller, out: Path, options: Options, ranks: Ranks) -> None:
    """Each process labels every so-many-th block, and the first one writes them all, in order."""
    file, splitter = LabelledFile(out, labeller.columns), labeller.predictor.splitter
    if len(set(ranks.gather(labeller.fingerprint))) > 1:
        raise InputError("the processes read different rows. Give every machine the same input")
    with ExitStack() as held:
        job = ranks.on_first(lambda: held.enter_context(file.held(options.get("overwrite", False))))
        written = ranks.on_first(lambda: file.begin(job, task_of(labeller, options), splitter.name))
        if written.get("lacks_seen"):
            labeller.keep_first_columns()
            file.columns = labeller.columns
        if "sha256" in written:
            note(f"{out} is finished already")
            return
        if written["rows"]:
            note(f"resuming after row {written['rows']:,} of {labeller.total:,}")
        if splitter.name == "auto":
            splitter.name = written["splitter"]

        blocks, waiting, synced = labeller.blocks(written["rows"]), list[Block](), time.monotonic()
        with progress_bar("labelling", labeller.total, "row", written["rows"]) as bar:
            while turn := list(islice(blocks, ranks.size)):
                labelled = sum(ranks.gather([labeller.label_block(block) for block in ranks.shard(turn)]), [])
                bar.update(sum(len(block.rows) for block in labelled))
                waiting += labelled
                if any(ranks.gather(time.monotonic() - synced >= SYNC_EVERY_SECONDS)):
                    written["splitter"] = splitter.name
                    ranks.on_first(partial(file.append, waiting, written))
                    waiting, synced = [], time.monotonic()
        ranks.on_first(partial(file.append, waiting, written))
        ranks.on_first(partial(file.finish, written, labeller.predictor.record))
    labeller.warn_of_cut(written["cut"])


def read_labelled(labeller: Labeller, out: Path) -> Iterator[LabelledRow]:
    """The input's rows, with what `out` holds for each."""
    stream, width = table_of(out, "utf-8-sig", set(map(plain, labeller.columns))), len(labeller.predictor.labels)
    first = labeller.columns.index(f"{labeller.prefix}predicted")
    for pair, line in zip(labeller.each_pair(), stream.rows(), strict=True):
        label, confidence, *probabilities = line.cells[first : first + width + 2]
        prediction = None
        if not pair.reason:
            by_label = dict(zip(labeller.predictor.labels, map(float, probabilities), strict=True))
            prediction = Prediction(from_cell(label), by_label, float(confidence), [])
        yield labeller.row(pair, prediction)
