"""Each figure stands under its own heading."""

import re

import pytest

from stance.config import Settings
from stance.reports.exports import latex_tables
from stance.reports.pages import confusion_section
from stance.reports.tables import spread
from stance.reports.terminal import show_scores
from tests.helpers import CUES

HEADINGS = {"Acc.": "accuracy", "Prec.": "precision", "Rec.": "recall", "F1": "f1"}


@pytest.fixture
def results(results):
    results["runs"][0]["metrics"] |= {"accuracy": 0.11, "precision": 0.22, "recall": 0.33, "f1": 0.44}
    return results


def test_in_the_terminal(results):
    metrics = results["runs"][0]["metrics"]
    header, row, *_ = show_scores(metrics, Settings()).splitlines()
    assert {key: float(row[header.index(name) :].split()[0]) / 100 for name, key in HEADINGS.items()} == pytest.approx(
        {key: metrics[key] for key in HEADINGS.values()}
    )


def test_over_seeds_a_cell_has_the_mean_and_the_sample_deviation():
    assert spread("f1", [0.1, 0.2, 0.3, None]) == "20.00 ± 10.00" and spread("f1", [0.1]) == "10.00"


def test_the_confusion_tables_rows_are_the_majority_label(results):
    results["runs"] = results["runs"][:1]
    results["runs"][0]["metrics"]["confusion"]["matrix"] = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert re.findall(r">(\d)</div>", confusion_section(results, list(CUES))) == list("123456789")


def test_latex_keeps_users_names_as_text_and_each_row_has_its_columns(results):
    for item in (*results["runs"], *results["comparisons"]):
        item["model"] = r"a_b & 5% \input{x}"
    latex = latex_tables(results)
    assert r"a\_b \& 5\% \textbackslash{}input\{x\}" in latex and r"\input" not in latex
    tables = re.findall(r"\\begin\{tabular\}\{(\w+)\}\\hline\n(.*?)\n\\hline", latex, re.S)
    assert len(tables) == 2 and "$\\pm$" in tables[0][1]
    assert all(row.count(" & ") + 1 == len(columns) for columns, rows in tables for row in rows.split("\n"))


def test_a_single_runs_report_does_not_speak_of_seeds(checkpoint, run, tmp_path):
    run("eval", checkpoint, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Reliability" in page and "seed" not in page.lower()
