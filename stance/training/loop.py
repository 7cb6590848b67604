"""The fine-tuning loop (paper, section 3.2): AdamW, warm-up and decay, clipping, and mixed precision.

`ranks` are the processes that torchrun started. With one process, each of its methods hands back what it was given.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from stance.console import Diverged
from stance.model.batching import micro_batches, pack
from stance.model.encoder import Encoder
from stance.model.groups import to_device
from stance.model.hardware import Hardware
from stance.model.inference import chunk_probabilities
from stance.scoring.pooling import weighted_mean
from stance.settings import Recipe
from stance.training.batches import epochs, validation_steps
from stance.training.distributed import ONE_PROCESS, Ranks
from stance.training.log import EpochLog
from stance.training.perspectives import AnyExample, DocumentExample, Example
from stance.training.shortcuts import clipped, gradient_norm

WARM_UP = 0.06  # share of the steps
MAX_GRADIENT_NORM = 1.0


@dataclass
class State:
    """All that changes during a run. Order and dropout follow from the seed and the step, so they are not here."""

    model: Encoder
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler  # under fp16, scales the loss up so that small gradients survive; else does nothing
    step: int = 0
    has_dropout: bool = True
    losses: list[float] = field(default_factory=list)  # of each step since the last validation
    log: list[EpochLog] = field(default_factory=list)
    machine_weight: float = 0.0
    earlier: list[EpochLog] = field(default_factory=list)  # of trainings with other weights for machines' votes

    @property
    def just_validated(self) -> bool:
        return bool(self.log) and self.log[-1]["step"] == self.step


def initial_state(model: Encoder, hardware: Hardware) -> State:
    model.to(hardware.device)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.0, fused=True)
    scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
    return State(model, optimizer, scaler)


def learning_rate(step: int, steps: int, peak: float) -> float:
    """Up in a straight line, then down in one. Steps count from 0."""
    warm_up = math.ceil(WARM_UP * steps)
    if step < warm_up:
        return peak * ((step + 1) / warm_up)
    return peak * ((steps - step) / (steps - warm_up))


def vote_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """-sum_b sum_k n_bk log p_bk: the cross-entropy of every vote, added up. Both arguments are (B, K)."""
    return -(targets * logits.log_softmax(1)).sum()


def add_gradient(wrapped: Encoder, state: State, batch: list[Example], hardware: Hardware, ranks: Ranks) -> Tensor:
    """Back-propagate the batch's mean loss per vote, a micro-batch at a time. Returns this process's part of it."""
    wrapped.train(state.has_dropout)
    votes = sum(example.votes for example in batch)
    mine = ranks.shard_batch(batch)
    passages = [example.passage for example in mine]
    targets = np.stack([example.target for example in mine])

    total = torch.zeros((), device=hardware.device)
    for part in micro_batches(passages, hardware.token_budget(state.model.config, passages)):
        with ranks.accumulating(wrapped, last=part.stop == len(mine)):
            with hardware.autocast():
                logits = wrapped(pack(passages[part], hardware.device, hardware.by_sequence))  # (B, K)
            # Divide by the whole batch's votes: a mean of micro-batch means would be another gradient.
            loss = vote_loss(logits, to_device(targets[part], hardware.device)) / votes
            state.scaler.scale(loss * ranks.world_size).backward()  # ranks average gradients, and we want their sum
        total += loss.detach()
    return total


def fine_tune(
    state: State,
    examples: list[AnyExample],
    validation: list[DocumentExample],
    settings: Recipe,
    hardware: Hardware,
    ranks: Ranks = ONE_PROCESS,
    backward: Callable[..., Tensor] = add_gradient,
    pool: Callable[..., np.ndarray] = weighted_mean,
) -> Iterator[State]:
    """Train on from `state.step`. It yields after each step, so that the caller can show progress and save.

    Only pooled.py, which goes beyond the paper, gives another `backward` and `pool`.
    """
    wrapped = ranks.wrap(state.model)  # the same model, which under torchrun also averages its gradients
    validate_after = validation_steps(examples, settings)
    steps = validate_after[-1]
    batches = chain.from_iterable(epochs(examples, settings))

    for numbers in islice(batches, state.step, steps):
        batch = [examples[i] for i in numbers]
        state.optimizer.param_groups[0]["lr"] = learning_rate(state.step, steps, settings.lr)

        # A step whose gradient is not finite is tried again: under fp16 with half the loss scale each time, and
        # otherwise just once, with other dropout.
        attempts = 30 if state.scaler.is_enabled() else 2
        for attempt in range(attempts):
            seed_dropout(hardware.device, settings.seed, state.step, attempt, ranks.rank)
            loss = backward(wrapped, state, batch, hardware, ranks)
            if update_weights(state):
                break
        else:
            raise Diverged(f"the loss or its gradient stays NaN at step {state.step + 1}")
        state.step += 1
        state.losses.append(ranks.sum(loss.item()))

        if state.step in validate_after:
            val_loss = validation_loss(state.model, validation, hardware, ranks, pool)
            if not math.isfinite(val_loss):
                raise Diverged(f"the validation loss is NaN after step {state.step}")
            epoch, train_loss = validate_after.index(state.step) + 1, float(np.mean(state.losses))
            state.log.append(EpochLog(epoch=epoch, step=state.step, train_loss=train_loss, val_loss=val_loss))
            state.losses = []
        yield state


def update_weights(state: State) -> bool:
    """Unscale, clip, step. If the gradient is not finite, the weights stay as they are and the result is False."""
    state.scaler.unscale_(state.optimizer)
    norm = gradient_norm(state.model)
    is_finite = bool(norm.isfinite())
    if is_finite:
        with clipped(state.optimizer, norm, MAX_GRADIENT_NORM):
            state.optimizer.step()
    state.scaler.update()  # halves the loss scale after an overflow, and doubles it after 2,000 steps without
    state.optimizer.zero_grad()
    return is_finite


def validation_loss(
    model: Encoder,
    validation: list[DocumentExample],
    hardware: Hardware,
    ranks: Ranks,
    pool: Callable[..., np.ndarray] = weighted_mean,
) -> float:
    """Cross-entropy per vote of each document's pooled prediction."""
    mine = ranks.shard(validation)
    probabilities = chunk_probabilities(model, [document.passages for document in mine], hardware)
    total = 0.0
    for document, by_chunk in zip(mine, probabilities, strict=True):
        pooled = pool(by_chunk, document.passages)  # (K,)
        total -= float(document.target @ np.log(pooled.clip(min=1e-12)))
    votes = sum(float(document.target.sum()) for document in validation)
    return ranks.sum(total) / votes


def seed_dropout(device: torch.device, *numbers: int) -> None:
    """Each step seeds its own dropout, so a resumed run draws what an unbroken one would."""
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    seeders = {"cpu": torch.default_generator.manual_seed, "cuda": torch.cuda.manual_seed, "mps": torch.mps.manual_seed}
    seeders[device.type](seed)
