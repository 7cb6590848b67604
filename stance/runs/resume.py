"""The state file, from which the same command takes a run up again after a kill."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from stance.console import InputError
from stance.files import replacing, write_text
from stance.model.pretrained import save_weights
from stance.runs.checkpoint import LOG, STATE
from stance.settings import mismatch
from stance.training.log import EpochLog, best_epoch
from stance.training.loop import State
from stance.training.shortcuts import UsedWords


class Progress(TypedDict):
    """What the state file holds beside its tensors."""

    step: int
    losses: list[float]
    log: list[EpochLog]
    scaler: dict[str, float]
    machine_weight: NotRequired[float]
    earlier: NotRequired[list[EpochLog]]


Moments = dict[int, dict[str, Tensor]]  # the optimiser's, by a parameter's number
Saved = tuple[dict[str, Tensor], Progress]


def save_state(state: State, folder: Path, with_optimizer: bool) -> None:
    """The state goes first, in one file. The log and the best weights follow from it, so a kill in between is safe."""
    tensors = {f"model/{name}": tensor for name, tensor in state.model.state_dict().items()}
    if with_optimizer:
        for number, moments in with_word_moments(state, state.optimizer.state_dict()["state"], whole=True).items():
            tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
    progress = Progress(
        step=state.step,
        losses=state.losses,
        log=state.log,
        scaler=state.scaler.state_dict(),
        machine_weight=state.machine_weight,
        earlier=state.earlier,
    )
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
        words[name] = table.widened(words[name]) if whole else words[name][table.used.cpu()]
    return moments | {0: words}


def publish(state: State, folder: Path) -> None:
    if state.just_validated:
        if best_epoch(state.earlier + state.log) is state.log[-1]:
            save_weights(state.model, folder)
        write_log(folder, state.earlier + state.log)


def write_log(folder: Path, log: list[EpochLog]) -> None:
    write_text(folder / LOG, "".join(json.dumps(line) + "\n" for line in log))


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
    state.machine_weight, state.earlier = progress.get("machine_weight", 0.0), progress.get("earlier", [])
