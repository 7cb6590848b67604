"""`study`: a grid of runs, compared."""

import os

from stance.commands import Result
from stance.commands.training import TRAINING, training_data
from stance.console import InputError, note
from stance.files import locked, model_path
from stance.reports.exports import markdown_report
from stance.reports.study_files import write_study_files
from stance.runs.checkpoint import check_ours
from stance.runs.presets import settings_for, warn_of_idle_options, warn_of_language
from stance.settings import Options
from stance.studies.conduct import conduct_study
from stance.studies.folder import STUDY
from stance.studies.grid import VARYING, check_tests_are_unseen, make_grid, most_demanding, warn_of_grid


def study(given: Options) -> Result:
    out, overwrite = model_path(given.get("out", "study")), given.get("overwrite", False)
    if "LOCAL_RANK" in os.environ:
        raise InputError("a study runs in one process. Start it without torchrun")
    check_ours(out, STUDY)
    settings, preset = settings_for(given, record=out / STUDY, varying=VARYING)
    grid = make_grid(given, preset)
    warn_of_language(settings, (run.model for run in grid))
    warn_of_idle_options(settings, given)
    warn_of_grid(settings, grid)
    demanding = most_demanding(grid[0].split_settings(settings), grid)
    corpus, splits = training_data(demanding, None if overwrite else out / STUDY)
    if overwrite or not (out / STUDY).exists():  # a stored study must still open
        check_tests_are_unseen(corpus, {"test": corpus.documents} if given.get("folds") else splits, grid)
    with TRAINING, locked(out):
        results, tested = conduct_study(settings, grid, corpus, splits, out, overwrite)
        write_study_files(results, tested, settings.source, corpus, out)
    review = ", review.csv and " if results["folds"] else " and "
    note(f"wrote results.json, results.md, results.tex{review}report.html in {out}")
    return Result(results, lambda: markdown_report(results), status=2 if results["failed"] else 0)
