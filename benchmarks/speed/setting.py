"""What the parts share: the clock, the checkpoints, and transformers' form of a batch."""

import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import stance
from stance.commands.flags import Load
from stance.paper.documents import Document, split_documents
from stance.paper.passages import Passage
from stance.prediction.predictor import Predictor, open_predictor
from stance.settings import Dataset
from stance.tables.corpus import load_corpus

Row = dict[str, str]  # of a table, by its columns' headings


def now() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    elif torch.get_num_threads() == 1:
        return time.process_time()
    return time.perf_counter()


def documents_of(data: Path, split: str) -> list[Document]:
    return split_documents(load_corpus(Dataset(data=str(data))).documents, 0, "text")[split]


def quick_predictor(model: str, data: Path, options: Namespace) -> Predictor:
    """In fp32, on the CPU."""
    folder = options.keep / f"{data.stem}-{Path(model).name}"
    if not (folder / "head.safetensors").exists():
        stance.train(data, folder, recipe="quick", model=model, max_length=options.max_length, splitter="rules")
    return open_predictor(Load(folder, device="cpu", splitter="rules"))


def tokens_in(passages: Sequence[Passage]) -> int:
    return sum(len(passage.ids) for passage in passages)


def padded(passages: Sequence[Passage], has_segments: bool) -> dict[str, np.ndarray]:
    """Each is (B, L)."""
    ids, mask, segments = np.zeros((3, len(passages), max(len(passage.ids) for passage in passages)), dtype=np.int64)
    for row, passage in enumerate(passages):
        ids[row, : len(passage.ids)], mask[row, : len(passage.ids)] = passage.ids, 1
        segments[row, passage.first_segment : len(passage.ids)] = has_segments
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}
