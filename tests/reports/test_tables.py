"""Each figure stands under its own heading."""

import re

import pytest

from stance.reports.blocks import as_latex, as_text
from stance.reports.predictions import confusion_table, scores_blocks, spread
from stance.reports.studies import caveats, table_blocks

HEADINGS = {"Acc.": "accuracy", "Prec.": "precision", "Rec.": "recall", "F1": "f1"}


@pytest.fixture
def results(results):
    results["runs"][0]["metrics"] |= {"accuracy": 0.11, "precision": 0.22, "recall": 0.33, "f1": 0.44}
    return results


def test_in_the_terminal(results):
    metrics = results["runs"][0]["metrics"]
    header, row, *_ = as_text(scores_blocks(metrics, "multi", "minilm", True)).splitlines()
    assert {key: float(row[header.index(name) :].split()[0]) / 100 for name, key in HEADINGS.items()} == pytest.approx(
        {key: metrics[key] for key in HEADINGS.values()}
    )


def test_over_seeds_a_cell_has_the_mean_and_the_sample_deviation():
    seeds = [{"f1": f1} for f1 in (0.1, 0.2, 0.3, None)]
    assert spread(seeds, "f1") == "20.00 ± 10.00" and spread(seeds[:1], "f1") == "10.00"


def test_the_confusion_tables_rows_are_the_majority_label():
    table = confusion_table("", [{"confusion": {"labels": ["a", "b"], "matrix": [[1, 2], [3, 4]]}}])
    assert [list(map(str, row)) for row in table.rows] == [["", "a", "b"], ["a", "1", "2"], ["b", "3", "4"]]


def test_latex_keeps_users_names_as_text_and_each_row_has_its_columns(results):
    for item in (*results["runs"], *results["comparisons"]):
        item["model"] = r"a_b & 5% \input{x}"
    results["notes"] = ["A caveat."]
    latex = as_latex(table_blocks(results, caveats(results)))
    assert r"a\_b \& 5\% \textbackslash{}input\{x\}" in latex and r"\input" not in latex
    tables = re.findall(r"\\begin\{tabular\}\{(\w+)\}\\hline\n(.*?)\n\\hline\n\\end", latex, re.S)
    assert len(tables) == 3 and "A caveat." in latex and "$\\pm$" in tables[0][1]
    assert all(
        row.count(" & ") + 1 == len(columns)
        for columns, rows in tables
        for row in rows.replace("\\hline\n", "").split("\n")
    )


def test_a_single_runs_report_does_not_speak_of_seeds(checkpoint, run, tmp_path):
    run("eval", checkpoint, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Reliability" in page and "seed" not in page.lower()
