"""A model that only predicts, on a CPU: its linear layers' weights are cast once, and laid out as oneDNN reads them.

A student can skip this file. Shapes: T tokens; a layer has I inputs and O outputs.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn

from stance.errors import InputError
from stance.model import kernels
from stance.model.hardware import Hardware, has_bf16
from stance.model.kinds import Encoder

INT8_KINDS = ("bert", "deberta-v2")  # those on which it was measured to change few labels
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


class Int8Linear(nn.Module):
    """The same in whole numbers from -127 to 127. Each row of W has a scale of its own, and so has each token.

    So a few large values spoil only their own token, and a text's result does not depend on its neighbours.
    """

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias, self.dtype = linear.weight, linear.bias, dtype
        weight = linear.weight.detach()
        self.scales = weight.abs().amax(1).clamp(min=1e-12) / 127  # (O,)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.zeros, self.offset = torch.zeros(len(weight), dtype=torch.long), linear.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        largest = torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True))
        scale = (largest.clamp(min=1e-12) / 127).to(self.dtype)  # (T, 1)
        # oneDNN is fast only on unsigned inputs, so 128 stands for zero. The half makes the cast round to the nearest.
        whole = torch.addcmul(HALF_PAST_ZERO, x, 0.9999 / scale.float()).to(torch.int16).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, self.dtype, "none", [], ""
        )
        return torch.addcmul(self.offset, y, scale, out=y)


HALF_PAST_ZERO = torch.tensor(128.5)


def prepared(model: Encoder, hardware: Hardware) -> Encoder:
    """The model itself where this gains nothing. Otherwise a copy, which shares its weights."""
    if hardware.precision == "int8" and model.config.kind not in INT8_KINDS:
        raise InputError(f"--precision int8 is for BERT and DeBERTa models, not {model.config.kind}. Leave it out")
    pays = {"fp32": kernels.AS_CONVOLUTION, "bf16": has_bf16(hardware.device), "fp16": False, "int8": True}
    if hardware.device.type != "cpu" or not pays[hardware.precision] or not torch.backends.mkldnn.is_available():
        return model
    twin = deepcopy(model, {id(tensor): tensor for tensor in model.parameters()})
    build = Int8Linear if hardware.precision == "int8" else PackedLinear
    for layer in twin.layers:
        for name, linear in list(layer.named_children()):
            if isinstance(linear, nn.Linear):
                setattr(layer, name, build(linear, hardware.dtype))
    return twin
