"""The processes that torchrun starts, each known by its rank. A run without torchrun has rank 0 alone."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from stance.console import InputError
from stance.model.encoder import Encoder
from stance.training.perspectives import AnyExample

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    world_size: int = 1

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        """This process's items. Each goes to exactly one process, so shards may be uneven, or empty."""
        return items[self.rank :: self.world_size]

    def shard_batch(self, batch: list[AnyExample]) -> Sequence[AnyExample]:
        """Every rank must run a backward pass, so one with no examples gets one with no votes."""
        return self.shard(batch) or [replace(batch[0], target=np.zeros_like(batch[0].target))]

    def gather(self, shard: T) -> list[T]:
        """Every rank's, in their order."""
        shards = [shard] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(shards, shard)
        return shards

    def sum(self, value: float) -> float:
        if self.world_size == 1:
            return value
        total = torch.tensor(value, dtype=torch.float64)
        dist.all_reduce(total)
        return total.item()

    def any(self, holds: bool) -> bool:
        return self.sum(holds) > 0

    def wrap(self, model: Encoder) -> Encoder:
        """The model, averaging its gradients over the ranks as the backward pass goes."""
        if self.world_size == 1:
            return model
        return cast(Encoder, DistributedDataParallel(model, gradient_as_bucket_view=True))

    def accumulating(self, model: Encoder, last: bool) -> AbstractContextManager[Any]:
        """Gradients are exchanged with a step's last micro-batch only."""
        return model.no_sync() if isinstance(model, DistributedDataParallel) and not last else nullcontext()

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """The first process does the work and hands on its result, so machines need no disk in common."""
        if self.world_size == 1:
            return work()
        box: list[Any] = [None]
        if self.rank == 0:
            try:
                box = [work()]
            except (InputError, OSError) as error:
                dist.broadcast_object_list([InputError(str(error))], device=torch.device("cpu"))
                raise
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise box[0]
        return box[0]


ONE_PROCESS = Ranks()


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ONE_PROCESS
        return
    if device.type == "mps":
        raise InputError("several processes cannot train on --device mps. Give --device cpu, or run one")
    if dist.is_initialized():
        raise InputError("stance joins torchrun's processes itself. Call destroy_process_group() before it")
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    import_module("torch.distributed.nn")  # torch would do so later, and its default arguments would hold our group
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        dist.init_process_group(backend, timeout=timedelta(hours=6))  # the others wait while the first one chunks
        try:
            yield Ranks(dist.get_rank(), dist.get_world_size())
        finally:
            gc.collect()  # the group's threads end with its last user. One that is left can abort Python's exit
            dist.destroy_process_group()
