"""A study from start to finish: its folder, each run that is still to make, and the results."""

import time
from pathlib import Path

from stance.console import InputError, duration, note, warn
from stance.files import write_json
from stance.model.hub import hub_name
from stance.model.pretrained import read_config
from stance.paper.documents import Splits
from stance.runs.checkpoint import is_same_work
from stance.runs.encoding import check_model
from stance.runs.record import check_fits_corpus, differences, read_record, work_record
from stance.settings import Settings
from stance.studies.folder import RESULT, STUDY, StudyRecord, clear, drop_weights
from stance.studies.forecast import Forecast, forecast_for
from stance.studies.gathering import gather
from stance.studies.grid import MATCHED, VARYING, Run, most_demanding
from stance.studies.results import FailedRun, Results
from stance.studies.runner import Runner
from stance.studies.stored import changed_models, stored_origins, warn_of_runs_left_out
from stance.studies.tested import Tested
from stance.tables.corpus import Corpus, why_untrainable
from stance.tables.folds import fold_splits


def conduct_study(
    settings: Settings, grid: list[Run], corpus: Corpus, splits: Splits, out: Path, overwrite: bool
) -> tuple[Results, list[Tested]]:
    """Runs are found by name, so a later command may add seeds, rates or models to the same study.

    The caller holds the lock on `out`.
    """
    earlier = read_record(out / STUDY, StudyRecord) if (out / STUDY).exists() else None
    folders = {run: out / "runs" / run.name for run in grid}
    to_make = [run for run in grid if not (folders[run] / RESULT).exists()]
    origins, resuming = {}, False
    if earlier and is_same_work(out, study_differences(earlier, settings, grid, corpus), overwrite):
        origins = stored_origins(out)
        resuming = is_same_work(out, changed_models(to_make, origins), overwrite)
    if earlier and resuming:
        check_fits_corpus(out / STUDY, earlier, corpus)
        study, by_id = earlier, {document.id: document for document in corpus.documents}
        study.setdefault("validates_each_pass", not any(out.glob(f"runs/*_{MATCHED}_seed*/*.json")))
        splits = {split: [by_id[id] for id in ids] for split, ids in earlier["splits"].items()}
    else:
        study, origins, to_make = study_record(settings, corpus, splits, grid[0].folds), {}, grid
    splits_of = each_runs_splits(grid, settings, corpus, splits)

    note(f"the study has {len(grid)} runs: {len(grid) - len(to_make)} finished, {len(to_make)} to make")
    failed = []
    if to_make:
        made = [folder for run, folder in folders.items() if run not in to_make]
        runner, configs = Runner(settings, corpus, study, origins, made), {}
        for run in {run.model: run for run in to_make}.values():
            configs[run.model] = read_config(check_model(run.settings(settings), origins.get(hub_name(run.model))))
        runner.encode(to_make[0])  # a query that is too long, or a missing stanza, stops the study unwritten
        if not resuming:
            clear(out)
        work = {run: splits_of[run] for run in to_make}
        failed = make_runs(runner, work, forecast_for(work, settings, corpus.labels, configs), out)

    finished = {run: folder for run, folder in folders.items() if (folder / RESULT).exists()}
    for folder in finished.values():
        drop_weights(folder)  # where a kill came between a run's result and its clean-up
    results, tested = gather(study, settings, corpus, finished, splits_of, failed)
    warn_of_runs_left_out(grid, out)
    if failed:
        warn(f"{len(failed)} of {len(grid)} runs failed; the same command tries them again")
    return results, tested


def study_record(settings: Settings, corpus: Corpus, splits: Splits, folds: int | None) -> StudyRecord:
    if folds:
        splits = {"train": corpus.documents, "val": [], "test": []}
    work = work_record(settings, corpus, splits, settings.splitter, format=2 if folds else 1)
    return StudyRecord(**work, folds=folds, validates_each_pass=True)


def study_differences(earlier: StudyRecord, settings: Settings, grid: list[Run], corpus: Corpus) -> list[str]:
    found = differences(earlier, most_demanding(settings, grid), corpus, VARYING)
    if earlier.get("folds") != grid[0].folds:
        found.append(f"--folds was {earlier.get('folds') or 'not given'}, now {grid[0].folds or 'not given'}")
    return found


def each_runs_splits(grid: list[Run], shared: Settings, corpus: Corpus, splits: Splits) -> dict[Run, Splits]:
    folds: dict[tuple[int, int | None], Splits] = {}
    for run in grid:
        own = run.split_settings(shared)
        if own.fold and (run.seed, run.fold) not in folds:
            folds[run.seed, run.fold] = fold_splits(corpus.documents, own.fold, own.split_seed, own.split_by)
            if problem := why_untrainable(corpus, folds[run.seed, run.fold], own, own.fold):
                raise InputError(problem)
    return {run: folds.get((run.seed, run.fold), splits) for run in grid}


def make_runs(runner: Runner, work: dict[Run, Splits], forecast: Forecast, out: Path) -> list[FailedRun]:
    """Returns the runs that failed, each with its error."""
    failed, study = [], runner.study
    write_json(out / STUDY, study)
    for done, (run, splits) in enumerate(work.items()):
        left, folder, seconds = forecast.seconds_left(), out / "runs" / run.name, None
        note(f"\nrun {done + 1} of {len(work)}{'' if left is None else f' ({duration(left)} left)'}: {run.name}")
        try:
            splitter = runner.encode(run).splitter
            if splitter != study["splitter"]:
                study["splitter"] = splitter  # 'auto' is settled once, for every later sitting too
                write_json(out / STUDY, study)
            began = time.monotonic()
            if "same_as" not in runner.make(run, splits, folder, forecast.size_in_runs_like(run)):
                seconds = time.monotonic() - began
            drop_weights(folder)
        except Exception as error:  # whatever stops one run, the others are worth having
            failed.append(FailedRun(**run.keys, fold=run.fold, error=str(error) or type(error).__name__))
            warn(f"{run.name} failed: {failed[-1]['error']}")
        forecast.record(run, seconds)
    return failed
