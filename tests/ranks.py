"""Under torchrun: compare what two ranks compute with what one process computes alone."""

import sys
from pathlib import Path

import pytest
import torch

from stance.model.hardware import Hardware
from stance.model.pretrained import load_encoder
from stance.training.distributed import ONE_PROCESS, join_ranks
from stance.training.loop import validation_loss
from stance.training.perspectives import DocumentExample
from tests.helpers import gradient, random_examples

if __name__ == "__main__":
    folder, hardware = Path(sys.argv[1]), Hardware(torch.device("cpu"), "fp32", 40)
    with join_ranks(hardware.device) as ranks:
        assert ranks.world_size == 2
        for lengths in ([30, 5, 38, 9, 22], [12]):  # three micro-batches against one; then an empty share
            examples = random_examples(lengths)
            together, alone = gradient(folder, examples, hardware, ranks, steps=3), gradient(folder, examples, hardware)
            torch.testing.assert_close(together, alone, atol=1e-6, rtol=1e-4)
            documents, model = [DocumentExample([e.passage], e.target, 3) for e in examples], load_encoder(folder, 3, 0)
            expected = validation_loss(model, documents, hardware, ONE_PROCESS)
            assert validation_loss(model, documents, hardware, ranks) == pytest.approx(expected, abs=1e-6)
        Path(sys.argv[2], f"agrees-{ranks.rank}").touch()
