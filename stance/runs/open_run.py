"""A run in progress, and its folder: beginning or resuming, and saving as it goes."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import torch

from stance.console import Diverged, InputError, Stopped, note
from stance.files import read_json, write_json
from stance.model.encoder import Encoder
from stance.model.hardware import Hardware
from stance.model.hub import model_folder
from stance.model.prepared import prepared
from stance.model.pretrained import load_encoder, save_description
from stance.runs.checkpoint import RUN, RUN_FILES, STATE
from stance.runs.editions import began_by_sequence
from stance.runs.encoding import Encoded
from stance.runs.record import HardwareRecord, RunRecord, recorded_settings, run_record, texts_learnt, work_record
from stance.runs.resume import publish, read_state, restore, save_state
from stance.runs.signals import deferred_signals
from stance.tables import exact_mark, is_intact, text_mark
from stance.tables.corpus import Corpus
from stance.text.tokenizer import Tokenizer
from stance.training.distributed import Ranks
from stance.training.features import Features, read_features
from stance.training.head import FittedHead
from stance.training.loop import State
from stance.training.plan import Passages, Plan, starting_state

SAVE_EVERY_SECONDS = 300


@dataclass
class OpenRun:
    state: State
    record: RunRecord
    out: Path
    hardware: Hardware
    ranks: Ranks
    base: Path
    saved_at: float = field(default_factory=time.monotonic)

    def features(self, passages: Passages) -> Features:
        with self.explaining_divergence("another --model"):
            return read_features(self.state.model, passages, self.hardware, self.ranks)

    def keep_head(self, head: FittedHead | None) -> None:
        """It is epoch 0, so fine-tuning never keeps a model that is worse on validation than its start."""
        if head is None:
            return
        self.state.model.classifier.load_state_dict({"weight": head.weight, "bias": head.bias})
        self.state.log.append(head.losses)
        if self.record["steps"]:
            self.save(with_optimizer=False)
        else:
            self.ranks.on_rank_zero(partial(publish, self.state, self.out))

    def start_again(self, plan: Plan, machine_weight: float) -> None:
        """From the base model. The best weights so far stay on disk until better ones come."""
        earlier, model = (
            self.state.earlier + self.state.log,
            load_encoder(self.base, len(plan.labels), plan.settings.seed),
        )
        self.state = replace(starting_state(model, plan, self.hardware), earlier=earlier, machine_weight=machine_weight)

    def save(self, with_optimizer: bool) -> None:
        self.ranks.on_rank_zero(partial(save_state, self.state, self.out, with_optimizer))
        self.saved_at = time.monotonic()

    def save_if_due(self, signals: list[int], steps: int) -> None:
        """After each epoch, every few minutes, and before a signal stops the run."""
        state, ranks = self.state, self.ranks
        stopping = ranks.any(bool(signals))
        if stopping or state.just_validated or ranks.any(time.monotonic() - self.saved_at > SAVE_EVERY_SECONDS):
            self.save(with_optimizer=state.step < steps)
        if stopping:
            note(f"\nsaved after step {state.step}; the same command resumes")
            ranks.sum(0)  # torchrun ends every process once one exits, so wait until that is said
            raise Stopped(max(signals, default=signal.SIGTERM))

    @contextmanager
    def stepping(self) -> Iterator[list[int]]:
        """Yields the signals that wait for a step to end. Dropout seeds torch's generator, which is then put back."""
        device = self.hardware.device
        with (
            self.explaining_divergence("a lower --lr"),
            torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
            torch.enable_grad(),
            deferred_signals() as signals,
        ):
            yield signals
        self.state.optimizer.state.clear()  # the best epoch's weights may be opened next, and can have this memory

    @contextmanager
    def explaining_divergence(self, way_out: str) -> Iterator[None]:
        try:
            yield
        except Diverged as error:
            kept = "the last good state is kept" if (self.out / STATE).exists() else "nothing had been saved yet"
            in_fp32 = "" if self.hardware.precision == "fp32" else "--precision fp32; or "
            raise InputError(f"{error}; {kept}. Try {in_fp32}{way_out}, in another --out") from None

    @cached_property
    def best_model(self) -> Encoder:
        return prepared(load_encoder(self.out, len(self.record["labels"])).to(self.hardware.device), self.hardware)


def open_run(
    plan: Plan, corpus: Corpus, encoded: Encoded, earlier: RunRecord | None, out: Path, hardware: Hardware, ranks: Ranks
) -> OpenRun:
    """Take up what was saved, and write down what this run is. `earlier` is its record, if it has begun."""
    settings = plan.settings
    if began_by_sequence(earlier):
        hardware = replace(hardware, by_sequence=True)
    base = model_folder(settings.model, commit=encoded.base_model["commit"])
    state = starting_state(load_encoder(base, len(plan.labels), settings.seed), plan, hardware)
    if earlier and earlier["finished"]:  # in a study that was killed before it took the run's predictions
        state.step, state.log = plan.steps, [earlier["best"]]
        return OpenRun(state, earlier, out, hardware, ranks, base)
    if earlier:
        restore(state, ranks.on_rank_zero(lambda: read_state(out)))

    work = work_record(settings, corpus, plan.splits, encoded.splitter, encoded.format)
    record = run_record(work, encoded.base_model, plan.steps, hardware_record(hardware, ranks))
    record["seen"], record["seen_exactly"] = seen_texts(plan, base, corpus)
    if settings.cross_fit:
        record["learnt"] = sorted({text_mark(document.text) for document in corpus.documents})
    ranks.on_rank_zero(lambda: begin(state, record, base, out))
    resuming = f"; resuming after step {state.step}" if state.step or state.log else ""
    note(
        f"{settings.approach} on {settings.model}: {len(plan.examples):,} examples, {plan.steps:,} steps, "
        f"{hardware.device.type} in {hardware.precision}{resuming}"
    )
    return OpenRun(state, record, out, hardware, ranks, base)


def seen_texts(plan: Plan, base: Path, corpus: Corpus) -> tuple[list[str], dict[str, list[str]]]:
    """The marks of the texts whose votes its predictions may echo, with those of its base model and teacher.

    A text that may have lost characters stands for all that have its mark. The others get exact marks too.
    """
    learnt = [] if plan.settings.cross_fit else plan.splits["train"] + plan.splits["val"]
    rough = {*(texts_learnt(read_json(base / RUN)) if (base / RUN).is_file() else []), *corpus.seen_by_teacher}
    rough.update(text_mark(document.text) for document in learnt if not is_intact(document.text))
    exact: dict[str, set[str]] = {}
    for document in learnt:
        exact.setdefault(text_mark(document.text), set()).add(exact_mark(document.text))
    return sorted({*rough, *exact}), {mark: sorted(exact[mark]) for mark in sorted(exact.keys() - rough)}


def hardware_record(hardware: Hardware, ranks: Ranks) -> HardwareRecord:
    record = HardwareRecord(device=hardware.device.type, precision=hardware.precision, processes=ranks.world_size)
    if hardware.by_sequence:
        record["by_sequence"] = True
    return record


def begin(state: State, record: RunRecord, base: Path, out: Path) -> None:
    """In this order, a kill at any point leaves a folder that says truly what it holds."""
    from_the_start = state.step == 0 and not state.log and not state.earlier
    if from_the_start:
        (out / STATE).unlink(missing_ok=True)
    write_json(out / RUN, record)
    if from_the_start:
        for name in RUN_FILES:
            (out / name).unlink(missing_ok=True)
    max_length = recorded_settings(record).max_length
    save_description(base, Tokenizer(base / "tokenizer.json"), record["labels"], max_length, out)
    publish(state, out)
