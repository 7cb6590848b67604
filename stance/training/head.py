"""--fit-head: the last layer alone, fitted by logistic regression on what the frozen encoder makes of each passage.

Fine-tuning from a random last layer spends its first steps bending the encoder to suit that layer.
Shapes: P distinct passages, N examples, C features, K labels.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stance.errors import Diverged
from stance.model.hardware import Hardware
from stance.model.inference import features_of, read_passages
from stance.model.kinds import Encoder
from stance.scoring.calibration import softmax
from stance.scoring.pooling import weighted_mean
from stance.training.distributed import Ranks
from stance.training.loop import vote_loss
from stance.training.perspectives import DocumentExample, Example, passages_of

STRENGTHS = (0.003, 0.01, 0.03, 0.1, 0.3)  # scikit-learn's C: smaller holds the weights nearer to zero
STEEPEST = 5.0  # the root mean square of the lengths of a last layer's rows, as fine-tuning starts
Features = dict[int, np.ndarray]  # (C,) for each passage, by its id()


class FittedHead(NamedTuple):
    weight: Tensor  # (K, C)
    bias: Tensor  # (K,)
    train_loss: float
    val_loss: float
    logits: dict[int, np.ndarray]  # (K,) for each passage that was read, by its id()


def fit_head(
    model: Encoder,
    examples: Sequence[Example | DocumentExample],
    validation: list[DocumentExample],
    pool: Callable[..., np.ndarray],
    hardware: Hardware,
    ranks: Ranks,
) -> FittedHead:
    """Each passage is read once, however many examples have it. Validation chooses the strength."""
    passages = {id(passage): passage for example in (*examples, *validation) for passage in passages_of(example)}
    by_length = sorted(passages.values(), key=lambda passage: len(passage.ids))
    summaries = read_passages(model, ranks.shard(by_length), hardware, as_summaries=True)
    shards = ranks.gather(features_of(model, summaries, hardware))
    features = {
        id(passage): row
        for rank, shard in enumerate(shards)
        for passage, row in zip(by_length[rank :: ranks.world_size], shard, strict=True)
    }
    check_finite(features)
    head = ranks.on_rank_zero(lambda: choose_head(features, examples, validation, pool))
    model.classifier.load_state_dict({"weight": head.weight, "bias": head.bias})
    return with_logits(head, features)


@torch.no_grad()
def soften_head(model: Encoder) -> None:
    """Divide the logits by a constant, which leaves their order as it is.

    Features that differ little between documents get weights of a hundred times the usual size. Through those, the
    first step of fine-tuning would move every logit by more than the whole fit is worth.
    """
    steepness = model.classifier.weight.square().sum(1).mean().sqrt()
    for parameter in model.classifier.parameters():
        parameter.div_((steepness / STEEPEST).clamp(min=1))


def check_finite(features: Features) -> None:
    if not all(np.isfinite(row).all() for row in features.values()):
        raise Diverged("the encoder's output is NaN")


def choose_head(
    features: Features,
    examples: Sequence[Example | DocumentExample],
    validation: list[DocumentExample],
    pool: Callable[..., np.ndarray],
) -> FittedHead:
    def rows(example: Example | DocumentExample) -> np.ndarray:
        return np.stack([features[id(passage)] for passage in passages_of(example)])

    x = torch.tensor(np.stack([weighted_mean(rows(example), passages_of(example)) for example in examples]))
    votes = torch.tensor(np.stack([example.target for example in examples])).double()
    val_votes = np.stack([document.target for document in validation])
    heads = []
    for strength in STRENGTHS:
        with torch.enable_grad():
            weight, bias = logistic_regression(x, votes, strength)
        by_chunk = (softmax(rows(document) @ weight.numpy().T + bias.numpy()) for document in validation)
        pooled = np.stack([pool(p, document.passages) for p, document in zip(by_chunk, validation, strict=True)])
        train_loss = vote_loss(x @ weight.T + bias, votes).item() / votes.sum().item()
        val_loss = float(-(val_votes * np.log(pooled.clip(min=1e-12))).sum() / val_votes.sum())
        heads.append(FittedHead(weight.float(), bias.float(), train_loss, val_loss, {}))
    return min(heads, key=lambda head: head.val_loss)


def with_logits(head: FittedHead, features: Features) -> FittedHead:
    weight, bias = head.weight.double().numpy(), head.bias.double().numpy()
    return head._replace(logits={key: weight @ row + bias for key, row in features.items()})


def logistic_regression(x: Tensor, votes: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Minimise sum_n CE_n + |W|^2 / (2 strength) on standardised features. The result reads the raw ones.

    `x` is (N, C) and `votes` (N, K). An example of the mean number of votes weighs 1.
    """
    mean, spread = x.mean(0), x.std(0, correction=0)
    spread = spread.clamp(
        min=0.05 * spread.mean().item() + 1e-12
    )  # a feature that barely moves would get a huge weight
    standard, targets = (x - mean) / spread, votes / votes.sum(1).mean()
    weight = torch.zeros(votes.shape[1], x.shape[1], dtype=x.dtype, requires_grad=True)
    bias = torch.zeros(votes.shape[1], dtype=x.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=300, history_size=20, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        # The slight pull on the bias is for a label that has no training vote, whose bias would fall without end.
        penalty = weight.square().sum() / (2 * strength) + 1e-3 * bias.square().sum()
        loss = (vote_loss(standard @ weight.T + bias, targets) + penalty) / len(x)
        loss.backward()
        return loss

    optimizer.step(cost)
    raw_weight = weight.detach() / spread
    return raw_weight, bias.detach() - raw_weight @ mean
