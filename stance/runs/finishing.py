"""What is fitted once the encoder is trained: the temperature, and each annotator's departure."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stance.config import Settings
from stance.console import note
from stance.data.documents import vote_counts
from stance.data.splits import Splits
from stance.files import write_json
from stance.model.hardware import Hardware
from stance.model.inference import chunk_probabilities
from stance.model.kinds import Encoder
from stance.model.pretrained import load_encoder
from stance.runs.ballots import ballots_of
from stance.runs.checkpoint import ANNOTATORS
from stance.scoring.calibration import fit_temperature, softmax, tempered
from stance.text.passages import Passage
from stance.training.head import FittedHead
from stance.training.personal import fit_departures
from stance.training.recipe import Plan


@dataclass
class Finishing:
    out: Path
    splits: Splits
    passages: dict[str, list[list[Passage]]]
    labels: list[str]
    plan: Plan
    hardware: Hardware
    head: FittedHead | None  # where that is the model kept: it knows its logits, which saves reading again

    def fit(self, settings: Settings) -> float:
        """Returns the temperature, which is fitted to all the validation votes, whatever the approach."""
        if not settings.calibrate and settings.approach != "personal":
            return 1.0
        temperature, val = 1.0, self.predicted("val")
        if settings.calibrate:
            temperature = fit_temperature(val, vote_counts(self.splits["val"], self.labels))
            note(f"temperature {temperature:g}, fitted on {len(val):,} validation documents")
        if settings.approach == "personal":
            train_ballots, val_ballots = (ballots_of(self.splits[split], self.labels) for split in ("train", "val"))
            train, val = tempered(self.predicted("train"), temperature), tempered(val, temperature)
            departures = fit_departures(train_ballots, train, val_ballots, val)
            write_json(self.out / ANNOTATORS, departures)
            note(f"{self.out / ANNOTATORS} holds the ids and departures of {len(departures):,} annotators")
        return temperature

    def predicted(self, split: str) -> np.ndarray:
        """(N, K) by the best epoch."""
        documents, known = self.passages[split], self.head.logits if self.head else {}
        if all(id(passage) in known for chunks in documents for passage in chunks):
            by_chunk = [softmax(np.stack([known[id(passage)] for passage in chunks])) for chunks in documents]
        else:
            by_chunk = chunk_probabilities(self.model, documents, self.hardware)
        return np.stack([self.plan.pool(*document) for document in zip(by_chunk, documents, strict=True)])

    @cached_property
    def model(self) -> Encoder:
        return load_encoder(self.out, len(self.labels)).to(self.hardware.device)
