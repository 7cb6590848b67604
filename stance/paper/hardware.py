"""Where to compute, in which number format, and how many tokens at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from stance.console import InputError
from stance.paper.passages import Passage
from stance.settings import Compute

T = TypeVar("T")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Ranks:
    """The processes that share the work. This is one alone, whose share is all; under torchrun there are several."""

    rank, size = 0, 1

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        """This process's items. Each goes to exactly one, so shards may be uneven, or empty."""
        return items[self.rank :: self.size]

    def gather(self, own: T) -> list[T]:
        """Every process's value."""
        return [own]

    def on_first(self, work: Callable[[], T]) -> T:
        """The first process does the work and hands on its result, so machines need no disk in common."""
        return work()

    def wrap(self, model: torch.nn.Module) -> Any:
        """The model, averaging its gradients over the processes."""
        return model


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    micro_batch_tokens: int | None = None
    ranks: Ranks = field(default_factory=Ranks)

    def autocast(self) -> torch.autocast:
        """Matrix products run in 16 bits. The weights, their gradients, LayerNorm and the loss stay in fp32."""
        precision = fastest_precision(self.device) if self.precision == "int8" else self.precision  # for attention
        return torch.autocast(self.device.type, DTYPES.get(precision), enabled=precision in DTYPES)

    def token_budget(self, config: Any, lengths: Sequence[int] = ()) -> int:
        """A CPU gains little from more than a full input or two at once, but takes many short ones together.

        A GPU gets 40% of its memory's worth.
        """
        if self.micro_batch_tokens:
            return self.micro_batch_tokens
        if self.device.type != "cuda":
            if lengths and sum(lengths) <= 160 * len(lengths):
                return 2048 if torch.is_grad_enabled() else 1024
            return 512 if self.precision == "fp32" else 1024
        bytes_per_token = (
            config["num_hidden_layers"] * config["hidden_size"] * (100 if self.precision == "fp32" else 60)
        )
        if config.get("relative_attention"):  # it has no fused kernel, and keeps every score
            bytes_per_token *= 3
        return min(int(0.4 * torch.cuda.get_device_properties(self.device).total_memory / bytes_per_token), 32_768)

    def micro_batches(self, config: Any, passages: Sequence[Passage]) -> Iterator[slice]:
        """Runs of passages within the budget, which bounds the memory; or one passage alone."""
        lengths = [len(passage.ids) for passage in passages]
        budget, start, used = self.token_budget(config, lengths), 0, 0
        for number, length in enumerate(lengths):
            if used + length > budget and number > start:
                yield slice(start, number)
                start, used = number, 0
            used += length
        if lengths:
            yield slice(start, len(lengths))


def choose_hardware(settings: Compute) -> Hardware:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind = next(filter(available.get, available)) if settings.device == "auto" else settings.device
    if not available[kind]:
        raise InputError(f"--device {kind}: this PyTorch finds no {kind.upper()} device. Give --device cpu")
    device = torch.device(kind)
    if kind == "cuda":
        device = torch.device(kind, int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > (count := torch.cuda.device_count()):
            raise InputError(f"there are more processes than GPUs; give torchrun's --nproc-per-node {count}")
    precision = fastest_precision(device) if settings.precision == "auto" else settings.precision
    return Hardware(device, precision, settings.micro_batch_tokens)


def fastest_precision(device: torch.device) -> str:
    """bf16 only where the hardware itself has it. Emulated, as torch counts it by default, it is slower than fp32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    cpu = torch.cpu.get_capabilities()
    # Without AMX, Intel's bf16 instructions lose to its fp32 ones.
    has_bf16 = cpu.get("amx_bf16" if "Intel" in str(cpu.get("cpu_name")) else "avx512_bf16")
    return "bf16" if device.type == "cpu" and has_bf16 else "fp32"


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
