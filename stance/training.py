"""The fine-tuning loop (paper, section 3.2): AdamW, warm-up and decay, clipping, and mixed precision."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, count, islice

import numpy as np
import torch
from torch import Tensor, nn

from stance.batching import epoch_batches, micro_batches, pack, to_device
from stance.config import Settings
from stance.console import InputError
from stance.distributed import SOLO, Team
from stance.hardware import Hardware
from stance.model import Encoder
from stance.passages import Passage
from stance.perspectives import Example
from stance.predict import chunk_probabilities, weighted_mean

WARM_UP = 0.06  # share of the steps
MAX_GRADIENT_NORM = 1.0
Validation = list[tuple[list[Passage], np.ndarray]]  # each document's chunks, and the sum of its targets


@dataclass
class State:
    """All that changes during a run. Order and dropout follow from the seed and the step, so they are not here."""

    model: Encoder
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    step: int = 0
    losses: list[float] = field(default_factory=list)  # of each step since the last validation
    log: list[dict[str, float]] = field(default_factory=list)  # a line for each validation

    @property
    def just_validated(self) -> bool:
        return bool(self.log) and self.log[-1]["step"] == self.step


def initial_state(model: Encoder, hardware: Hardware) -> State:
    optimizer = torch.optim.AdamW(model.to(hardware.device).parameters(), weight_decay=0.0, fused=True)
    return State(model, optimizer, torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16"))


def learning_rate(step: int, steps: int, peak: float) -> float:
    """Up in a straight line, then down in one. Steps count from 0."""
    warm_up = math.ceil(WARM_UP * steps)
    return peak * ((step + 1) / warm_up if step < warm_up else (steps - step) / (steps - warm_up))


def vote_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """-sum_b sum_k n_bk log p_bk: the cross-entropy of every vote, added up. Both arguments are (B, K)."""
    return -(targets * logits.log_softmax(1)).sum()


def epochs(examples: list[Example], settings: Settings) -> Iterator[list[np.ndarray]]:
    """Each epoch's batches, without end."""
    votes = np.array([int(example.target.sum()) for example in examples])
    return (epoch_batches(votes, settings.batch_size, settings.seed, epoch) for epoch in count())


def validation_steps(examples: list[Example], settings: Settings) -> list[int]:
    """The steps after which to validate. The last one ends the run."""
    if settings.max_steps is None:
        return list(accumulate(map(len, islice(epochs(examples, settings), settings.epochs))))
    times = min(settings.epochs, settings.max_steps)
    return [settings.max_steps * (i + 1) // times for i in range(times)]


def train(
    state: State, examples: list[Example], validation: Validation, settings: Settings, hardware: Hardware,
    team: Team = SOLO,
) -> Iterator[State]:  # fmt: skip
    """Train on from `state.step`. It yields after each step, so that the caller can show progress and save."""
    model = team.wrap(state.model)
    stops = validation_steps(examples, settings)
    batches = (batch for epoch in epochs(examples, settings) for batch in epoch)
    for batch in islice(batches, state.step, stops[-1]):
        state.optimizer.param_groups[0]["lr"] = learning_rate(state.step, stops[-1], settings.lr)

        # A step whose gradient is not finite is skipped and tried again: under fp16, with half the loss scale.
        for attempt in range(30 if state.scaler.is_enabled() else 2):
            seed_dropout(hardware.device, settings.seed, state.step, attempt, team.rank)
            loss = add_gradient(model, state, [examples[i] for i in batch], hardware, team)
            if update_weights(state):
                break
        else:
            raise diverged(state.step + 1)
        state.step += 1
        state.losses.append(team.sum(loss.item()))

        if state.step in stops:
            val_loss = validation_loss(state.model, validation, hardware, team)
            if not math.isfinite(val_loss):
                raise diverged(state.step)
            line = {"epoch": len(state.log) + 1, "step": state.step, "train_loss": float(np.mean(state.losses))}
            state.log.append(line | {"val_loss": val_loss})
            state.losses = []
        yield state


def add_gradient(model: nn.Module, state: State, batch: list[Example], hardware: Hardware, team: Team) -> Tensor:
    """Back-propagate the batch's mean loss per vote, a micro-batch at a time. Returns this process's part of it."""
    model.train()
    votes = sum(float(example.target.sum()) for example in batch)
    mine = team.share(batch) or [Example(batch[0].passage, 0 * batch[0].target)]  # an empty share still takes part
    passages, targets = [example.passage for example in mine], np.stack([example.target for example in mine])
    total = torch.zeros((), device=hardware.device)
    for part in micro_batches(passages, hardware.token_budget(state.model.shape)):
        with team.accumulating(model, last=part.stop == len(mine)):
            with hardware.autocast():
                logits = model(pack(passages[part], hardware.device))  # (B, K)
            # Divide by the whole batch's votes: a mean of micro-batch means would be another gradient.
            loss = vote_loss(logits, to_device(targets[part], hardware.device)) / votes
            state.scaler.scale(loss * team.size).backward()  # the team averages gradients, and we want their sum
        total += loss.detach()
    return total


def update_weights(state: State) -> bool:
    """Unscale, clip, step. If the gradient is not finite, the weights stay as they are and the result is False."""
    state.scaler.unscale_(state.optimizer)
    finite = bool(nn.utils.clip_grad_norm_(state.model.parameters(), MAX_GRADIENT_NORM).isfinite())
    if finite:
        state.optimizer.step()
    state.scaler.update()  # halves the loss scale after an overflow, and doubles it after 2,000 steps without
    state.optimizer.zero_grad(set_to_none=False)
    return finite


def validation_loss(model: Encoder, validation: Validation, hardware: Hardware, team: Team) -> float:
    """Cross-entropy per vote of each document's pooled prediction, against the approach's own targets."""
    mine = team.share(validation)
    total = 0.0
    for chunks, (passages, target) in zip(
        chunk_probabilities(model, [p for p, _ in mine], hardware), mine, strict=True
    ):
        total -= float(target @ np.log(weighted_mean(chunks, passages).clip(min=1e-12)))
    return team.sum(total) / sum(float(target.sum()) for _, target in validation)


def seed_dropout(device: torch.device, *numbers: int) -> None:
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    seeders = {"cpu": torch.default_generator.manual_seed, "cuda": torch.cuda.manual_seed, "mps": torch.mps.manual_seed}
    seeders[device.type](seed)


def diverged(step: int) -> InputError:
    return InputError(
        f"the loss or its gradient stays NaN at step {step}; the last good state is kept. "
        "Try --precision fp32, or a lower --lr with --overwrite"
    )
