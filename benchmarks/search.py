"""Variations on `--recipe best`, cross-validated on the training and validation documents. No test set is read.

A fold trains on four fifths of them, with a seed of its own. Its score is the cross-entropy of the best epoch on the
other fifth, after the temperature. Variations that the product has no flag for are built here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from stance.training.distributed import ONE_PROCESS
from stance.training.head import fit_head, soften_head
from stance.training.log import best_epoch
from stance.training.plan import starting_state
from torch.optim.swa_utils import AveragedModel

from benchmarks.common import parser_with_data
from stance.cli import tune_for_cpus
from stance.paper.bert import Encoder
from stance.paper.documents import Document, Splits, by_text, draw, split_documents
from stance.paper.hardware import Hardware, choose_hardware
from stance.paper.inference import chunk_probabilities
from stance.paper.loop import State, fine_tune
from stance.paper.perspectives import Plan, make_plan
from stance.paper.pretrained import load_encoder, model_folder
from stance.paper.sentences import Splitter
from stance.recipes.fitting import fit_temperature
from stance.recipes.head import tempered
from stance.recipes.settings import BEST, QUICK, Settings
from stance.runs.recipe import read_features
from stance.runs.run import encode_corpus
from stance.settings import overridden
from stance.tables.corpus import load_corpus

FOLDS = 5


@dataclass(frozen=True)
class Variation:
    flags: Mapping[str, object] = field(default_factory=dict)
    recipe: Mapping[str, object] = field(default_factory=lambda: BEST)
    decay: float = 1.0  # each layer's rate, as a share of that of the layer above it
    averages: bool = False  # keep the mean of the last epoch's weights


ALL_LAYERS = {"freeze_lower_half": False, "lr": 2e-5}
LONG = {"chunk_size": None, "batch_size": 8}
PAPER = {"approach": "soft", "chunk": True}
VARIATIONS = {
    "best": Variation(),
    "quick": Variation(recipe=QUICK),
    "another-seed": Variation({"seed": 100}),
    "all-layers": Variation(ALL_LAYERS),
    "pooled": Variation({"pool_logits": True}),
    "pooled-all-layers": Variation({**ALL_LAYERS, "pool_logits": True}),
    "long-chunks": Variation(LONG),
    "pooled-long-chunks": Variation({**LONG, "pool_logits": True}),
    "rate-2e-5": Variation({"lr": 2e-5}),
    "rate-8e-5": Variation({"lr": 8e-5}),
    "rate-falls-by-layer": Variation({**ALL_LAYERS, "lr": 5e-5}, decay=0.8),
    "four-epochs": Variation({"epochs": 4}),
    "dropout": Variation({"dropout": True}),
    "averaged": Variation(averages=True),
    "minilm": Variation({"model": "minilm"}, PAPER),
    "modernbert-chunked": Variation({"model": "modernbert"}, PAPER),
    "modernbert-cut": Variation({"model": "modernbert", "chunk": False}, PAPER),
    "modernbert-whole": Variation({"model": "modernbert", "max_length": 4096}, PAPER),
}


def open_documents(settings: Settings, most: int) -> tuple[list[Document], list[str]]:
    """Up to `most` of those outside the test set, and the labels."""
    corpus = load_corpus(settings)
    splits = split_documents(corpus.documents, 0, "text")
    documents = splits["train"] + splits["val"]
    return [documents[i] for i in np.random.default_rng(0).permutation(len(documents))[:most]], corpus.labels


def fold_of(documents: list[Document], fold: int) -> Splits:
    texts = by_text(documents)
    place = draw(texts, "text", {str(number): 1.0 for number in range(FOLDS)}, 0)
    splits: Splits = {"train": [], "val": []}
    for text, group in texts.items():
        splits["val" if place[text] == str(fold) else "train"] += group
    return splits


def calibrated_loss(model: Encoder, plan: Plan, hardware: Hardware) -> float:
    by_chunk = chunk_probabilities(model, [document.passages for document in plan.validation], hardware)
    pooled = np.stack([plan.pool(p, document.passages) for p, document in zip(by_chunk, plan.validation, strict=True)])
    votes = np.stack([document.target for document in plan.validation])
    calibrated = tempered(pooled, fit_temperature(pooled, votes))
    return float(-(votes / votes.sum(1, keepdims=True) * np.log(calibrated)).sum(1).mean())


def set_rates_by_layer(state: State, decay: float) -> None:
    """The loop sets the first group's rate, which is the head's. Each layer's follows from it."""
    model, layers = state.model, state.model.layers
    head = [*model.pooler.parameters(), *model.classifier.parameters()]
    above = {id(parameter) for parameter in (*head, *layers.parameters())}
    below = [parameter for parameter in model.parameters() if id(parameter) not in above]
    groups = [head, *(list(layer.parameters()) for layer in layers[::-1]), below]
    state.optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.0, fused=True)

    def follow(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for depth, group in enumerate(optimizer.param_groups):
            group["lr"] = optimizer.param_groups[0]["lr"] * decay**depth

    state.optimizer.register_step_pre_hook(follow)


def trial(documents: list[Document], labels: list[str], fold: int, variation: Variation, hardware: Hardware) -> float:
    settings = overridden(Settings(seed=fold), {**variation.recipe, "words": False, **variation.flags})
    splits = fold_of(documents, fold)
    plan = make_plan(splits, encode_corpus(documents, settings, Splitter("rules", "en")).passages, labels, settings)
    model = load_encoder(model_folder(settings.model), len(labels), settings.seed)
    state = starting_state(model, plan, hardware)

    score = np.inf
    if settings.fit_head:
        head = fit_head(read_features(model, plan.passages_to_learn, hardware, ONE_PROCESS), plan)
        model.classifier.load_state_dict({"weight": head.weight, "bias": head.bias})
        state.log.append(head.losses)
        score = calibrated_loss(model, plan, hardware)
    if not settings.fine_tune:
        return score
    if settings.soften_head:
        soften_head(model)
    if variation.decay != 1:
        set_rates_by_layer(state, variation.decay)
    average: Any = AveragedModel(model) if variation.averages else None
    examples: list[Any] = plan.examples
    for _ in fine_tune(state, examples, plan.validation, settings, hardware, ONE_PROCESS, plan.gradient, plan.pool):
        if average and state.step > plan.steps * (1 - 1 / settings.epochs):
            average.update_parameters(model)
        if state.just_validated and state.log[-1] is best_epoch(state.log):
            score = calibrated_loss(model, plan, hardware)
    return calibrated_loss(average.module, plan, hardware) if average else score


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--documents", type=int, default=2000, help="at most, drawn at random")
    parser.add_argument("--folds", type=int, default=FOLDS, choices=range(1, FOLDS + 1), help="how many to run")
    parser.add_argument("--variations", nargs="+", default=list(VARIATIONS), choices=list(VARIATIONS))
    parser.add_argument("--query", help="in the place of every document's own")
    options = parser.parse_args()
    tune_for_cpus()
    settings = Settings(data=options.data)
    (documents, labels), hardware = open_documents(settings, options.documents), choose_hardware(settings)
    if options.query:
        documents = [replace(document, query=options.query) for document in documents]
    for name in options.variations:
        scores = [trial(documents, labels, fold, VARIATIONS[name], hardware) for fold in range(options.folds)]
        print(f"{name:28} {np.mean(scores):.3f}  by fold: {' '.join(f'{score:.3f}' for score in scores)}", flush=True)


if __name__ == "__main__":
    main()
