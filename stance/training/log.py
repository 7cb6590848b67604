"""A line of log.jsonl: the losses at one validation."""

from typing import TypedDict


class EpochLog(TypedDict):
    epoch: int
    step: int
    train_loss: float
    val_loss: float


def best_epoch(log: list[EpochLog]) -> EpochLog:
    return min(log, key=lambda line: line["val_loss"])
