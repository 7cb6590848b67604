"""The processes that torchrun starts, as one team. A run without torchrun is a team of one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from stance.console import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's items. Each goes to exactly one process, so shares may be uneven, or empty."""
        return items[self.rank :: self.size]

    def sum(self, value: float) -> float:
        if self.size == 1:
            return value
        total = torch.tensor(value, dtype=torch.float64)
        dist.all_reduce(total)
        return total.item()

    def wrap(self, model: nn.Module) -> nn.Module:
        """The model, averaging its gradients over the team as the backward pass goes."""
        return model if self.size == 1 else DistributedDataParallel(model, gradient_as_bucket_view=True)

    def accumulating(self, model: nn.Module, last: bool) -> AbstractContextManager[Any]:
        """Gradients are exchanged with a step's last micro-batch only."""
        return model.no_sync() if isinstance(model, DistributedDataParallel) and not last else nullcontext()

    def lead(self, work: Callable[[], T]) -> T:
        """The first process does the work and hands on its result, so machines need no disk in common."""
        if self.size == 1:
            return work()
        box: list[Any] = [None]
        if self.rank == 0:
            try:
                box = [work()]
            except (InputError, OSError) as error:
                dist.broadcast_object_list([InputError()], device=torch.device("cpu"))
                raise error
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise SystemExit(2)  # the first process prints the message
        return box[0]


SOLO = Team()


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield SOLO
        return
    if device.type == "mps":
        raise InputError("several processes cannot train on --device mps. Give --device cpu, or run one")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, timeout=timedelta(hours=6))  # the others wait while the first one chunks
    try:
        yield Team(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
