"""Work that a part of the encoder can be spared. Each has a test against the plain way.

Shapes: T tokens in B sequences; width C.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stance.encoders.modernbert import mean_tokens
from stance.paper.attention import Packed
from stance.paper.bert import Encoder
from stance.paper.hardware import Hardware
from stance.paper.kernels import Embedding
from stance.paper.loop import State, initial_state
from stance.paper.passages import Passage

LowerHalf = dict[bytes, Tensor]  # what the lower half of the layers gave, by a passage's key


def features_of(model: Encoder, batch: Packed, every_layer: bool, kept: LowerHalf | None = None) -> Tensor:
    """(B, C), what the classifier reads. With `every_layer`, (B, 3 C): beside it, the mean token of the lower half of
    the layers, and of those between that and the last.

    A frozen encoder is read just once, so one pass gives all that a head needs, and fills `kept`.
    """
    x, half, means = model.embed(batch), len(model.layers) // 2, list[Tensor]()
    if not every_layer and kept is None:
        return model.pool(model.through(model.layers, x, batch), batch).float()
    for layers in (model.layers[:half], model.layers[half:-1]):
        total = torch.zeros_like(x)
        for layer in layers:
            x = model.through([layer], x, batch)
            total += x
        if kept is not None and not means:
            own = x[: sum(batch.lengths)].split(batch.lengths)
            kept.update(zip((passage.key for passage in batch.passages), own, strict=True))
        means.append(mean_tokens(total, batch))
    last = model.pool(model.through(model.layers[-1:], x, batch), batch).float()
    return torch.cat([last, *means], 1) if every_layer else last


def from_kept(model: Encoder, kept: LowerHalf) -> Callable[[Packed], Tensor]:
    """The model's forward pass, where its lower half is frozen and so gives the same in every epoch."""

    def forward(batch: Packed) -> Tensor:
        x = torch.cat([kept[passage.key] for passage in batch.passages])
        x = torch.cat([x, x[-1:].expand(len(batch.ids) - len(x), -1)])  # filler
        x = model.through(model.layers[len(model.layers) // 2 :], x, batch)
        return model.classifier(model.pool(x, batch)).float()

    return forward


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

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = self.whole.index_put_((self.used,), self.weight.detach())

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any, **more: Any) -> None:
        self.whole.copy_(state_dict[prefix + "weight"])
        self.weight.detach().copy_(self.whole[self.used])


def state_with_used_words(model: Encoder, passages: Iterable[Passage], hardware: Hardware) -> State:
    """As `initial_state`. What is saved has the moments of the whole table, which is parameter 0."""
    model.word = table = UsedWords(model.word.weight.to(hardware.device), passages)
    state, used = initial_state(model, hardware), table.used.cpu()

    def changing(change: Callable[[Tensor], Tensor]) -> Callable[[Any, Any], Any]:
        def hook(_: Any, saved: Any) -> Any:
            if 0 in saved["state"]:
                saved["state"][0] = {name: change(own) if own.ndim else own for name, own in saved["state"][0].items()}
            return saved

        return hook

    widened = changing(lambda rows: torch.zeros(table.whole.shape).index_copy_(0, used, rows.cpu()))
    state.optimizer.register_state_dict_post_hook(widened)
    state.optimizer.register_load_state_dict_pre_hook(changing(lambda whole: whole[used]))
    return state
