"""A study's stored predictions -> results.json."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from statistics import mode

import numpy as np

from stance.console import InputError, warn
from stance.numerics import defined
from stance.paper.documents import Splits, vote_counts
from stance.prediction.outcomes import bootstrap_groups
from stance.prediction.warnings import weak_intervals
from stance.runs.editions import SAMPLE_PRESET
from stance.scoring.references import Figures, figures_of
from stance.settings import SPLITS, Settings, shared_approach, spelled
from stance.studies.comparisons import Trial, all_comparisons
from stance.studies.folder import RunResult, StudyRecord, read_result
from stance.studies.grid import MATCHED, Cell, Run
from stance.studies.results import FailedRun, Results, ScoredRun, SearchedRun, build_results
from stance.studies.tested import Tested, read_tested
from stance.tables.corpus import Corpus
from stance.training.words import fit_words


def choose_rates(losses: dict[Run, float]) -> list[Run]:
    """In each cell, the runs of the rate with the lowest mean validation loss. A rate that lost runs comes last.

    A fold chooses alone: the others validate on documents that it tests.
    """
    cells: dict[object, dict[float, list[Run]]] = {}
    for run in losses:
        choosers = (run.cell, run.seed, run.fold) if run.fold else run.cell
        cells.setdefault(choosers, {}).setdefault(run.lr, []).append(run)

    def rank(runs: list[Run]) -> tuple[int, float]:
        return -len(runs), float(np.mean([losses[run] for run in runs]))

    return [run for rates in cells.values() for run in min(rates.values(), key=rank)]


def gather(
    study: StudyRecord,
    shared: Settings,
    corpus: Corpus,
    folders: dict[Run, Path],
    splits: Mapping[Run, Splits],
    failed: list[FailedRun],
) -> tuple[Results, list[Tested]]:
    """results.json, and what each of its `runs` predicted. A rate that is not chosen is never scored on test."""
    stored = {run: read_result(folder) for run, folder in folders.items()}
    losses = {run: result["best"]["val_loss"] for run, result in stored.items()}
    by_seed: dict[tuple[Cell, int], list[Run]] = {}
    for run in choose_rates(losses):
        by_seed.setdefault((run.cell, run.seed), []).append(run)
    whole = [runs for runs in by_seed.values() if len(runs) == (study.get("folds") or 1)]
    if not whole:
        which = "every system has a fold that" if folders else "every run"
        raise InputError(f"{which} failed; the first with: {failed[0]['error']}")

    documents = corpus.documents if study.get("folds") else splits[whole[0][0]]["test"]
    scored, tested = [], []
    systems: dict[Cell, dict[int, Trial]] = {}
    for runs in whole:
        found = read_tested({run: folders[run] for run in runs}, splits, documents, corpus.labels, shared.split_by)
        tested.append(found)
        systems.setdefault(runs[0].cell, {})[runs[0].seed] = found.trial
        _, untempered, _, calibrated = found.trial.figures(np.ones(len(documents)))
        scored.append(
            ScoredRun(
                **replace(runs[0], lr=mode(run.lr for run in runs)).keys,
                steps=round(np.mean([stored[run]["steps"] for run in runs])),
                metrics=found.scores,
                untempered_cross_entropy=untempered,
                calibrated_cross_entropy=defined(calibrated),
            )
        )
    groups = bootstrap_groups(documents, shared.split_by)
    if cause := weak_intervals(scored[0]["metrics"], groups, shared.split_by)[1]:
        warn(f"{cause}. Expect them to be too narrow")
    shared = replace(shared, splitter=study["splitter"])
    search = [
        SearchedRun(**run.keys, fold=run.fold, val_loss=loss, command=train_command(run, shared, stored[run]))
        for run, loss in losses.items()
    ]
    comparisons, notes = all_comparisons(systems, groups), notes_on(study, corpus, stored)
    results = build_results(study, scored, comparisons, search, failed, study.get("folds"), notes)
    on_every_vote = [
        run["metrics"]["references"] for run in scored if shared_approach(run["approach"]) in ("soft", "multi")
    ]
    words = next((own["bag-of-words"] for own in on_every_vote if "bag-of-words" in own and not shared.balance), None)
    words = words or bag_of_words([splits[run] for run in whole[0]], corpus.labels)
    results["references"] = results["references"] | {"bag-of-words": words}
    return results, tested


def bag_of_words(folds: list[Splits], labels: list[str]) -> Figures:
    """The scores of that model alone, fitted to every training vote."""
    probabilities, votes = [], []
    for splits in folds:
        train, val, test = (vote_counts(splits[split], labels) for split in SPLITS)
        probabilities.append(fit_words(splits["train"], train, splits["val"], val).probabilities(splits["test"]))
        votes.append(test)
    return figures_of(np.concatenate(probabilities), np.concatenate(votes))


def train_command(run: Run, shared: Settings, result: RunResult) -> str:
    """It spells out every setting that is not the default, and so depends on no recipe or preset."""
    settings = replace(
        run.settings(shared), data=shared.source, recipe="paper", precision=result["hardware"]["precision"]
    )
    if run.approach == MATCHED and result["steps"]:
        settings = replace(settings, max_steps=result["steps"], epochs=result.get("epochs", settings.epochs))
    flags = {
        name: value
        for name, value in asdict(settings).items()
        if value not in (getattr(Settings, name), []) or (settings.data is None and name in SAMPLE_PRESET)
    }
    return f"python -m stance train {spelled(flags | {'out': run.name})}"


def notes_on(study: StudyRecord, corpus: Corpus, stored: dict[Run, RunResult]) -> list[str]:
    notes = []
    if study.get("folds") and any(document.split for document in corpus.documents):
        notes.append("The data's own splits were set aside, so these scores are not comparable with scores on them.")
    matched = [result for run, result in stored.items() if run.approach == MATCHED]
    if matched and not (study["validates_each_pass"] and all("epochs" in result for result in matched)):
        notes.append(
            f"{MATCHED} follows the rule of release 1.0.0, which made runs of this study: it is validated no more "
            "often than the others, and may have overfitted by then. A new study validates it after each pass."
        )
    if copies := [run for run, result in stored.items() if "same_as" in result]:
        approaches = ", ".join(dict.fromkeys(run.approach for run in copies))
        reason = "would have been identical to another"
        if all(len(document.votes) == 1 for document in corpus.documents):
            reason += ": with one vote a document, the approaches are the same"
        notes.append(f"Not trained again: {len(copies)} of the {len(stored)} runs ({approaches}), as each {reason}.")
    return notes
