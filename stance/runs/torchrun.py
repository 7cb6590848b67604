"""The processes that torchrun starts, each known by its rank. A run without torchrun never calls this file."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from stance.console import InputError
from stance.paper.hardware import Hardware, Ranks, T

IS_STARTED_BY_TORCHRUN = "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


class Group(Ranks):
    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()

    def gather(self, own: T) -> list[T]:
        values = [own] * self.size
        dist.all_gather_object(values, own)
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        box: list[Any] = [None]
        if self.rank == 0:
            try:
                box = [work()]
            except (InputError, OSError) as error:
                box = [InputError(str(error))]
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], InputError):
            raise box[0]
        return box[0]

    def wrap(self, model: torch.nn.Module) -> Any:
        return DistributedDataParallel(model, gradient_as_bucket_view=True)


@contextmanager
def joined(hardware: Hardware) -> Iterator[Hardware]:
    device = hardware.device
    if device.type == "mps":
        raise InputError("several processes cannot share --device mps. Give --device cpu, or run one")
    if dist.is_initialized():
        raise InputError("stance joins torchrun's processes itself. Call destroy_process_group() before it")
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    import_module("torch.distributed.nn")  # torch would do so later, and its default arguments would hold our group
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        dist.init_process_group(backend, timeout=timedelta(hours=6))  # the others wait while the first one chunks
        try:
            yield replace(hardware, ranks=Group())
        finally:
            gc.collect()  # the group's threads end with its last user. One that is left can abort Python's exit
            dist.destroy_process_group()
