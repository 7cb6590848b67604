"""A study from start to finish: its folder, each run that is still to make, the results and the report."""

import time
from pathlib import Path

from stance.config import Settings
from stance.console import note
from stance.data.cleaning import Corpus
from stance.data.splits import Splits
from stance.errors import InputError, warn
from stance.files import locked, write_json, write_text
from stance.reports.pages import study_report
from stance.reports.results import FailedRun, Results
from stance.reports.tables import markdown_tables
from stance.runs.checkpoint import is_same_work
from stance.runs.experiment import check_model
from stance.runs.record import WorkRecord, check_fits_corpus, differences, read_record, work_record
from stance.studies.grid import VARYING, Run, most_demanding
from stance.studies.results import gather
from stance.studies.runner import RESULT, Runner, drop_run, drop_weights
from stance.studies.stored import changed_models, precedents_of, stored_runs, warn_of_runs_left_out

STUDY = "study.json"
OUTPUTS = ("results.json", "results.md", "report.html")


def conduct_study(
    settings: Settings, grid: list[Run], corpus: Corpus, splits: Splits, out: Path, overwrite: bool
) -> Results:
    """Runs are found by name, so a later command may add seeds, rates or models to the same study."""
    with locked(out):
        earlier = read_record(out / STUDY, WorkRecord) if (out / STUDY).exists() else None
        folders = {run: out / "runs" / run.name for run in grid}
        to_make = [run for run in grid if not (folders[run] / RESULT).exists()]
        stored, resuming = {}, False
        if earlier and is_same_work(
            out, differences(earlier, most_demanding(settings, grid), corpus, VARYING), overwrite
        ):
            stored = stored_runs(out)
            resuming = is_same_work(out, changed_models(to_make, precedents_of(stored)), overwrite)
        if earlier and resuming:
            check_fits_corpus(out / STUDY, earlier, corpus)
            study, by_id = earlier, {document.id: document for document in corpus.documents}
            splits = {split: [by_id[id] for id in ids] for split, ids in earlier["splits"].items()}
        else:
            study, stored, to_make = work_record(settings, corpus, splits, settings.splitter), {}, grid

        note(f"the study has {len(grid)} runs: {len(grid) - len(to_make)} finished, {len(to_make)} to make")
        failed = []
        if to_make:
            runner = Runner(settings, corpus, splits, study["splitter"], precedents_of(stored))
            for run in {run.model: run for run in to_make}.values():
                check_model(run.settings(settings), runner.precedents.get(run.model))
            runner.encode(to_make[0])  # a query that is too long, or a missing stanza, stops the study unwritten
            if not resuming:
                clear(out)
            failed = make_runs(runner, {run: folders[run] for run in to_make}, study, out)

        finished = {run: folder for run, folder in folders.items() if (folder / RESULT).exists()}
        if not finished:
            raise InputError(f"every run failed; the first with: {failed[0]['error']}")
        for folder in finished.values():
            drop_weights(folder)  # where a kill came between a run's result and its clean-up
        results, predictions = gather(study, finished, splits["test"], failed)
        write_json(out / "results.json", results)
        write_text(out / "results.md", markdown_tables(results) + "\n")
        write_text(out / "report.html", study_report(results, settings.data, corpus, splits["test"], predictions))
        warn_of_runs_left_out(stored, grid, out)
        if failed:
            warn(f"{len(failed)} of {len(grid)} runs failed; the same command tries them again")
        return results


def make_runs(runner: Runner, folders: dict[Run, Path], study: WorkRecord, out: Path) -> list[FailedRun]:
    """Returns the runs that failed, each with its error."""
    failed, began = [], time.monotonic()
    write_json(out / STUDY, study)
    for done, (run, folder) in enumerate(folders.items()):
        left = ""
        if done:
            minutes_each = (time.monotonic() - began) / 60 / done
            left = f" (about {minutes_each * (len(folders) - done):.0f} min left)"
        note(f"\nrun {done + 1} of {len(folders)}{left}: {run.name}")
        try:
            splitter = runner.encode(run).splitter
            if splitter != study["splitter"]:
                study["splitter"] = splitter  # 'auto' is settled once, for every later sitting too
                write_json(out / STUDY, study)
            runner.make(run, folder)
            drop_weights(folder)
        except Exception as error:  # whatever stops one run, the others are worth having
            failed.append(FailedRun(**run.keys, error=str(error) or type(error).__name__))
            warn(f"{run.name} failed: {failed[-1]['error']}")
    return failed


def clear(out: Path) -> None:
    for name in OUTPUTS:
        (out / name).unlink(missing_ok=True)
    for folder in (out / "runs").glob("*_seed*_lr*"):
        drop_run(folder)
