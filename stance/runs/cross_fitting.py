"""--cross-fit: a last layer for each fold, fitted without that fold's votes (Zrnic and Candès, 2024).

The same labels can then train the model, score it, and check it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from stance.console import note, silenced
from stance.files import replacing
from stance.runs.checkpoint import FOLDS
from stance.runs.fitting import Fitted, fit
from stance.scoring.personal import in_fold
from stance.scoring.references import Figures
from stance.tables.corpus import Corpus
from stance.tables.folds import cross_fit_splits, fold_by_mark
from stance.training.features import Features
from stance.training.plan import Plan, make_plan


def cross_fit(corpus: Corpus, plan: Plan, features: Features, out: Path) -> Fitted:
    """It writes every fold's layer, and returns the first's, which the checkpoint's own weights then hold."""
    settings, documents = plan.settings, corpus.documents
    folds = []
    for number, splits in enumerate(cross_fit_splits(documents, settings.cross_fit or 0, settings.split_seed), 1):
        further = [d for d in corpus.taught if fold_by_mark(d.text, settings.cross_fit or 0) != number - 1]
        with silenced(True):
            folds.append(fit(make_plan(splits, plan.passages, plan.labels, settings, further), features))
        note(
            f"fold {number}: fitted on {len(documents) - len(splits['test']):,} documents; val loss "
            f"{folds[-1].best['val_loss']:.4f}"
        )

    heads = [fold.head for fold in folds if fold.head]
    tensors = {
        "weight": np.stack([head.weight.numpy() for head in heads]),
        "bias": np.stack([head.bias.numpy() for head in heads]),
        "temperature": np.array([fold.temperature for fold in folds]),
    }
    with replacing(out / FOLDS) as scratch:
        save_file(tensors, scratch)
    departures = {in_fold(n, name): own for n, fold in enumerate(folds, 1) for name, own in fold.departures.items()}
    rivals: dict[str, Figures] = {
        name: {"cross_entropy": float(np.mean([fold.rivals[name]["cross_entropy"] or 0 for fold in folds]))}
        for name in folds[0].rivals
    }
    return replace(folds[0], departures=departures, words=[own for fold in folds for own in fold.words], rivals=rivals)
