"""Under torchrun: compare what a team computes with what one process computes alone."""

import sys
from pathlib import Path

import pytest
import torch

from stance.distributed import SOLO, join_team
from stance.hardware import Hardware
from stance.pretrained import load_encoder
from stance.training import validation_loss
from tests.helpers import gradient, random_examples

if __name__ == "__main__":
    folder, hardware = Path(sys.argv[1]), Hardware(torch.device("cpu"), "fp32", 40)
    with join_team(hardware.device) as team:
        assert team.size == 2
        for lengths in ([30, 5, 38, 9, 22], [12]):  # three micro-batches against one; then an empty share
            examples = random_examples(lengths)
            together, alone = gradient(folder, examples, hardware, team, steps=3), gradient(folder, examples, hardware)
            torch.testing.assert_close(together, alone, atol=1e-6, rtol=1e-4)
            documents, model = [([e.passage], e.target) for e in examples], load_encoder(folder, 3, 0)
            expected = validation_loss(model, documents, hardware, SOLO)
            assert validation_loss(model, documents, hardware, team) == pytest.approx(expected, abs=1e-6)
        Path(sys.argv[2], f"agrees-{team.rank}").touch()
