"""Each figure stands under its own heading."""

import re

import pytest

from stance.reports.exports import latex_table, latex_tables
from stance.reports.pages import confusion_section
from stance.reports.tables import spread
from stance.reports.terminal import show_scores
from stance.settings import Settings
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


@pytest.mark.parametrize(
    "name, written",
    [("age ≥ 65", r"age $\geq$ 65"), ("Zoe\u0308 in Łódź: “€3”", "Zoë in Łódź: “€3”"), ("a\x7f", "x7f")],
)
def test_what_pdflatex_can_set_asks_for_no_other_engine(name, written):
    latex = latex_table([["Term"], [name]], "l", name, "t")
    assert latex.startswith(r"\begin{table*}") and latex.count(written) == 2


@pytest.mark.parametrize("name, caption, lacking", [("да да", "", "д а"), ("a", "Plan 👍", "👍"), ("Wałęsa", "", "ę")])
def test_a_table_that_would_stop_pdflatex_opens_with_the_engine_that_it_needs(name, caption, lacking):
    comment, table = latex_table([["Term"], [name]], "l", caption, "t").split("\n", 1)
    assert re.fullmatch(f"% .*LuaLaTeX.*: {lacking}", comment) and name in table and caption in table


def test_200_rows_stand_in_floats_that_fit_a_page_each_with_its_head_and_its_own_label():
    latex = latex_table([["Term"], *([f"row {n}"] for n in range(200))], "l", "Outlets.", "t")
    floats = latex.split(r"\begin{table*}")[1:]
    assert [(own.count("Term"), own.count("row ")) for own in floats] == [(1, 40)] * 5
    assert re.findall(r"row (\d+)", latex) == [str(n) for n in range(200)]
    labels = re.findall(r"\\label\{(.*?)\}", latex)
    assert labels[0] == "tab:t" and len(set(labels)) == 5


def test_a_single_runs_report_does_not_speak_of_seeds(checkpoint, run, tmp_path):
    run("eval", checkpoint, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Reliability" in page and "seed" not in page.lower()
