"""Without fine-tuning, the encoder reads each document once, and every fold and approach fits a layer to that."""

import time
from pathlib import Path

import torch

from stance.console import duration, note
from stance.model.hardware import Hardware
from stance.model.inference import features_of, read_passages
from stance.model.prepared import prepared
from stance.model.pretrained import has_pooler, load_encoder
from stance.training.features import Features, as_features
from stance.training.plan import Passages

TIMED_PASSAGES = 40


class FrozenEncoder:
    def __init__(
        self, base: Path, passages: Passages, labels: int, hardware: Hardware, study_size: float | None
    ) -> None:
        """`study_size` is the reading that the study has to do, counted in readings of these passages."""
        self.base, self.passages, self.labels, self.hardware = base, passages, labels, hardware
        self.has_pooler = has_pooler(base)
        self.model = prepared(load_encoder(base, labels, new_head_seed=0).to(hardware.device), hardware)
        in_order = [passage for chunks in passages.values() for passage in chunks]
        lengths = [len(passage.ids) for passage in in_order]
        self.summaries = torch.empty(len(in_order), self.model.classifier.in_features)

        began = time.monotonic()
        self.summaries[:TIMED_PASSAGES] = read_passages(
            self.model, in_order[:TIMED_PASSAGES], hardware, as_summaries=True
        )
        if study_size:
            share_read = sum(lengths[:TIMED_PASSAGES]) / sum(lengths)
            seconds = (time.monotonic() - began) * (study_size / share_read - 1)
            note(f"at this rate, expect the study to take {duration(seconds)} to read, and then a little for each run")
        self.summaries[TIMED_PASSAGES:] = read_passages(
            self.model, in_order[TIMED_PASSAGES:], hardware, as_summaries=True
        )

    def features(self, seed: int) -> Features:
        model = self.model if self.has_pooler else load_encoder(self.base, self.labels, seed).to(self.hardware.device)
        return as_features(features_of(model, self.summaries, self.hardware), self.passages)
