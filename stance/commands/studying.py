"""`study`: a grid of runs, compared."""

import os

from stance.commands import Result, titled
from stance.commands.training import settings_and_corpus, splits_for
from stance.console import InputError, note
from stance.files import model_path, write_json, write_text
from stance.jobs import claimed
from stance.reports.blocks import as_html, as_latex, as_markdown, as_text
from stance.reports.studies import caveats, study_blocks, study_page, table_blocks
from stance.settings import SAMPLE_PRESET, Options
from stance.studies.conduct import STUDY, StudyRecord, conduct_study, write_review
from stance.studies.grid import make_grid, most_demanding


def study(given: Options) -> Result:
    out = model_path(given.get("out", "study"))
    if "LOCAL_RANK" in os.environ:
        raise InputError("a study runs in one process. Start it without torchrun")
    with claimed(out / STUDY, StudyRecord, given.get("overwrite", False)) as job:
        settings, preset, corpus = settings_and_corpus(job, given)
        grid = make_grid(given, preset if "data" in given else {**SAMPLE_PRESET, **preset}, settings)
        splits = splits_for(most_demanding(grid[0].split_settings(settings), grid), corpus)
        results, tested = conduct_study(job, settings, preset, grid, corpus, splits)
        if tested:
            page = study_page(results, corpus.documents, tested[0].documents, [own.predictions for own in tested])
            write_json(out / "results.json", results)
            write_text(out / "results.md", as_markdown(study_blocks(results)))
            write_text(out / "results.tex", as_latex(table_blocks(results, caveats(results))))
            write_text(out / "report.html", as_html(titled("Stance report", settings.source), page))
            if results["folds"]:
                write_review(out / "review.csv", corpus, [own.trial for own in tested])
            review = ", review.csv" if results["folds"] else ""
            note(f"wrote results.json, results.md, results.tex{review} and report.html in {out}")
    return Result(results, lambda: as_text(study_blocks(results)), status=2 if results["failed"] else 0)
