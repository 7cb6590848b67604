"""--fit-head: the last layer alone, fitted by logistic regression on what the frozen encoder makes of each passage.

Fine-tuning from a random last layer spends its first steps bending the encoder to suit that layer.
Shapes: N rows, M chunks of a document, C features, K labels.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stance.model.encoder import Encoder
from stance.numerics import softmax
from stance.paper.documents import Document
from stance.scoring.pooling import weighted_mean
from stance.training.features import Features
from stance.training.log import EpochLog
from stance.training.loop import vote_loss
from stance.training.perspectives import targets
from stance.training.plan import Plan

STRENGTHS = (0.003, 0.01, 0.03, 0.1, 0.3)  # scikit-learn's C: smaller holds the weights nearer to zero
STEEPEST = 5.0  # the root mean square of the lengths of a last layer's rows, as fine-tuning starts


class FittedHead(NamedTuple):
    weight: Tensor  # (K, C)
    bias: Tensor  # (K,)
    losses: EpochLog  # it is epoch 0

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(M, C) -> (M, K)"""
        return softmax(rows @ self.weight.double().numpy().T + self.bias.double().numpy())


def fit_head(features: Features, plan: Plan) -> FittedHead:
    """Validation chooses the strength."""
    rows, row_votes = [], []
    for id, target in summed_targets(plan, "train").items():
        own = [weighted_mean(features[id], plan.passages[id])] if plan.settings.pool_logits else list(features[id])
        rows += own
        row_votes += [target] * len(own)
    x, votes = torch.tensor(np.stack(rows)).double(), torch.tensor(np.stack(row_votes)).double()
    validation = summed_targets(plan, "val")
    val_votes = np.stack(list(validation.values()))

    heads = []
    for weight, bias in logistic_regressions(x, votes, STRENGTHS):
        train_loss = vote_loss(x @ weight.T + bias, votes).item() / votes.sum().item()
        by_chunk = {id: softmax(features[id] @ weight.numpy().T + bias.numpy()) for id in validation}
        pooled = np.stack([plan.pool(by_chunk[id], plan.passages[id]) for id in validation])
        val_loss = float(-(val_votes * np.log(pooled.clip(min=1e-12))).sum() / val_votes.sum())
        losses = EpochLog(epoch=0, step=0, train_loss=train_loss, val_loss=val_loss)
        heads.append(FittedHead(weight.float(), bias.float(), losses))
    return min(heads, key=lambda head: head.losses["val_loss"])


def summed_targets(plan: Plan, split: str) -> dict[str, np.ndarray]:
    """(K,) for each document that has any. Apart, `multi`'s would each count against the penalty as a document."""
    by_id = {document.id: targets(document, plan.labels, plan.settings) for document in plan.splits[split]}
    summed = {id: np.sum(own, axis=0) * plan.label_weights for id, own in by_id.items() if own}
    for document in plan.taught if split == "train" and plan.machine_weight else ():
        summed[document.id] = summed.get(document.id, 0) + plan.machine_target(document)
    return summed


def documents_and_targets(plan: Plan, split: str) -> tuple[list[Document], np.ndarray]:
    by_id = summed_targets(plan, split)
    documents = {document.id: document for document in plan.splits[split] + plan.taught}
    return [documents[id] for id in by_id], np.stack(list(by_id.values()))


@torch.no_grad()
def soften_head(model: Encoder) -> None:
    """Divide the logits by a constant, which leaves their order as it is.

    Features that differ little between documents get weights of a hundred times the usual size. Through those, the
    first step of fine-tuning would move every logit by more than the whole fit is worth.
    """
    steepness = model.classifier.weight.square().sum(1).mean().sqrt()
    for parameter in model.classifier.parameters():
        parameter.div_((steepness / STEEPEST).clamp(min=1))


def logistic_regressions(x: Tensor, votes: Tensor, strengths: Sequence[float]) -> Iterator[tuple[Tensor, Tensor]]:
    """For each strength, minimise sum_n CE_n + |W|^2 / (2 strength) on standardised features. A result reads raw ones.

    `x` is (N, C) and `votes` (N, K). An example of the mean number of votes weighs 1.
    """
    mean, spread = x.mean(0), x.std(0, correction=0)
    least_spread = 0.05 * spread.mean().item() + 1e-12  # a feature that barely moves would get a huge weight
    spread = spread.clamp(min=least_spread)
    standard, targets = (x - mean) / spread, votes / votes.sum(1).mean()
    # Along the features' principal axes, each scaled by its curvature, L-BFGS needs a tenth of the iterations.
    axes = torch.linalg.svd(standard if len(x) < x.shape[1] else standard.T @ standard, full_matrices=False).Vh
    along = standard @ axes.T
    for strength in strengths:
        scale = (0.15 * along.square().sum(0) + 1 / strength).rsqrt()
        weight, bias = minimise(along * scale, targets, scale**2 / strength)
        raw_weight = (weight * scale) @ axes / spread
        yield raw_weight, bias - raw_weight @ mean


@torch.enable_grad()
def minimise(x: Tensor, targets: Tensor, penalties: Tensor) -> tuple[Tensor, Tensor]:
    """sum_n CE_n + sum_c penalty_c |W_c|^2 / 2"""
    weight = torch.zeros(targets.shape[1], x.shape[1], dtype=x.dtype, requires_grad=True)
    bias, step = torch.zeros(targets.shape[1], dtype=x.dtype, requires_grad=True), (0.15 * len(x)) ** -0.5
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=300, history_size=10, tolerance_change=1e-8, line_search_fn="strong_wolfe"
    )

    def cost() -> Tensor:
        optimizer.zero_grad()
        # The slight pull on the bias is for a label that has no training vote, whose bias would fall without end.
        penalty = (weight.square() * penalties).sum() / 2 + 1e-3 * (step * bias).square().sum()
        loss = vote_loss(x @ weight.T + step * bias, targets) + penalty
        loss.backward()
        return loss

    optimizer.step(cost)
    return weight.detach(), step * bias.detach()
