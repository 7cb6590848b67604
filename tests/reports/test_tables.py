"""Each figure stands under its own heading."""

import json
import re

import pytest

from stance.config import Settings
from stance.reports.pages import confusion_section
from stance.reports.tables import spread
from stance.reports.terminal import show_scores
from tests.helpers import CUES, ROOT

HEADINGS = {"Acc.": "accuracy", "Prec.": "precision", "Rec.": "recall", "F1": "f1"}


@pytest.fixture
def results():
    results = json.loads((ROOT / "tests/format-1/study/results.json").read_text())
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
