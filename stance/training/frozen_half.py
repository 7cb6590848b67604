"""--freeze-lower-half: those layers give the same in every epoch, so what they gave is kept. A student can skip this.

It is kept from the pass that fits the last layer. A resumed run makes that pass again, in the same batches, and so
has the very same numbers.
"""

from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from stance.model.encoder import Encoder
from stance.model.packed import Packed
from stance.training.distributed import Ranks
from stance.training.plan import Plan

MOST_KEPT_BYTES = 2_000_000_000


def can_keep_lower_half(plan: Plan, model: Encoder, ranks: Ranks) -> bool:
    """Each of several processes would have to read every passage, which costs what it saves."""
    settings = plan.settings
    is_constant = (
        settings.freeze_lower_half and settings.freeze_words and not settings.dropout and len(model.layers) > 1
    )
    tokens = sum(len(passage.ids) for passage in chain(*plan.passages_to_learn.values()))
    return (
        is_constant
        and settings.fit_head
        and ranks.world_size == 1
        and 4 * model.config.width * tokens <= MOST_KEPT_BYTES
    )


def keep_lower_half(model: Encoder, kept: dict[bytes, Tensor]) -> None:
    """From here on, those layers pass over a batch whose passages are all in `kept`, and add any other to it."""
    lower = list(model.layers[: len(model.layers) // 2])

    def forward(layer: nn.Module, x: Tensor, *arguments: Any, **options: Any) -> Tensor:
        batch = next(argument for argument in arguments if isinstance(argument, Packed))
        tokens = sum(batch.lengths)
        if all(key in kept for key in batch.keys):
            return torch.cat([*(kept[key] for key in batch.keys), x[tokens:]]) if layer is lower[-1] else x
        x = type(layer).forward(layer, x, *arguments, **options)
        if layer is lower[-1]:
            kept.update(zip(batch.keys, x[:tokens].split(batch.lengths), strict=True))
        return x

    for layer in lower:
        vars(layer)["forward"] = partial(forward, layer)
