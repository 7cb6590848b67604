"""The files that a study leaves for its reader."""

from pathlib import Path

from stance.data.cleaning import Corpus
from stance.files import write_json, write_text
from stance.reports.exports import latex_tables, markdown_report
from stance.reports.pages import study_report
from stance.studies.results import Results
from stance.studies.review import write_review
from stance.studies.tested import Tested


def write_study_files(results: Results, tested: list[Tested], source: str | None, corpus: Corpus, out: Path) -> None:
    documents, predictions = tested[0].documents, [found.predictions for found in tested]
    write_json(out / "results.json", results)
    write_text(out / "results.md", markdown_report(results) + "\n")
    write_text(out / "results.tex", latex_tables(results))
    write_text(out / "report.html", study_report(results, source, corpus, documents, predictions))
    if results["folds"]:
        write_review(out / "review.csv", corpus, [found.trial for found in tested])
