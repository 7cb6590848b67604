"""A model that only predicts, on a CPU: its linear layers' weights are cast once, and laid out as oneDNN reads them.

A student can skip this file.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn

from stance.model import kernels
from stance.model.deberta import DebertaLayer
from stance.model.encoder import Encoder
from stance.model.hardware import DTYPES, Hardware, has_bf16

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
    """It is never trained again. Where packing pays, the result is a copy, which shares its weights."""
    for layer in model.layers:
        if isinstance(layer, DebertaLayer):
            layer.remembered = {}
    pays = {"fp32": kernels.AS_CONVOLUTION, "bf16": has_bf16(hardware.device), "fp16": False}
    if hardware.device.type != "cpu" or not pays[hardware.precision] or not torch.backends.mkldnn.is_available():
        return model
    twin = deepcopy(model, {id(tensor): tensor for tensor in model.parameters()})
    for layer in twin.layers:
        for name, linear in list(layer.named_children()):
            if isinstance(linear, nn.Linear):
                setattr(layer, name, PackedLinear(linear, DTYPES[hardware.precision]))
    return twin
