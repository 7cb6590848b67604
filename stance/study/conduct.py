"""A study from start to finish: its folder, each run that is still to make, the results and the report."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stance.checkpoint import Record, check_ours, describe_run, read_record, same_work
from stance.config import Settings
from stance.console import InputError, note, warn
from stance.data.cleaning import Corpus
from stance.data.splits import Splits
from stance.experiment import check_model
from stance.files import locked, write_json, write_text
from stance.report.pages import study_report
from stance.report.tables import markdown_tables
from stance.study.grid import VARYING, Run
from stance.study.results import gather
from stance.study.runs import RESULT, Runner, drop_run, drop_weights

STUDY = "study.json"
OUTPUTS = ("results.json", "results.md", "report.html")


def conduct_study(
    settings: Settings, grid: list[Run], corpus: Corpus, splits: Splits, out: Path, overwrite: bool
) -> dict[str, Any]:
    """Runs are found by name, so a later command may add seeds, rates or models to the same study."""
    check_ours(out, STUDY)
    with locked(out):
        study = describe_run(settings, corpus, splits) | {"splitter": settings.splitter}
        del study["finished"]
        earlier = (
            read_record(out / STUDY, {"settings", "data", "splits", "splitter"}) if (out / STUDY).exists() else None
        )
        resuming = earlier is not None and same_work(out, earlier, study, overwrite, VARYING)
        if earlier and resuming:
            study, by_id = earlier, {document.id: document for document in corpus.documents}
            splits = {split: [by_id[id] for id in ids] for split, ids in earlier["splits"].items()}

        folders = {run: out / "runs" / run.name for run in grid}
        to_make = [run for run in grid if not (resuming and (folders[run] / RESULT).exists())]
        note(f"the study has {len(grid)} runs: {len(grid) - len(to_make)} finished, {len(to_make)} to make")
        failed = []
        if to_make:
            runner = Runner(settings, corpus, splits, study["splitter"])
            for run in {run.model: run for run in to_make}.values():
                check_model(run.settings(settings))
            runner.encode(to_make[0])  # a query that is too long, or a missing stanza, stops the study unwritten
            if not resuming:
                clear(out)
            failed = make_runs(runner, {run: folders[run] for run in to_make}, study, out)

        finished = {run: folder for run, folder in folders.items() if (folder / RESULT).exists()}
        if not finished:
            raise InputError(f"every run failed; the first with: {failed[0]['error']}")
        for folder in finished.values():
            drop_weights(folder)  # where a kill came between a run's result and its clean-up
        results, predictions = gather(finished, splits, corpus.labels, settings)
        results["failed"] = failed
        write_json(out / "results.json", results)
        write_text(out / "results.md", markdown_tables(results) + "\n")
        write_text(out / "report.html", study_report(results, settings.data, corpus, splits["test"], predictions))
        if failed:
            warn(f"{len(failed)} of {len(grid)} runs failed; the same command tries them again")
        return results


def make_runs(runner: Runner, folders: dict[Run, Path], study: Record, out: Path) -> list[dict[str, Any]]:
    """Returns the runs that failed, each with its error."""
    failed, began = [], time.monotonic()
    write_json(out / STUDY, study)
    for done, (run, folder) in enumerate(folders.items()):
        left = f" (about {(time.monotonic() - began) / done * (len(folders) - done) / 60:.0f} min left)" if done else ""
        note(f"\nrun {done + 1} of {len(folders)}{left}: {run.name}")
        try:
            if (splitter := runner.encode(run).splitter) != study["splitter"]:
                study["splitter"] = splitter  # 'auto' is settled once, for every later sitting too
                write_json(out / STUDY, study)
            runner.make(run, folder)
            drop_weights(folder)
        except Exception as error:  # whatever stops one run, the others are worth having
            failed.append(asdict(run) | {"error": str(error) or type(error).__name__})
            warn(f"{run.name} failed: {failed[-1]['error']}")
    return failed


def clear(out: Path) -> None:
    for name in OUTPUTS:
        (out / name).unlink(missing_ok=True)
    for folder in (out / "runs").glob("*_seed*_lr*"):
        drop_run(folder)
