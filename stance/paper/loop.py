"""The fine-tuning loop (paper, section 3.2): AdamW, warm-up and decay, clipping, and mixed precision."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain, count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stance.console import Diverged
from stance.paper.attention import Packed
from stance.paper.bert import Encoder
from stance.paper.hardware import Hardware, to_device
from stance.paper.inference import chunk_probabilities
from stance.paper.passages import weighted_mean
from stance.paper.perspectives import Example, Plan

WARM_UP = 0.06  # share of the steps
MAX_GRADIENT_NORM = 1.0
Pool = Callable[..., np.ndarray]  # a document's chunks' probabilities, and the chunks -> its own


@dataclass
class State:
    """All that changes during a run. Order and dropout follow from the seed and the step, so they are not here."""

    model: Encoder
    forward: Any  # the model as the loop calls it: under torchrun, in a wrapper that averages its gradients
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler  # under fp16, scales the loss up so that small gradients survive; else does nothing
    step: int = 0
    losses: list[float] = field(default_factory=list)  # of each step since the last validation
    log: list[dict[str, float]] = field(default_factory=list)  # a line for each validation

    @property
    def just_validated(self) -> bool:
        return bool(self.log) and self.log[-1]["step"] == self.step and not self.losses

    @property
    def best(self) -> dict[str, float]:
        return min(self.log, key=lambda line: line["val_loss"])


def initial_state(model: Encoder, hardware: Hardware) -> State:
    model.to(hardware.device)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.0, fused=True)
    scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
    return State(model, hardware.ranks.wrap(model), optimizer, scaler)


def fine_tune(state: State, plan: Plan, hardware: Hardware, pool: Pool = weighted_mean) -> Iterator[State]:
    """Train on from `state.step`. It yields after each step, so that the caller can show progress and save."""
    optimizer, scaler, validate_after = state.optimizer, state.scaler, validation_steps(plan)
    steps = validate_after[-1]

    for batch in islice(chain.from_iterable(epochs(plan)), state.step, steps):
        optimizer.param_groups[0]["lr"] = learning_rate(state.step, steps, plan.method.lr)

        # A step whose gradient is not finite is tried again: under fp16 with half the loss scale each time, and
        # otherwise just once, with other dropout.
        for attempt in range(30 if scaler.is_enabled() else 2):
            seed_dropout(hardware, plan.method.seed, state.step, attempt)
            loss = add_gradient(state, batch, hardware)
            scaler.unscale_(optimizer)  # before clipping, or the limit would mean nothing
            is_finite = torch.nn.utils.clip_grad_norm_(state.model.parameters(), MAX_GRADIENT_NORM).isfinite()
            if is_finite:
                optimizer.step()
            scaler.update()  # halves the loss scale after an overflow, and doubles it after 2,000 steps without
            optimizer.zero_grad()
            if is_finite:
                break
        else:
            raise Diverged(f"the loss or its gradient stays NaN at step {state.step + 1}")
        state.step += 1
        state.losses.append(sum(hardware.ranks.gather(loss.item())))

        if state.step in validate_after:
            val_loss = validation_loss(state.model, plan, hardware, pool)
            if not math.isfinite(val_loss):
                raise Diverged(f"the validation loss is NaN after step {state.step}")
            epoch, train_loss = validate_after.index(state.step) + 1, float(np.mean(state.losses))
            state.log.append({"epoch": epoch, "step": state.step, "train_loss": train_loss, "val_loss": val_loss})
            state.losses = []
        yield state


def add_gradient(state: State, batch: list[Example], hardware: Hardware) -> Tensor:
    """Back-propagate the batch's mean loss per vote, a micro-batch at a time. Returns this process's part of it."""
    votes = sum(example.votes for example in batch)
    # Every process must run a backward pass, so one that is left without an example takes one with no votes.
    mine = hardware.ranks.shard(batch) or [batch[0]._replace(target=0 * batch[0].target)]
    passages, targets = [example.passage for example in mine], np.stack([example.target for example in mine])

    total = torch.zeros((), device=hardware.device)
    for part in hardware.micro_batches(state.model.config, passages):
        state.forward.require_backward_grad_sync = part.stop == len(mine)  # processes exchange gradients once a step
        with hardware.autocast():
            logits = state.forward(Packed(passages[part], hardware.device))  # (B, K)
        # Divide by the whole batch's votes: a mean of micro-batch means would be another gradient.
        loss = vote_loss(logits, to_device(targets[part], hardware.device)) / votes
        state.scaler.scale(loss * hardware.ranks.size).backward()  # processes average gradients, and we want their sum
        total += loss.detach()
    return total


def vote_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """-sum_b sum_k n_bk log p_bk: the cross-entropy of every vote, added up. Both arguments are (B, K)."""
    return -(targets * logits.log_softmax(1)).sum()


def validation_loss(model: Encoder, plan: Plan, hardware: Hardware, pool: Pool = weighted_mean) -> float:
    """Cross-entropy per vote of each document's pooled prediction."""
    mine, total = hardware.ranks.shard(plan.validation), 0.0
    probabilities = chunk_probabilities(model, [chunks for chunks, _ in mine], hardware)
    for (chunks, target), by_chunk in zip(mine, probabilities, strict=True):
        total -= float(target @ np.log(pool(by_chunk, chunks).clip(min=1e-12)))
    return sum(hardware.ranks.gather(total)) / sum(float(target.sum()) for _, target in plan.validation)


def learning_rate(step: int, steps: int, peak: float) -> float:
    """Up in a straight line, then down in one. Steps count from 0."""
    warm_up = math.ceil(WARM_UP * steps)
    if step < warm_up:
        return peak * ((step + 1) / warm_up)
    return peak * ((steps - step) / (steps - warm_up))


def epochs(plan: Plan) -> Iterator[list[list[Example]]]:
    """Each epoch's batches, without end: shuffle the examples, and start a batch after every --batch-size votes."""
    sizes = np.array([example.size for example in plan.examples])
    for epoch in count():
        order = np.random.default_rng([plan.method.seed, epoch]).permutation(len(sizes))
        batch_number = (np.cumsum(sizes[order]) - sizes[order]) // plan.method.batch_size
        batches = np.split(order, np.flatnonzero(np.diff(batch_number)) + 1)
        yield [[plan.examples[number] for number in batch] for batch in batches]


def validation_steps(plan: Plan) -> list[int]:
    """The steps after which to validate. The last one ends the run."""
    times, steps = plan.method.epochs, plan.method.max_steps
    if steps is None:
        return list(accumulate(map(len, islice(epochs(plan), times))))
    times = min(times, steps)
    return [steps * (number + 1) // times for number in range(times)]


def seed_dropout(hardware: Hardware, *numbers: int) -> None:
    """Each step seeds its own dropout, so a resumed run draws what an unbroken one would."""
    seed = int(np.random.SeedSequence([*numbers, hardware.ranks.rank]).generate_state(1)[0])
    seeders = {"cpu": torch.default_generator.manual_seed, "cuda": torch.cuda.manual_seed, "mps": torch.mps.manual_seed}
    seeders[hardware.device.type](seed)
