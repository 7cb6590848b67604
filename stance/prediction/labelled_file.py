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
from typing import NotRequired, TypedDict, cast

from stance import __version__
from stance.console import InputError, listed, note, progress_bar, warn
from stance.files import contents, locked, read_json, sha256_of, write_json
from stance.paper.documents import digest
from stance.prediction.labelling import Block, LabelledRow, Labeller
from stance.runs.checkpoint import FOLDS, WEIGHTS, WORDS_FILE
from stance.runs.record import RunRecord, texts_learnt
from stance.scoring.pooling import Prediction
from stance.settings import Options, mismatch
from stance.tables import plain
from stance.tables.columns import NUMBERED
from stance.tables.formats import table_of
from stance.tables.writing import columns_of, encoded_row, from_cell, is_as_written, opening_of, receipt_of
from stance.training.distributed import Ranks

ROWS, PROGRESS = "rows", "progress.json"
SYNC_EVERY_SECONDS = 2
INPUT_CHANGED = "the input's rows have changed"


class Job(TypedDict):
    """All that decides the output."""

    input: str
    model: str
    options: dict[str, str | bool | list[str] | None]


class Written(TypedDict):
    format: int
    job: Job
    splitter: str  # once 'auto' is settled, it holds for later sittings too
    rows: int
    size: int  # in bytes
    cut: int
    release: NotRequired[str]  # that began it. Those up to 1.2.0 do not say
    sha256: NotRequired[str]  # once it is whole


def job_of(labeller: Labeller, options: Options) -> Job:
    folder, record, settings = labeller.predictor.folder, labeller.predictor.record, labeller.predictor.settings
    [roles] = labeller.pairs.columns.values()
    files = (WEIGHTS, "config.json", "tokenizer.json", FOLDS, WORDS_FILE)
    return Job(
        input=labeller.fingerprint,
        model=digest(record, *(sha256_of(folder / name) for name in files if (folder / name).exists())),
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


def job_differences(earlier: Job, job: Job) -> list[str]:
    found = [INPUT_CHANGED] if earlier["input"] != job["input"] else []
    if earlier["model"] != job["model"]:
        found.append("the model has changed")
    before = earlier["options"]
    return found + [
        f"{flag} was {before.get(flag)}, now {now}" for flag, now in job["options"].items() if before.get(flag) != now
    ]


def read_written(path: Path) -> Written | None:
    """None where it is missing or damaged."""
    with suppress(InputError):
        stored = read_json(path)
        if not mismatch(stored, Written, "") and stored["format"] == 1:
            return cast(Written, stored)
    return None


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

    def begin(self, job: Job, splitter: str, overwrite: bool) -> Written:
        """What this job has written already. Other work is refused, unless it may be overwritten."""
        if self.out.exists():
            made = read_written(self.receipt)
            changes = ["it was edited since it was labelled, or something else wrote it"]
            if made and made.get("sha256") == sha256_of(self.out):
                changes = job_differences(made["job"], job)
            elif added := set(columns_of(self.out)) - set(self.columns):
                raise InputError(
                    f"{self.out} exists, and its {listed(sorted(added))} would be lost. Give another --out"
                )
            if made and not changes:
                if not (self.folder / ROWS).exists():  # a kill came just before the last act
                    (self.folder / PROGRESS).unlink(missing_ok=True)
                return made
            if not overwrite:
                raise InputError(f"{self.out} exists, and {'; '.join(changes)}. Give another --out, or --overwrite")

        if contents(self.folder):
            earlier, rows = read_written(self.folder / PROGRESS), self.folder / ROWS
            changes = job_differences(earlier["job"], job) if earlier else [f"its {PROGRESS} is damaged"]
            if earlier and earlier["size"] > (rows.stat().st_size if rows.exists() else 0):
                changes.append("its rows are cut short")
            if earlier and not changes:
                return earlier
            if earlier and "release" not in earlier and changes == [INPUT_CHANGED] and not overwrite:
                self.set_aside()
            elif not overwrite:
                raise InputError(
                    f"{self.folder} holds unfinished work, but {'; '.join(changes)}. Give another --out, or --overwrite"
                )
        written = Written(format=1, job=job, splitter=splitter, rows=0, size=0, cut=0, release=__version__)
        write_json(self.folder / PROGRESS, written)
        return written

    def set_aside(self) -> None:
        """An earlier release may have misread the very same file, and its work must still come to an end."""
        kept = self.out.with_name(f"{self.out.name}.earlier-rows")
        (self.folder / ROWS).touch()
        os.replace(self.folder / ROWS, kept)
        warn(
            f"the input's rows are not those that an earlier release read: they were edited, or it misread them. "
            f"Labelling starts anew, and the rows that it wrote are kept as {kept}"
        )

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
        learnt = texts_learnt(record) if "seen" in record else None  # for a student that this file teaches
        write_json(self.receipt, {**written, "learnt": learnt, "sha256": sha256_of(self.folder / ROWS)})
        os.replace(self.folder / ROWS, self.out)
        (self.folder / PROGRESS).unlink()

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            with locked(self.folder):
                yield
        finally:
            with suppress(OSError):
                self.folder.rmdir()  # only once it is empty


def write_labelled(labeller: Labeller, out: Path, options: Options, ranks: Ranks) -> None:
    """Each process labels every so-many-th block, and the first one writes them all, in order."""
    file, splitter = LabelledFile(out, labeller.columns), labeller.predictor.splitter
    if len(set(ranks.gather(labeller.fingerprint))) > 1:
        raise InputError("the processes read different rows. Give every machine the same input")
    with ExitStack() as held:
        ranks.on_rank_zero(lambda: held.enter_context(file.held()))
        overwrite = options.get("overwrite", False)
        written = ranks.on_rank_zero(lambda: file.begin(job_of(labeller, options), splitter.name, overwrite))
        if "release" not in written:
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
            while turn := list(islice(blocks, ranks.world_size)):
                labelled = sum(ranks.gather([labeller.label_block(block) for block in ranks.shard(turn)]), [])
                bar.update(sum(len(block.rows) for block in labelled))
                waiting += labelled
                if ranks.any(time.monotonic() - synced >= SYNC_EVERY_SECONDS):
                    written["splitter"] = splitter.name
                    ranks.on_rank_zero(partial(file.append, waiting, written))
                    waiting, synced = [], time.monotonic()
        ranks.on_rank_zero(partial(file.append, waiting, written))
        ranks.on_rank_zero(partial(file.finish, written, labeller.predictor.record))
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
