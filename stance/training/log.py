"""A line of log.jsonl: the losses at one validation."""

from typing import NotRequired, TypedDict


class EpochLog(TypedDict):
    epoch: int
    step: int
    train_loss: float
    val_loss: float
    machine_weight: NotRequired[float]  # where machines voted


def best_epoch(log: list[EpochLog]) -> EpochLog:
    return min(log, key=lambda line: line["val_loss"])
