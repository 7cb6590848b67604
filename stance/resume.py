"""Saving a run as it goes, so that the same command takes it up again after a kill."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from stance.checkpoint import LOG, STATE
from stance.console import InputError
from stance.files import replacing, write_text
from stance.pretrained import save_weights
from stance.training import State

Saved = tuple[dict[str, Tensor], dict]


def best_epoch(log: list[dict[str, float]]) -> dict[str, float]:
    return min(log, key=lambda line: line["val_loss"])


def save_state(state: State, folder: Path, with_optimizer: bool = True) -> None:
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
    if state.log and state.log[-1]["step"] == state.step:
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
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
