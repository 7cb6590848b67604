"""One run, from documents to a checkpoint: the paper's section 3."""

import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch

from stance.config import MODELS, Settings
from stance.console import duration, note, progress_bar
from stance.data.cleaning import Corpus
from stance.data.splits import Splits
from stance.errors import Diverged, InputError
from stance.model.hardware import Hardware
from stance.model.hub import commit_of, model_folder
from stance.model.pretrained import load_encoder, read_config
from stance.runs.base_model import describe_base
from stance.runs.checkpoint import STATE, claimed
from stance.runs.finishing import Finishing
from stance.runs.record import BaseModelRecord, HardwareRecord, RunRecord, run_record, work_record
from stance.runs.resume import begin, finish, keep_saving, publish, read_state, restore, save_state
from stance.text.passages import Passage, encode_documents
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer
from stance.training.distributed import ONE_PROCESS, Ranks
from stance.training.head import FittedHead, fit_head, soften_head
from stance.training.log import EpochLog, best_epoch
from stance.training.loop import State, fine_tune
from stance.training.recipe import Plan, make_plan, starting_state

TIMED_STEPS = 8
EPOCH_LINE = "epoch {epoch}  step {step}  train loss {train_loss:.4f}  val loss {val_loss:.4f}"


@dataclass(frozen=True)
class Encoded:
    """The documents as one model reads them. The runs of a study share it."""

    passages: dict[str, list[list[Passage]]]  # split -> document -> chunks
    splitter: str  # still 'auto' if no document needed one
    base_model: BaseModelRecord
    format: int


class Precedent(TypedDict):
    """What more work on a run, or on a study's model, must have in common with the work before it."""

    base_model: BaseModelRecord
    format: int


def check_model(settings: Settings, precedent: Precedent | None = None) -> Path:
    """The base model's folder, once it is known to suit the settings."""
    base = model_folder(settings.model, commit=precedent["base_model"]["commit"] if precedent else None)
    if precedent and precedent["base_model"]["commit"] != commit_of(base):
        raise InputError(f"--model {settings.model} is not the model that this work began from. Give another --out")
    most = read_config(base).max_length
    if settings.max_length > most:
        raise InputError(f"--max-length {settings.max_length} is over the {most} tokens that {settings.model} reads")
    return base


def encode_splits(
    splits: Splits, settings: Settings, splitter: Splitter, precedent: Precedent | None = None
) -> Encoded:
    base = check_model(settings, precedent)
    tokenizer = Tokenizer(base / "tokenizer.json", as_bert_segments=precedent is not None and precedent["format"] == 1)
    passages = {split: encode_documents(members, tokenizer, splitter, settings) for split, members in splits.items()}
    format = 1 if tokenizer.has_bert_segments or read_config(base).segments < 2 else 2
    return Encoded(passages, splitter.name, describe_base(settings.model, base), format)


def run_experiment(
    settings: Settings,
    corpus: Corpus,
    splits: Splits,
    out: Path,
    hardware: Hardware,
    *,
    overwrite: bool = False,
    ranks: Ranks = ONE_PROCESS,
    encoded: Encoded | None = None,
    study_size: float | None = None,
) -> RunRecord:
    """Train into `out`, or take up the same run there. Nothing is written until every check has passed.

    A study gives `encoded`, and to its first run `study_size`: all its work, as a multiple of that run's training.
    """
    if Path(settings.model).resolve() == out.resolve() and settings.model not in MODELS:
        raise InputError(f"--out {out} is the --model that training starts from. Give another folder")
    with ExitStack() as held:
        earlier = ranks.on_rank_zero(lambda: held.enter_context(claimed(out, settings, corpus, overwrite)))
        if earlier and earlier["finished"]:
            note(f"the run in {out} is finished already")
            return earlier

        # Documents -> examples, and the model that will learn from them.
        splitter = Splitter(earlier["splitter"] if earlier else settings.splitter, settings.language)
        encoded = encoded or ranks.on_rank_zero(lambda: encode_splits(splits, settings, splitter, earlier))
        plan = make_plan(splits, encoded.passages, corpus.labels, settings)
        base = model_folder(settings.model, commit=encoded.base_model["commit"])
        state = starting_state(load_encoder(base, len(corpus.labels), settings.seed), plan, settings, hardware)

        # Take up what was saved, and write down what this run is.
        if earlier:
            restore(state, ranks.on_rank_zero(lambda: read_state(out)))
        machine = HardwareRecord(device=hardware.device.type, precision=hardware.precision, processes=ranks.world_size)
        work = work_record(settings, corpus, splits, encoded.splitter, encoded.format)
        describe = partial(run_record, work, encoded.base_model, plan.steps, machine)
        ranks.on_rank_zero(lambda: begin(state, describe(), base, out))
        resuming = f"; resuming after step {state.step}" if state.step or state.log else ""
        note(
            f"{settings.approach} on {settings.model}: {len(plan.examples):,} examples, {plan.steps:,} steps, "
            f"{hardware.device.type} in {hardware.precision}{resuming}"
        )

        try:
            with own_random_state(hardware.device), torch.enable_grad():
                head = train_and_save(state, plan, settings, hardware, ranks, out, study_size)
        except Diverged as error:
            kept = "the last good state is kept" if (out / STATE).exists() else "nothing had been saved yet"
            ways = [] if hardware.precision == "fp32" else ["--precision fp32"]
            is_fitting_head = settings.fit_head and not state.log
            ways.append("another --model, in another --out" if is_fitting_head else "a lower --lr, in another --out")
            raise InputError(f"{error}; {kept}. Try {'; or '.join(ways)}") from None

        best = best_epoch(state.log)
        state.optimizer.state.clear()  # what follows may open the best epoch's weights, which can have this memory
        at_hand = None if plan.steps else head  # after any step, a resumed run must come to the same digits
        finishing = Finishing(out, splits, encoded.passages, corpus.labels, plan, hardware, at_hand)
        record = describe(best, ranks.on_rank_zero(partial(finishing.fit, settings)))
        ranks.on_rank_zero(lambda: finish(record, out))
        return record


def train_and_save(
    state: State, plan: Plan, settings: Settings, hardware: Hardware, ranks: Ranks, out: Path, study_size: float | None
) -> FittedHead | None:
    """A fitted last layer is epoch 0, so fine-tuning never keeps a model that is worse on validation than its start."""
    head = None
    if settings.fit_head and not state.log:
        head = fit_head(state.model, plan.examples, plan.validation, plan.pool, hardware, ranks)
        state.log.append(EpochLog(epoch=0, step=0, train_loss=head.train_loss, val_loss=head.val_loss))
        note(EPOCH_LINE.format(**state.log[0]))
        ranks.on_rank_zero(lambda: save_state(state, out, with_optimizer=False) if plan.steps else publish(state, out))
    if plan.steps:
        if settings.soften_head and state.step == 0:
            soften_head(state.model)
        examples: list[Any] = plan.examples
        steps = fine_tune(state, examples, plan.validation, settings, hardware, ranks, plan.gradient, plan.pool)
        with closing(with_progress(steps, state.step, plan.steps, study_size)) as shown:
            keep_saving(shown, plan.steps, out, ranks)
    return head


def own_random_state(device: torch.device) -> AbstractContextManager[None]:
    """Dropout seeds torch's generator. The caller gets it back as it was."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


def with_progress(
    steps: Iterator[State], done: int, total: int, study_size: float | None
) -> Generator[State, None, None]:
    """A bar with the loss and the time left, and a line for each epoch."""
    began, timed = time.monotonic(), min(TIMED_STEPS, total - done)
    with progress_bar("training", total, "step", done) as bar:
        for state in steps:
            if study_size and state.step == done + timed:
                seconds = (time.monotonic() - began) / timed * (study_size * total - state.step)
                bar.clear()
                note(f"at the rate of these {timed} steps, expect the study to take {duration(seconds)}")
            if state.just_validated:
                bar.clear()
                note(EPOCH_LINE.format(**state.log[-1]))
            else:
                bar.set_postfix_str(f"loss {np.mean(state.losses[-20:]):.3f}", refresh=False)
            bar.update()
            yield state
