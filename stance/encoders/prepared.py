"""A model that only predicts, on a CPU: its linear layers' weights are cast once, and laid out as oneDNN reads them.

A student can skip this file.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn

from stance.encoders.deberta import Deberta
from stance.paper import kernels
from stance.paper.bert import Encoder
from stance.paper.hardware import DTYPES, Hardware, fastest_precision

USUAL_TOKENS = 512  # what the layout is chosen for; any number works


class PackedLinear(nn.Module):
    """y = x W^T + b, in fp32 or bf16."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias, self.dtype = linear.weight, linear.bias, dtype  # DeBERTa reads these for its distances
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), USUAL_TOKENS)
        self.offset = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x.to(self.dtype), self.packed, self.offset, "none", [], "")


def prepared(model: Encoder, hardware: Hardware) -> Encoder:
    """A copy that shares the model's weights. It is never trained, and no use once they have changed."""
    twin = deepcopy(model, {id(tensor): tensor for tensor in model.parameters()}).eval()
    if isinstance(twin, Deberta):
        twin.projected = {}
    pays = {"fp32": kernels.PREFERS_ONEDNN, "bf16": fastest_precision(hardware.device) == "bf16"}
    if hardware.device.type == "cpu" and pays.get(hardware.precision) and torch.backends.mkldnn.is_available():
        for layer in twin.layers:
            for name, linear in list(layer.named_children()):
                if isinstance(linear, nn.Linear):
                    setattr(layer, name, PackedLinear(linear, DTYPES.get(hardware.precision, torch.float32)))
    return twin
