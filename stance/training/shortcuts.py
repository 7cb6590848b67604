"""Speed tricks for the optimiser's step, which on short texts is a large part of the time. A student can skip them.

Each has a test against the plain line: `clip_grad_norm_(parameters, limit)`, or the whole table of words.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stance.model.encoder import Encoder
from stance.model.kernels import Embedding
from stance.text.passages import Passage


def gradient_norm(model: Encoder) -> Tensor:
    """The length of the whole gradient. On a CPU, a dot product is far faster than torch's norm."""
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    if not gradients[0].is_cpu:
        return nn.utils.get_total_norm(gradients)
    return torch.stack([gradient.flatten() @ gradient.flatten() for gradient in gradients]).sum().sqrt()


@contextmanager
def clipped(optimizer: torch.optim.Optimizer, norm: Tensor, limit: float) -> Iterator[None]:
    """The fused optimiser can divide the gradient as it reads it, which is meant for loss scaling, and saves a pass."""
    if norm.is_mps:
        nn.utils.clip_grads_with_norm_(optimizer.param_groups[0]["params"], limit, norm)
    else:
        vars(optimizer)["grad_scale"] = ((norm + 1e-6) / limit).clamp(min=1.0)
    yield
    vars(optimizer).pop("grad_scale", None)


class UsedWords(Embedding):
    """The table of words, of which the optimiser sees only the rows that the data uses.

    Any other row has no gradient and no moments, so AdamW without weight decay would leave it as it is. It is read
    from the whole table, which `state_dict` gives and takes. That is no buffer, or torchrun would send it every step.
    """

    def __init__(self, whole: Tensor, passages: Iterable[Passage]) -> None:
        is_used = np.zeros(len(whole), dtype=bool)
        for passage in passages:
            is_used[passage.ids] = True
        used = torch.from_numpy(np.flatnonzero(is_used)).to(whole.device)  # (U,) the words' ids
        super().__init__(len(used), whole.shape[1], _weight=whole.detach()[used])
        self.whole, self.used = whole.detach(), used

    def forward(self, ids: Tensor) -> Tensor:
        rows = torch.searchsorted(self.used, ids).clamp(max=len(self.used) - 1)
        return torch.where((self.used[rows] == ids)[:, None], super().forward(rows), self.whole[ids])

    def widened(self, rows: Tensor) -> Tensor:
        """A moment of these rows, as the whole table's."""
        return torch.zeros_like(self.whole, device="cpu").index_copy_(0, self.used.cpu(), rows.cpu())

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = self.whole.index_put_((self.used,), self.weight.detach())

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any, **more: Any) -> None:
        self.whole.copy_(state_dict[prefix + "weight"])
        self.weight.detach().copy_(self.whole[self.used])
