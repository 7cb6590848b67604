"""Without fine-tuning, the encoder reads each document once, and every fold and approach fits a layer to that."""

import time
from pathlib import Path

import torch

from stance.console import duration, note
from stance.model.hardware import Hardware
from stance.model.inference import features_of, read_passages
from stance.model.prepared import prepared
from stance.model.pretrained import has_pooler, load_encoder
from stance.text.passages import Passage
from stance.training.head import Features, FittedHead, check_finite, choose_head, with_logits
from stance.training.recipe import Plan

TIMED_PASSAGES = 40


class FrozenEncoder:
    def __init__(
        self, base: Path, passages: list[Passage], labels: int, hardware: Hardware, study_size: float | None
    ) -> None:
        """`study_size` is the reading that the study has to do, counted in readings of these passages."""
        self.base, self.labels, self.hardware, self.has_pooler = base, labels, hardware, has_pooler(base)
        self.model = prepared(load_encoder(base, labels, new_head_seed=0).to(hardware.device), hardware)
        first, rest = passages[:TIMED_PASSAGES], sorted(passages[TIMED_PASSAGES:], key=lambda p: len(p.ids))
        self.passages, self.heads = first + rest, dict[str, FittedHead]()

        began = time.monotonic()
        summaries = read_passages(self.model, first, hardware, as_summaries=True)
        if study_size:
            share_read = sum(len(p.ids) for p in first) / sum(len(p.ids) for p in passages)
            seconds = (time.monotonic() - began) * (study_size / share_read - 1)
            note(f"at this rate, expect the study to take {duration(seconds)} to read, and then a little for each run")
        self.summaries = torch.cat([summaries, read_passages(self.model, rest, hardware, as_summaries=True)])

    def features(self, seed: int) -> Features:
        model = self.model if self.has_pooler else load_encoder(self.base, self.labels, seed).to(self.hardware.device)
        features = dict(zip(map(id, self.passages), features_of(model, self.summaries, self.hardware), strict=True))
        check_finite(features)
        return features

    def head(self, plan: Plan, seed: int, signature: str) -> FittedHead:
        """`personal` has `soft`'s signature here, and so its layer."""
        features = self.features(seed)
        if signature not in self.heads:
            self.heads[signature] = choose_head(features, plan.examples, plan.validation, plan.pool)
        return with_logits(self.heads[signature], features)
