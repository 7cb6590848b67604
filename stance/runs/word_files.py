"""A checkpoint's bags of words: one, or one for each fold. The file has hashes and weights, and no text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from stance.console import InputError
from stance.files import replacing
from stance.model.word_model import Vocabulary, WordModel, Words
from stance.runs.checkpoint import RUN, WORDS_FILE
from stance.runs.record import RunRecord, recorded_settings
from stance.scoring.blending import Blend


def write_words(folder: Path, folds: Sequence[Words]) -> None:
    tensors: dict[str, np.ndarray] = {}
    for fold, words in enumerate(folds):
        model, vocabulary = words.model, words.model.vocabulary
        own = {"slots": vocabulary.slots, "rarity": vocabulary.rarity, "weight": model.weight, "bias": model.bias}
        own |= {"shares": words.shares, "blend": np.array([words.blend["encoder"], words.blend["words"]])}
        tensors |= {f"{fold}/{name}": tensor for name, tensor in own.items()}
    if tensors:
        with replacing(folder / WORDS_FILE) as scratch:
            save_file(tensors, scratch)


def read_words(folder: Path, record: RunRecord) -> list[Words]:
    settings, folds = recorded_settings(record), []
    if not settings.words:
        return []
    tensors = load_file(folder / WORDS_FILE)
    try:
        for fold in range(settings.cross_fit or 1):
            slots, rarity, weight, bias, shares, (a, b) = (
                tensors[f"{fold}/{name}"] for name in ("slots", "rarity", "weight", "bias", "shares", "blend")
            )
            vocabulary = Vocabulary(slots, rarity, has_queries=len(weight) > len(slots))
            folds.append(Words(WordModel(vocabulary, weight, bias), shares, Blend(encoder=float(a), words=float(b))))
            if weight.shape != (len(vocabulary), len(record["labels"])) or folds[0].blend != record["blend"]:
                raise ValueError
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{folder / WORDS_FILE} does not fit {RUN}. Restore both, or train anew with train's --overwrite"
        ) from error
    return folds
