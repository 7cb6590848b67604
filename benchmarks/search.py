"""Variations on `--recipe best`, each scored by validation cross-entropy after the temperature. No test set is read.

Every variation starts from the same fitted last layer. Its interval is over the validation documents, paired with
`best`'s. Those that the product has no flag for are built here.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel

from benchmarks.common import parser_with_data
from stance.cli.main import limit_kernel_cache
from stance.config import BEST, Settings, overridden
from stance.data.loading import load_corpus
from stance.data.splits import Splits, split_documents
from stance.model.hardware import Hardware, choose_hardware
from stance.model.hub import model_folder
from stance.model.inference import chunk_probabilities
from stance.model.kinds import Encoder
from stance.model.pretrained import load_encoder
from stance.runs.experiment import encode_splits
from stance.scoring.calibration import fit_temperature, tempered
from stance.text.sentences import Splitter
from stance.training.distributed import ONE_PROCESS
from stance.training.head import FittedHead, fit_head, soften_head
from stance.training.loop import State, fine_tune
from stance.training.recipe import Plan, make_plan, starting_state


@dataclass(frozen=True)
class Variation:
    flags: Mapping[str, object] = field(default_factory=dict)
    decay: float = 1.0  # each layer's rate, as a share of that of the layer above it
    frozen_layers: int = 0  # counted from the input
    averages: bool = False  # also score the mean of the last epoch's weights


VARIATIONS = {
    "best": Variation(averages=True),
    "another-seed": Variation({"seed": 1}, averages=True),
    "lower-half-frozen": Variation({"lr": 4e-5}, frozen_layers=6),
    "rate-1e-5": Variation({"lr": 1e-5}),
    "rate-5e-5": Variation({"lr": 5e-5}),
    "rate-falls-by-layer": Variation({"lr": 5e-5}, decay=0.8),
    "four-epochs": Variation({"epochs": 4}),
}


def document_losses(model: Encoder, plan: Plan, hardware: Hardware) -> np.ndarray:
    by_chunk = chunk_probabilities(model, [document.passages for document in plan.validation], hardware)
    pooled = np.stack([plan.pool(p, document.passages) for p, document in zip(by_chunk, plan.validation, strict=True)])
    votes = np.stack([document.target for document in plan.validation])
    calibrated = tempered(pooled, fit_temperature(pooled, votes))
    return -(votes / votes.sum(1, keepdims=True) * np.log(calibrated)).sum(1)


def set_rates_by_layer(state: State, variation: Variation) -> None:
    """The loop sets the first group's rate, which is the head's. Each layer's follows from it."""
    model, layers = state.model, state.model.layers
    head = [*model.pooler.parameters(), *model.classifier.parameters()]
    above = {id(parameter) for parameter in (*head, *layers.parameters())}
    below = [parameter for parameter in model.parameters() if id(parameter) not in above]
    groups = [head, *(list(layer.parameters()) for layer in layers[::-1]), below]
    if variation.frozen_layers:
        for parameter in sum(groups[-1 - variation.frozen_layers :], []):
            parameter.requires_grad_(False)
    state.optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.0, fused=True)

    def follow(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for depth, group in enumerate(optimizer.param_groups):
            group["lr"] = optimizer.param_groups[0]["lr"] * variation.decay**depth

    state.optimizer.register_step_pre_hook(follow)


def prepare(splits: Splits, labels: list[str], settings: Settings, hardware: Hardware) -> tuple[Plan, State]:
    passages = encode_splits(splits, settings, Splitter("rules", "en")).passages
    plan = make_plan(splits, passages, labels, settings)
    model = load_encoder(model_folder(settings.model), len(labels), settings.seed)
    return plan, starting_state(model, plan, settings, hardware)


def frozen(splits: Splits, labels: list[str], settings: Settings, hardware: Hardware) -> tuple[FittedHead, np.ndarray]:
    plan, state = prepare(splits, labels, settings, hardware)
    head = fit_head(state.model, plan.examples, plan.validation, plan.pool, hardware, ONE_PROCESS)
    return head, document_losses(state.model, plan, hardware)


def fine_tuned(
    splits: Splits, labels: list[str], settings: Settings, hardware: Hardware, head: FittedHead, variation: Variation
) -> dict[str, np.ndarray]:
    """The losses of the best epoch, and of the averaged weights."""
    settings = overridden(settings, variation.flags)
    plan, state = prepare(splits, labels, settings, hardware)
    state.model.classifier.load_state_dict({"weight": head.weight, "bias": head.bias})
    if settings.soften_head:
        soften_head(state.model)
    set_rates_by_layer(state, variation)
    average = AveragedModel(state.model) if variation.averages else None
    examples: list[Any] = plan.examples
    found = {}
    for _ in fine_tune(state, examples, plan.validation, settings, hardware, ONE_PROCESS, plan.gradient, plan.pool):
        if average and state.step > plan.steps * (1 - 1 / settings.epochs):
            average.update_parameters(state.model)
        if state.just_validated and state.log[-1] is min(state.log, key=lambda epoch: epoch["val_loss"]):
            found[""] = document_losses(state.model, plan, hardware)
    if average:
        mean_model: Any = average.module
        found[", averaged"] = document_losses(mean_model, plan, hardware)
    return found


def show(name: str, losses: np.ndarray, reference: np.ndarray, began: float) -> None:
    gaps = losses - reference
    margin = 1.96 * gaps.std(ddof=1) / len(gaps) ** 0.5
    print(
        f"{name:32} {losses.mean():.3f}  {gaps.mean():+.3f} ± {margin:.3f}  {time.monotonic() - began:.0f} s",
        flush=True,
    )


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--documents", type=int, default=400, help="to train on, drawn at random")
    parser.add_argument("--validation", type=int, default=200)
    parser.add_argument("--variations", nargs="*", default=list(VARIATIONS), choices=list(VARIATIONS))
    parser.add_argument("--queries", nargs="+", default=[], help="also fit the last layer with each, against the first")
    parser.add_argument("--no-soften-head", dest="soften_head", action="store_false")
    options = parser.parse_args()
    limit_kernel_cache()
    settings = overridden(Settings(data=options.data), BEST | {"soften_head": options.soften_head})
    hardware, corpus, random = choose_hardware(settings), load_corpus(settings), np.random.default_rng(0)
    whole = split_documents(corpus.documents, 0, "text")
    sizes = {"train": options.documents, "val": options.validation}
    splits = {name: [whole[name][i] for i in random.permutation(len(whole[name]))[:n]] for name, n in sizes.items()}

    results: list[np.ndarray] = []
    if options.variations:
        began = time.monotonic()
        head, losses = frozen(splits, corpus.labels, settings, hardware)
        show("quick", losses, losses, began)
    for name in options.variations:
        began = time.monotonic()
        for suffix, losses in fine_tuned(splits, corpus.labels, settings, hardware, head, VARIATIONS[name]).items():
            results.append(losses)
            show(name + suffix, losses, results[0], began)

    results = []
    for query in options.queries:
        began = time.monotonic()
        asked = {name: [replace(document, query=query) for document in members] for name, members in splits.items()}
        results.append(frozen(asked, corpus.labels, settings, hardware)[1])
        show(repr(query), results[-1], results[0], began)


if __name__ == "__main__":
    main()
