"""How long a study will take: each run's work is guessed from its words, and the work that is done is timed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stance.model.encoder import EncoderConfig
from stance.paper.documents import Splits
from stance.settings import Settings
from stance.studies.grid import MATCHED, Run, run_to_match
from stance.training.perspectives import targets

TOKENS_PER_WORD = 1.35
READING = 0.3  # a forward pass, as a share of a training step
HALF_FROZEN = (1 + READING) / 2  # a step whose backward pass stops half way


class Work(NamedTuple):
    """Tokens that go through the encoder, times its size."""

    total: float
    timed: float  # the part whose start a first run times: its steps, or without any, its reading


def work_of(run: Run, shared: Settings, splits: Splits, labels: list[str], config: EncoderConfig) -> Work:
    settings = run.settings(shared)
    tokens = {}
    for document in (document for documents in splits.values() for document in documents):
        whole = 3 + TOKENS_PER_WORD * (len(document.query.split()) + len(document.text.split()))
        tokens[document.id] = whole if run.chunk else min(whole, settings.max_length)
    size = config.layers * config.width**2
    if not settings.fine_tune:
        reading = size * READING * sum(tokens.values())
        return Work(reading, reading)

    paced = run_to_match(settings) if run.approach == MATCHED else settings
    rows = [(tokens[d.id], target.sum()) for d in splits["train"] for target in targets(d, labels, paced)]
    epochs: float = settings.epochs
    if settings.max_steps:
        chunks = sum(math.ceil(length / (settings.chunk_size or settings.max_length)) for length, _ in rows)
        votes = sum(votes for _, votes in rows)
        in_an_epoch = {"votes": votes, "examples": len(rows), "chunks": chunks if run.chunk else len(rows)}
        epochs = settings.max_steps * settings.batch_size / max(in_an_epoch[settings.batch_by], 1)
    steps = max(epochs * sum(length for length, _ in rows), 1) * (HALF_FROZEN if settings.freeze_lower_half else 1)
    # Validation is read after each epoch, and once more for the temperature.
    passes = {"train": settings.fit_head, "val": settings.fit_head + settings.epochs + 1, "test": 1}
    reading = READING * sum(passes[split] * tokens[d.id] for split, documents in splits.items() for d in documents)
    return Work(size * (steps + reading), size * steps)


@dataclass
class Forecast:
    to_do: dict[Run, Work]  # which is nothing where a frozen encoder has read already
    done: list[tuple[float, float]] = field(default_factory=list)  # work and seconds

    def size_in_runs_like(self, run: Run) -> float | None:
        """Only until a run has been timed whole."""
        return None if self.done or not self.to_do[run].timed else self.work_left() / self.to_do[run].timed

    def work_left(self) -> float:
        return sum(work.total for work in self.to_do.values())

    def record(self, run: Run, seconds: float | None) -> None:
        """A run that failed, or was copied, says nothing of the others' time."""
        work = self.to_do.pop(run).total
        if seconds is not None:
            self.done.append((work, seconds))

    def seconds_left(self) -> float | None:
        heavy = [(work, seconds) for work, seconds in self.done if work]
        light = [seconds for work, seconds in self.done if not work]
        light_left = sum(not work.total for work in self.to_do.values())
        if not heavy or (light_left and not light):
            return None
        rate = sum(seconds for _, seconds in heavy) / sum(work for work, _ in heavy)
        return rate * self.work_left() + light_left * sum(light) / max(len(light), 1)


def forecast_for(
    splits: Mapping[Run, Splits], shared: Settings, labels: list[str], configs: Mapping[str, EncoderConfig]
) -> Forecast:
    """For the runs of `splits`. Seeds, rates and folds take about as long as each other."""
    works: dict[object, Work] = {}
    to_do = {}
    for run in splits:
        kind = run.cell if shared.fine_tune else (run.model, run.chunk)
        is_first = kind not in works
        if is_first:
            works[kind] = work_of(run, shared, splits[run], labels, configs[run.model])
        to_do[run] = works[kind] if shared.fine_tune or is_first else Work(0, 0)
    return Forecast(to_do)
