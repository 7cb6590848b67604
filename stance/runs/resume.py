"""Saving a run as it goes, so that the same command takes it up again after a kill."""

import json
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TypedDict

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from stance.console import note
from stance.errors import InputError, Stopped
from stance.files import replacing, write_json, write_text
from stance.model.pretrained import save_description, save_weights
from stance.runs.checkpoint import LOG, RUN, RUN_FILES, STATE
from stance.runs.record import RunRecord, recorded_settings
from stance.runs.signals import deferred_signals
from stance.text.tokenizer import Tokenizer
from stance.training.distributed import Ranks
from stance.training.log import EpochLog, best_epoch
from stance.training.loop import State
from stance.training.shortcuts import UsedWords
from stance.typecheck import mismatch

SAVE_EVERY_SECONDS = 300


class Progress(TypedDict):
    """What the state file holds beside its tensors."""

    step: int
    losses: list[float]
    log: list[EpochLog]
    scaler: dict[str, float]


Moments = dict[int, dict[str, Tensor]]  # the optimiser's, by a parameter's number
Saved = tuple[dict[str, Tensor], Progress]


def begin(state: State, record: RunRecord, base: Path, out: Path) -> None:
    """In this order, a kill at any point leaves a folder that says truly what it holds."""
    from_the_start = state.step == 0 and not state.log
    if from_the_start:
        (out / STATE).unlink(missing_ok=True)
    write_json(out / RUN, record)
    if from_the_start:
        for name in RUN_FILES:
            (out / name).unlink(missing_ok=True)
    max_length = recorded_settings(record).max_length
    save_description(base, Tokenizer(base / "tokenizer.json"), record["labels"], max_length, out)
    publish(state, out)


def keep_saving(steps: Iterator[State], total: int, out: Path, ranks: Ranks) -> None:
    """Take the steps, saving after each epoch, every few minutes, and before a signal stops the run."""
    with deferred_signals() as signals:
        saved = time.monotonic()
        for state in steps:
            stopping = ranks.any(bool(signals))
            if stopping or state.just_validated or ranks.any(time.monotonic() - saved > SAVE_EVERY_SECONDS):
                ranks.on_rank_zero(partial(save_state, state, out, with_optimizer=state.step < total))
                saved = time.monotonic()
            if stopping:
                note(f"\nsaved after step {state.step}; the same command resumes")
                ranks.sum(0)  # torchrun ends every process once one exits, so wait until that is said
                raise Stopped(max(signals, default=signal.SIGTERM))


def finish(record: RunRecord, out: Path) -> None:
    write_json(out / RUN, record)
    (out / STATE).unlink(missing_ok=True)


def save_state(state: State, folder: Path, with_optimizer: bool) -> None:
    """The state goes first, in one file. The log and the best weights follow from it, so a kill in between is safe."""
    tensors = {f"model/{name}": tensor for name, tensor in state.model.state_dict().items()}
    if with_optimizer:
        for number, moments in with_word_moments(state, state.optimizer.state_dict()["state"], whole=True).items():
            tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
    progress = Progress(step=state.step, losses=state.losses, log=state.log, scaler=state.scaler.state_dict())
    with replacing(folder / STATE) as scratch:
        save_file(tensors, scratch, {"progress": json.dumps(progress)})
    publish(state, folder)


def with_word_moments(state: State, moments: Moments, whole: bool) -> Moments:
    """The file has the moments of the whole table of words, parameter 0, where the optimiser has its used rows'."""
    table = state.model.word
    if 0 not in moments or not isinstance(table, UsedWords):
        return moments
    words = dict(moments[0])
    for name in ("exp_avg", "exp_avg_sq"):
        words[name] = table.widened(words[name]) if whole else words[name][table.used]
    return moments | {0: words}


def publish(state: State, folder: Path) -> None:
    if state.just_validated:
        if best_epoch(state.log) is state.log[-1]:
            save_weights(state.model, folder)
        write_text(folder / LOG, "".join(json.dumps(line) + "\n" for line in state.log))


def read_state(folder: Path) -> Saved | None:
    if not (folder / STATE).exists():
        return None
    try:
        with safe_open(folder / STATE, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
            progress = json.loads(file.metadata()["progress"])
        if problem := mismatch(progress, Progress, "its progress"):
            raise ValueError(problem)
        return tensors, progress
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / STATE} is damaged ({error}). Remove it to train from the start") from error


def restore(state: State, saved: Saved | None) -> None:
    if saved is None:
        return
    tensors, progress = saved
    weights: dict[str, Tensor] = {}
    moments: Moments = {}
    for key, tensor in tensors.items():
        match key.split("/"):
            case ["model", name]:
                weights[name] = tensor
            case ["optimizer", number, name]:
                moments.setdefault(int(number), {})[name] = tensor
    try:
        state.model.load_state_dict(weights)
    except (RuntimeError, KeyError) as error:
        raise InputError(f"the run's {STATE} is of another model. Remove it to train from the start") from error
    state.optimizer.load_state_dict(
        state.optimizer.state_dict() | {"state": with_word_moments(state, moments, whole=False)}
    )
    if progress["scaler"]:  # empty where the run so far had no loss scaling
        state.scaler.load_state_dict(progress["scaler"])
    state.step, state.losses, state.log = progress["step"], progress["losses"], progress["log"]
