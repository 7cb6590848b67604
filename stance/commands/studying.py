"""`study`: a grid of runs, compared."""

import os

from stance.commands import Result, titled
from stance.commands.training import TRAINING, training_data
from stance.console import InputError, note
from stance.files import locked, model_path, write_json, write_text
from stance.reports.blocks import as_html, as_latex, as_markdown, as_text
from stance.reports.studies import caveats, study_blocks, study_page, table_blocks
from stance.runs.checkpoint import check_ours
from stance.runs.presets import settings_for, warn_of_idle_options, warn_of_language
from stance.settings import Options
from stance.studies.conduct import conduct_study
from stance.studies.folder import STUDY
from stance.studies.grid import VARYING, check_tests_are_unseen, make_grid, most_demanding, warn_of_grid
from stance.studies.review import write_review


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
        page = study_page(results, corpus.documents, tested[0].documents, [own.predictions for own in tested])
        write_json(out / "results.json", results)
        write_text(out / "results.md", as_markdown(study_blocks(results)))
        write_text(out / "results.tex", as_latex(table_blocks(results, caveats(results))))
        write_text(out / "report.html", as_html(titled("Stance report", settings.source), page))
        if results["folds"]:
            write_review(out / "review.csv", corpus, [own.trial for own in tested])
    review = ", review.csv and " if results["folds"] else " and "
    note(f"wrote results.json, results.md, results.tex{review}report.html in {out}")
    return Result(results, lambda: as_text(study_blocks(results)), status=2 if results["failed"] else 0)
