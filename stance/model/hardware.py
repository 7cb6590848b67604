"""Where to compute, in which number format, and how many tokens at a time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from stance.console import InputError
from stance.model.encoder import EncoderConfig
from stance.settings import Compute
from stance.text.passages import Passage

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    micro_batch_tokens: int | None = None
    by_sequence: bool = False  # as releases up to 1.2.0 attended. Their work needs it, to draw the same dropout

    def autocast(self) -> torch.autocast:
        """Matrix products run in 16 bits. The weights, their gradients, LayerNorm and the loss stay in fp32."""
        dtype = None if self.precision == "fp32" else DTYPES[self.precision]
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)

    def token_budget(self, config: EncoderConfig, passages: Sequence[Passage] = ()) -> int:
        """A CPU gains little from more than a full input or two at once, but takes many short ones together.

        A GPU gets 40% of its memory's worth.
        """
        if self.micro_batch_tokens is not None:
            return self.micro_batch_tokens
        if self.device.type != "cuda":
            are_short = passages and sum(len(passage.ids) for passage in passages) <= 160 * len(passages)
            return 2048 if are_short and not self.by_sequence else 512 if self.precision == "fp32" else 1024
        bytes_per_token = config.layers * config.width * (100 if self.precision == "fp32" else 60)
        if config.kind == "deberta-v2":  # its attention has no fused kernel, and keeps every score
            bytes_per_token *= 3
        memory = torch.cuda.get_device_properties(self.device).total_memory
        return min(int(0.4 * memory / bytes_per_token), 32_768)

    def document_budget(self, config: EncoderConfig) -> int:
        """Under --pool-logits, a document over the budget is read twice. So a CPU takes more at once than it likes."""
        if self.micro_batch_tokens is None and self.device.type != "cuda":
            return 2048
        return self.token_budget(config)


def choose_hardware(settings: Compute) -> Hardware:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind: str = settings.device
    if kind == "auto":
        kind = next(kind for kind in available if available[kind])
    if not available[kind]:
        raise InputError(f"--device {kind}: this PyTorch finds no {kind.upper()} device. Give --device cpu")
    device = torch.device(kind)
    if kind == "cuda":
        device = torch.device(kind, int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > torch.cuda.device_count():
            raise InputError(
                f"there are more processes than GPUs; give torchrun's --nproc-per-node {torch.cuda.device_count()}"
            )
    precision = fastest_precision(device) if settings.precision == "auto" else settings.precision
    return Hardware(device, precision, settings.micro_batch_tokens)


def fastest_precision(device: torch.device) -> str:
    cpu = torch.cpu.get_capabilities()
    is_slow = device.type == "cpu" and "Intel" in str(cpu.get("cpu_name")) and not cpu.get("amx_bf16")
    if has_bf16(device) and not is_slow:  # without AMX, Intel's bf16 instructions lose to its fp32 ones
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"


def has_bf16(device: torch.device) -> bool:
    """In the hardware itself. Emulated bf16, which torch counts by default, is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
