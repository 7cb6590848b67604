"""Saving a run as it goes, so that the same command takes it up again after a kill."""

import json
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from stance.checkpoint import LOG, RUN, RUN_FILES, RUN_KEYS, STATE, Record, check_ours, read_record, same_work
from stance.console import InputError, note, speaks
from stance.distributed import Team
from stance.files import locked, replacing, write_json, write_text
from stance.pretrained import save_description, save_weights
from stance.tokenizer import Tokenizer
from stance.training import State

SAVE_EVERY_SECONDS = 300
Saved = tuple[dict[str, Tensor], dict]


@contextmanager
def claimed(out: Path, record: Record, overwrite: bool) -> Iterator[Record | None]:
    """Hold the folder for a run. Yields what it records, if that is this very run."""
    check_ours(out, RUN)
    with locked(out):
        earlier = read_record(out / RUN, RUN_KEYS) if (out / RUN).exists() else None
        if earlier and earlier["finished"]:
            (out / STATE).unlink(missing_ok=True)  # where a kill came just before this, the last act of a run
        yield earlier if earlier and same_work(out, earlier, record, overwrite) else None


def begin(state: State, record: Record, base: Path, out: Path) -> None:
    """In this order, a kill at any point leaves a folder that says truly what it holds."""
    if state.step == 0:
        (out / STATE).unlink(missing_ok=True)
    write_json(out / RUN, record)
    for name in RUN_FILES if state.step == 0 else ():
        (out / name).unlink(missing_ok=True)
    save_description(base, Tokenizer(base / "tokenizer.json"), record["labels"], record["settings"]["max_length"], out)
    publish(state, out)


def keep_saving(steps: Iterator[State], total: int, out: Path, team: Team) -> None:
    """Take the steps, saving after each epoch, every few minutes, and before a signal stops the run."""
    with deferred_signals() as signals:
        saved = time.monotonic()
        for state in steps:
            stopping = team.sum(len(signals)) > 0
            if stopping or state.just_validated or team.sum(time.monotonic() - saved > SAVE_EVERY_SECONDS):
                team.lead(partial(save_state, state, out, with_optimizer=state.step < total))
                saved = time.monotonic()
            if stopping:
                note(f"\nsaved after step {state.step}; the same command resumes")
                team.sum(0)  # torchrun ends every process once one exits, so wait until that is said
                raise SystemExit(128 + max(signals, default=signal.SIGTERM))


def finish(record: Record, out: Path) -> None:
    write_json(out / RUN, record)
    (out / STATE).unlink()


def best_epoch(log: list[dict[str, float]]) -> dict[str, float]:
    return min(log, key=lambda line: line["val_loss"])


def save_state(state: State, folder: Path, with_optimizer: bool) -> None:
    """The state goes first, in one file. The log and the best weights follow from it, so a kill in between is safe."""
    tensors = {f"model/{name}": tensor for name, tensor in state.model.state_dict().items()}
    if with_optimizer:
        for number, moments in state.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
    progress = {"step": state.step, "losses": state.losses, "log": state.log, "scaler": state.scaler.state_dict()}
    with replacing(folder / STATE) as scratch:
        save_file(tensors, scratch, {"progress": json.dumps(progress)})
    publish(state, folder)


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
            return tensors, json.loads(file.metadata()["progress"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{folder / STATE} is damaged ({error}). Remove it to train from the start") from error


def restore(state: State, saved: Saved | None) -> None:
    if saved is None:
        return
    tensors, progress = saved
    weights: dict[str, Tensor] = {}
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        owner, *number, name = key.split("/")
        (weights if owner == "model" else moments.setdefault(int(number[0]), {}))[name] = tensor
    state.model.load_state_dict(weights)
    state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
    if progress["scaler"]:  # empty where the run so far had no loss scaling
        state.scaler.load_state_dict(progress["scaler"])
    state.step, state.losses, state.log = progress["step"], progress["losses"], progress["log"]


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM in the list, so that the step can end and be saved. A second Ctrl-C stops at once."""
    caught: list[int] = []

    def defer(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        if speaks() and not caught:  # not print, which a signal may have interrupted
            os.write(2, b"\nstopping when this step ends; Ctrl-C again stops at once\n")
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
