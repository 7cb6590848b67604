"""--approach personal: a scale and an offset on the shared model's logits, for each annotator.

They are fitted after the shared model, on its predictions for the training documents. So that model is `soft`'s to
the last bit, and a document takes one pass of the encoder, however many voted on it.
Shapes: V votes by A annotators, for K labels.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stance.annotators import Ballots, ballots_of
from stance.numerics import logs_of
from stance.paper.documents import Document
from stance.recipes.head import Departure, as_annotator, centred_logits

PULLS = (1.0, 2.0, 4.0, 8.0, 16.0, 64.0, 1024.0)  # towards the shared model; validation chooses one


def fit_departures(
    train: list[Document], predicted: np.ndarray, val: list[Document], val_predicted: np.ndarray, labels: list[str]
) -> dict[str, Departure]:
    """`predicted` is (N, K), the shared probabilities for each document."""
    ballots, held_out = ballots_of(train, labels), ballots_of(val, labels)

    def validation_loss(departures: dict[str, Departure]) -> float:
        loss = 0.0
        for number, name in enumerate(held_out.names):
            if name in departures:
                own = held_out.annotator == number
                logs = logs_of(as_annotator(val_predicted[held_out.document[own]], departures[name]))
                loss -= logs[np.arange(len(logs)), held_out.label[own]].sum()
        return loss

    # Where validation has none of these annotators, it cannot choose, and the middle one is as good as any.
    pulls = PULLS if set(ballots.names) & set(held_out.names) else PULLS[3:4]
    return min((departures_under(pull, ballots, predicted) for pull in pulls), key=validation_loss)


def departures_under(pull: float, ballots: Ballots, predicted: np.ndarray) -> dict[str, Departure]:
    """Minimise the votes' cross-entropy + pull / 2 * |departures|^2. Three votes cannot move one far."""
    logits = torch.tensor(centred_logits(predicted)[ballots.document])  # (V, K)
    who, votes = torch.tensor(ballots.annotator), torch.tensor(ballots.label)
    own = torch.zeros(len(ballots.names) + 1, 1 + logits.shape[1], dtype=logits.dtype, requires_grad=True)
    # A model is surer of its training documents than it will be of others. This takes that up, and is not kept.
    common = torch.zeros(own.shape[1], dtype=logits.dtype, requires_grad=True)
    step = (pull + 0.2 * torch.bincount(who, minlength=len(own))).rsqrt()[:, None]  # evens out L-BFGS's curvature
    optimizer = torch.optim.LBFGS([own, common], max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        departure = (own * step)[who] + common / len(who) ** 0.5  # (V, 1 + K)
        personal = (1 + departure[:, :1]) * logits + departure[:, 1:]
        loss = F.cross_entropy(personal, votes, reduction="sum") + pull / 2 * (own * step).square().sum()
        loss.backward()
        return loss

    with torch.enable_grad():
        optimizer.step(cost)
    rows = (own * step).detach()[:-1].tolist()
    return {name: Departure(scale=row[0], offset=row[1:]) for name, row in zip(ballots.names, rows, strict=True)}
