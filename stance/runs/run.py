"""Training into a folder: the calls of paper/experiment.py, with a record, saving as it goes, and resuming."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from stance.console import Diverged, InputError, Stopped, note, progress_bar, shows_progress
from stance.encoders.kinds import KINDS
from stance.encoders.shortcuts import state_with_used_words
from stance.files import read_json, replacing, sha256_of, write_text
from stance.jobs import Job
from stance.paper.bert import Encoder
from stance.paper.documents import Document, Splits
from stance.paper.hardware import Hardware
from stance.paper.loop import Pool, State, fine_tune, initial_state, validation_steps
from stance.paper.passages import Passages, Tokenizer, encode_documents, weighted_mean
from stance.paper.perspectives import Plan, make_plan
from stance.paper.pretrained import build_encoder, is_local, load_encoder, model_folder, save_description, save_weights
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from stance.runs.record import (
    ANNOTATORS,
    HEAD,
    LOG,
    MODEL_FILES,
    RUN,
    STATE,
    BaseModel,
    RunRecord,
    texts_learnt,
    work_record,
)
from stance.runs.resuming import damage, differences
from stance.settings import MODELS, Options
from stance.tables import exact_mark, is_intact, text_mark
from stance.tables.corpus import Corpus
from stance.upgrade import EARLIER_HEAD_FILES, upgrade

RUN_FILES = [STATE, LOG, HEAD, ANNOTATORS, *MODEL_FILES, "tokenizer_config.json", *EARLIER_HEAD_FILES.values()]
SAVE_EVERY_SECONDS = 300
TRAINING = threading.RLock()  # dropout draws from the process's one generator, so threads train in turn


def fit_as_the_paper(run: "Run") -> None:
    plan = make_plan(run.splits, run.passages, run.corpus.labels, run.settings)
    model = run.load_base(run.settings.seed)
    run.begin(model, plan)
    state, _ = run.restored(run.initial_state(model))
    run.fine_tune(state, plan)
    run.finish(state.best)

    # The simplest rival gives every document the training votes' shares.
    shares = np.sum([example.target for example in plan.examples], axis=0) + 1e-9
    votes = np.sum([target for _, target in plan.validation], axis=0)
    guess = -votes @ np.log(shares / shares.sum()) / votes.sum()
    if state.best["val_loss"] > 0.97 * guess:
        note(f"on validation, this model is hardly or no better than guessing the vote shares, at {guess:.4f}")


@dataclass(frozen=True)
class Encoded:
    """The documents as one model reads them. The runs of a study share it."""

    passages: Passages
    splitter: str  # still 'auto' if no document needed one
    base_model: BaseModel
    inherited: set[str]  # marks of the texts that the base model or the teacher learnt from


def encode_corpus(corpus: Corpus, settings: Settings, splitter: Splitter, earlier: Any = None) -> Encoded:
    """`earlier` is the record of work that this adds to. A model from the hub is taken at the commit that it has."""
    base = model_folder(settings.model, earlier and earlier["base_model"]["commit"])
    if settings.max_length > (most := build_encoder(base, labels=2, kinds=KINDS).max_length):
        raise InputError(f"--max-length {settings.max_length} is over the {most} tokens that {settings.model} reads")
    documents = list({document.id: document for document in corpus.documents + corpus.taught}.values())
    passages = encode_documents(
        documents, tokenizer_of(base, settings, earlier), splitter, settings, settings.chunk_size
    )
    inherited = texts_learnt(read_json(base / RUN)) if (base / RUN).is_file() else set()
    return Encoded(passages, splitter.name, describe_base(settings.model, base), inherited | corpus.seen_by_teacher)


def tokenizer_of(folder: Path, settings: Settings, record: Any) -> Tokenizer:
    tokenizer = Tokenizer(folder, settings.text_first)
    if record and record.get("always_two_segments"):
        tokenizer.marks_segments, tokenizer.marks_with_second = True, 0
    return tokenizer


def describe_base(model: str, folder: Path) -> BaseModel:
    """The hub's commit says which weights they are. A folder has only its files to say so."""
    record = BaseModel(name=MODELS.get(model, model), commit=folder.name if folder.parent.name == "snapshots" else None)
    if is_local(model):
        paths = (folder / name for name in (*MODEL_FILES, "pytorch_model.bin"))
        record["files"] = {path.name: sha256_of(path) for path in paths if path.is_file()}
    return record


def base_differences(model: str, earlier: BaseModel) -> list[str]:
    now = describe_base(model, Path(model)).get("files", {}) if earlier["name"] == model else None
    changed = [name for name, checksum in earlier.get("files", {}).items() if now and now.get(name) != checksum]
    return [f"--model {model} has changed since, in {' and '.join(changed)}"] if changed else []


def holds_this_run(job: Job, settings: Settings, corpus: Corpus) -> bool:
    """Whether the folder holds this very run, whole. Any other run there is refused, unless it may be overwritten."""
    if is_local(settings.model) and job.folder.samefile(settings.model):
        raise InputError(f"--out {job.folder} is the --model that training starts from. Give another folder")
    return bool(job.earlier) and job.goes_on(
        differences(job.earlier, settings, corpus) + base_differences(settings.model, job.earlier["base_model"])
        or damage(job.folder, job.earlier)
    )


@dataclass
class Run:
    """Nothing is written before `begin`, so that a run which is refused leaves the folder as it was."""

    job: Job
    settings: Settings
    preset: Options
    corpus: Corpus
    splits: Splits
    encoded: Encoded
    hardware: Hardware
    record: RunRecord = field(init=False)

    @property
    def passages(self) -> Passages:
        return self.encoded.passages

    @property
    def learnt(self) -> list[Document]:
        """Those whose votes shape the model. Where every document is learnt from, all are under 'test'."""
        return self.splits["train"] + self.splits["val"] or self.splits["test"]

    @property
    def base(self) -> Path:
        return model_folder(self.settings.model, self.encoded.base_model["commit"])

    def load_base(self, seed: int) -> Encoder:
        return load_encoder(self.base, len(self.corpus.labels), seed, KINDS).to(self.hardware.device)

    def initial_state(self, model: Encoder) -> State:
        if not is_mostly_words(model):
            return initial_state(model, self.hardware)
        return state_with_used_words(model, (own for chunks in self.passages.values() for own in chunks), self.hardware)

    def begin(self, model: Encoder, plan: Plan | None) -> None:
        settings, hardware, job = self.settings, self.hardware, self.job
        seen, seen_exactly = marks_of(self.learnt, self.encoded.inherited)
        self.record = RunRecord(
            **work_record(settings, self.preset, self.corpus, self.splits, self.encoded.splitter),
            finished=False,
            base_model=self.encoded.base_model,
            steps=validation_steps(plan)[-1] if plan else 0,
            hardware={
                "device": hardware.device.type,
                "precision": hardware.precision,
                "processes": hardware.ranks.size,
            },
            text_first=settings.text_first,
            temperature=1.0,
            head_files=[],
            seen=seen,
            seen_exactly=seen_exactly,
        )
        if self.corpus.is_sheet:
            self.record["sheet_queries"] = sorted({document.query for document in self.corpus.documents})
        if job.earlier and job.earlier.get("always_two_segments"):
            self.record["always_two_segments"] = True

        def write() -> None:
            """In this order, a kill at any point leaves a folder that says truly what it holds."""
            if not job.earlier:
                (job.folder / STATE).unlink(missing_ok=True)
            job.write(self.record)
            for name in RUN_FILES if not (job.folder / STATE).exists() else []:
                (job.folder / name).unlink(missing_ok=True)
            save_description(model, self.base, self.corpus.labels, settings.max_length, job.folder)

        hardware.ranks.on_first(write)
        work = f"{len(plan.examples):,} examples, {self.record['steps']:,} steps" if plan else "no steps"
        note(f"{settings.approach} on {settings.model}: {work}, {hardware.device.type} in {hardware.precision}")

    def restored(self, state: State) -> tuple[State, dict[str, float]]:
        """As it was last saved, and the tags that it was saved with."""
        tensors, progress = self.hardware.ranks.on_first(partial(read_state, self.job.folder))
        if not tensors:
            return state, {}
        weights, moments = {}, dict[int, dict[str, torch.Tensor]]()
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["model", name]:
                    weights[name] = tensor
                case ["optimizer", number, name]:
                    moments.setdefault(int(number), {})[name] = tensor
        state.model.load_state_dict(weights)
        state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
        if progress["scaler"]:  # empty where the run so far had no loss scaling
            state.scaler.load_state_dict(progress["scaler"])
        state.step, state.losses, state.log = progress["step"], progress["losses"], progress["log"]
        self.hardware.ranks.on_first(partial(save_best_and_log, state, self.job.folder))
        note(f"resuming after step {state.step}")
        return state, progress["tags"]

    def fine_tune(self, state: State, plan: Plan, pool: Pool = weighted_mean, **tags: float) -> None:
        """It saves after each epoch, every few minutes, and before a signal stops it. `tags` go into the log."""
        ranks, device, steps, saved_at = (
            self.hardware.ranks,
            self.hardware.device,
            validation_steps(plan)[-1],
            time.time(),
        )
        with (
            TRAINING,
            self.explaining_divergence("a lower --lr"),
            torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
            torch.enable_grad(),
            deferred_signals() as signals,
            progress_bar("training", steps, "step", state.step) as bar,
        ):
            ranks.gather(None)  # no step begins until every process defers signals: one that died would lose it for all
            for _ in fine_tune(state, plan, self.hardware, pool):
                if state.just_validated:
                    state.log[-1] |= tags
                    bar.clear()
                    note(show_epoch(state.log[-1]))
                else:
                    bar.set_postfix_str(f"loss {np.mean(state.losses[-20:]):.3f}", refresh=False)
                bar.update()

                wishes = ranks.gather((bool(signals), time.time() - saved_at > SAVE_EVERY_SECONDS))
                is_stopping, is_due = map(any, zip(*wishes, strict=True))
                if is_stopping or is_due or state.just_validated:
                    ranks.on_first(partial(save_state, state, tags, self.job.folder, with_optimizer=state.step < steps))
                    saved_at = time.time()
                if is_stopping:
                    ranks.on_first(partial(note, f"\nsaved after step {state.step}; the same command resumes"))
                    raise Stopped(max(signals, default=signal.SIGTERM))
        state.optimizer.state.clear()  # the best epoch's weights may be opened next, and can have this memory

    @contextmanager
    def explaining_divergence(self, way_out: str) -> Iterator[None]:
        try:
            yield
        except Diverged as error:
            kept = "the last good state is kept" if (self.job.folder / STATE).exists() else "nothing had been saved yet"
            in_fp32 = "" if self.hardware.precision == "fp32" else "--precision fp32; or "
            raise InputError(f"{error}; {kept}. Try {in_fp32}{way_out}, in another --out") from None

    def finish(self, best: dict[str, Any]) -> None:
        self.record["finished"], self.record["best"] = True, best
        if self.hardware.ranks.rank == 0:
            self.job.write(self.record)
            (self.job.folder / STATE).unlink(missing_ok=True)


def is_mostly_words(model: Encoder) -> bool:
    """Where `UsedWords` pays: the table is trained, and outweighs all the layers, as MiniLM's and DeBERTa's do."""
    table = model.word.weight
    return table.requires_grad and table.numel() > sum(weight.numel() for weight in model.layers.parameters())


def marks_of(learnt: list[Document], inherited: set[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Hashes by which `eval` and `label` will know the texts that the model has learnt.

    A rough one outlasts a spreadsheet's damage. Where no text under it shows damage, exact ones tell those apart.
    """
    exact: dict[str, set[str]] = {}
    for document in learnt:
        exact.setdefault(text_mark(document.text), set()).add(exact_mark(document.text))
    rough = inherited | {text_mark(document.text) for document in learnt if not is_intact(document.text)}
    return sorted({*rough, *exact}), {mark: sorted(exact[mark]) for mark in sorted(exact.keys() - rough)}


def show_epoch(line: dict[str, float]) -> str:
    machines = f"  a machine's vote weighs {line['machine_weight']:.2g}" if "machine_weight" in line else ""
    return "epoch {epoch}  step {step}  train loss {train_loss:.4f}  val loss {val_loss:.4f}".format(**line) + machines


def save_state(state: State, tags: dict[str, float], folder: Path, with_optimizer: bool) -> None:
    """The state goes first, in one file. The log and the best weights follow from it, so a kill in between is safe."""
    tensors = {f"model/{name}": tensor for name, tensor in state.model.state_dict().items()}
    for number, moments in state.optimizer.state_dict()["state"].items() if with_optimizer else []:
        tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
    progress = {"step": state.step, "losses": state.losses, "log": state.log, "tags": tags}
    with replacing(folder / STATE) as scratch:
        save_file(tensors, scratch, {"progress": json.dumps(progress | {"scaler": state.scaler.state_dict()})})
    save_best_and_log(state, folder)


def save_best_and_log(state: State, folder: Path) -> None:
    if state.just_validated:
        if state.best is state.log[-1]:
            save_weights(state.model, folder)
        write_log(folder, state.log)


def write_log(folder: Path, log: list[dict[str, float]]) -> None:
    write_text(folder / LOG, "".join(json.dumps(line) + "\n" for line in log))


def read_state(folder: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    if not (folder / STATE).exists():
        return {}, {}
    with safe_open(folder / STATE, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        return tensors, upgrade(json.loads(file.metadata()["progress"]))


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C, SIGTERM and SIGHUP in the list, so that the step can end and be saved. A second Ctrl-C doesn't wait.

    Afterwards the process has its own handlers back, and they hear of the signals that they missed.
    """
    caught: list[int] = []

    def defer(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)
        if shows_progress() and len(caught) == 1:
            with suppress(OSError):  # not print, which a signal may have interrupted
                os.write(2, b"\nstopping when this step ends; Ctrl-C again stops at once\n")

    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    if numbers and sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    # A handler that was not set from Python is None, and could not be put back.
    before = {number: signal.signal(number, defer) for number in numbers if signal.getsignal(number) is not None}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number, handler in before.items():
            if number in caught and callable(handler) and handler is not signal.default_int_handler:
                handler(number, None)
