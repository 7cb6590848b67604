"""Under torchrun: compare what two ranks compute with what one process computes alone."""

import sys
from pathlib import Path

import pytest
import torch

from stance.paper.hardware import Hardware
from stance.paper.loop import validation_loss
from stance.paper.perspectives import Plan
from stance.runs.torchrun import joined
from stance.settings import Method
from tests.helpers import gradient, load_encoder, random_examples

if __name__ == "__main__":
    folder, alone = Path(sys.argv[1]), Hardware(torch.device("cpu"), "fp32", 40)
    with joined(alone) as both:
        assert both.ranks.size == 2
        for lengths in ([30, 5, 38, 9, 22], [12]):  # three micro-batches against one; then an empty share
            examples = random_examples(lengths)
            found = gradient(folder, examples, both, steps=3), gradient(folder, examples, alone)
            torch.testing.assert_close(*found, atol=1e-6, rtol=1e-4)
            plan, model = Plan(Method(), [], [([e.passage], e.target) for e in examples]), load_encoder(folder, 3, 0)
            assert validation_loss(model, plan, both) == pytest.approx(validation_loss(model, plan, alone), abs=1e-6)
        Path(sys.argv[2], f"agrees-{both.ranks.rank}").touch()
