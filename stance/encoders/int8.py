"""Prediction on a CPU with the layers' matrix products in 8-bit integers. A student can skip this file.

Shapes: T tokens; a layer has I inputs and O outputs.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stance.console import InputError
from stance.paper.attention import Packed
from stance.paper.bert import Encoder
from stance.paper.kernels import CPU
from stance.paper.passages import Passage, Tokenizer

IS_OFFERED = bool(CPU.get("avx2")) and hasattr(torch.ops.onednn, "qlinear_prepack")


class Int8Linear(nn.Module):
    """y = x W^T + b, with a scale for each row of W and for each token, so that no token coarsens another."""

    def __init__(self, linear: nn.Linear, sample: Tensor, feeds_attention: bool = False) -> None:
        super().__init__()
        self.feeds_attention = feeds_attention  # which runs in bf16, where the processor has it
        self.weight, self.bias = linear.weight, linear.bias  # DeBERTa reads these for its distances

        # A few channels of x are far larger than the rest, and would take up all 256 steps. So each channel's mean
        # moves into b, and part of its size into W (SmoothQuant, Xiao et al., 2023).
        mean = sample.mean(0)
        peak = F.normalize(sample - mean).abs().amax(0)
        size = (peak.clamp(min=peak.median()) / linear.weight.norm(dim=0).clamp(min=1e-6)).sqrt().clamp(min=1e-6)
        self.shrink, self.shift, self.offset = 1 / size, -mean / size, F.linear(mean, linear.weight, linear.bias)
        weight = linear.weight * size

        # Without VNNI, oneDNN adds each two neighbouring products in 16 bits, and clips the sum. Their weights come to
        # at most 128, so it never has to: 255 * 128 < 2^15.
        largest = torch.maximum(weight.abs().amax(1), (weight[:, ::2] + weight[:, 1::2]).abs().amax(1))
        self.scale, self.zero = largest.clamp(min=1e-12) / 127, torch.zeros(len(weight), dtype=torch.long)  # (O,)
        whole = (weight / self.scale[:, None]).round()
        self.sums = whole.sum(1) * self.scale
        self.packed = torch.ops.onednn.qlinear_prepack(F.pad(whole, (0, 8)).to(torch.int8), None)

    def forward(self, x: Tensor) -> Tensor:
        # (T, I + 8): x = lowest + step * byte. The last 8 bytes hold step and lowest, and meet weights of zero.
        rows = torch.ops.quantized.embedding_bag_byte_prepack(torch.addcmul(self.shift, x, self.shrink))
        step, lowest = rows[:, -8:].flatten().clone().view(torch.float32).view(-1, 2, 1).unbind(1)  # each (T, 1)
        y = torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, 0, self.packed, self.scale, self.zero, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.offset, y, step, out=y).addcmul_(lowest, self.sums)
        return y.bfloat16() if self.feeds_attention and torch.is_autocast_enabled("cpu") else y


@torch.no_grad()
def quantised(model: Encoder, tokenizer: Tokenizer) -> Encoder:
    """In place. The channels are measured on fixed random words, so the result depends on the checkpoint alone."""
    device = model.word.weight.device
    if device.type != "cpu":
        raise InputError(f"--precision int8 is for a CPU, not for {device.type}. Give --device cpu, or leave it out")
    if not IS_OFFERED:
        raise InputError("--precision int8 needs an x86 processor with AVX2, and a PyTorch with oneDNN. Leave it out")
    words = np.random.RandomState(0).randint(
        tokenizer.backend.get_vocab_size(), size=(8, min(32, model.max_length - 4))
    )
    batch = Packed([Passage(*tokenizer.pair(own[:8], own[8:]), 0, 0, 0) for own in words.tolist()], device)

    samples: dict[nn.Module, Tensor] = {}
    linears = {name: module for name, module in model.layers.named_modules() if isinstance(module, nn.Linear)}
    hooks = [own.register_forward_pre_hook(lambda own, x: samples.update({own: x[0]})) for own in linears.values()]
    model(batch)
    for hook, (name, linear) in zip(hooks, linears.items(), strict=True):
        hook.remove()
        if len(samples[linear]) == len(batch.ids):  # what reads first tokens alone costs little, and stays in fp32
            model.layers.set_submodule(name, Int8Linear(linear, samples[linear], name.endswith("qkv")))
    return model
