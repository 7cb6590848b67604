"""A report's sentences agree with the verdicts and the figures behind them."""

import json

import numpy as np
import pytest

from stance.reports.findings import findings
from stance.reports.tables import comparison_rows
from stance.studies.comparisons import HIGHER_IS_BETTER, Estimate, compare
from tests.helpers import ROOT

QUESTIONS = {"baseline-matched": "Do the votes beat", "baseline": "What beats", "soft": "Does chunking beat"}


@pytest.fixture
def results():
    return json.loads((ROOT / "tests/format-1/study/results.json").read_text())


def comparison(rival, metric, a, b):
    """Three seeds on each side, and no noise from the sample."""
    sides = [Estimate(np.array([mean - 0.01, mean, mean + 0.01]), np.zeros(9), 100) for mean in (a, b)]
    names = {"a": "soft", "b": rival, "model": "base", "chunk": None if rival == "soft" else True, "metric": metric}
    return names | compare(*sides, higher_is_better=HIGHER_IS_BETTER[metric])


@pytest.mark.parametrize("rival", QUESTIONS)
@pytest.mark.parametrize(
    "gap, by_f1, by_cross_entropy",
    [(0.2, "better", "worse"), (-0.2, "worse", "better"), (0.01, "not distinguishable", "not distinguishable")],
)
def test_each_questions_answer_is_its_verdict(results, rival, gap, by_f1, by_cross_entropy):
    results["runs"].append(results["runs"][0] | {"approach": "baseline-matched"})
    results["comparisons"] = [comparison(rival, metric, 0.5 + gap, 0.5) for metric in ("f1", "cross_entropy")]
    [answer] = [line for line in findings(results) if line.startswith(tuple(QUESTIONS.values()))]
    assert answer.startswith(QUESTIONS[rival])
    assert answer.endswith(f"By F1: {by_f1} in 1 of 1. By cross-entropy: {by_cross_entropy} in 1 of 1.")
    [_, f1_row, _] = comparison_rows(results)
    assert f1_row[2].startswith(f"{100 * gap:+.2f} (") and f1_row[3] == by_f1


@pytest.mark.parametrize("winner", ["baseline", "soft"])
def test_the_first_sentence_names_the_system_with_the_highest_f1(results, winner):
    for run in results["runs"]:
        run["metrics"]["f1"] = 0.75 if run["approach"] == winner else 0.25
    assert f"belongs to {winner}, base, chunked: a macro F1 of 75.00" in findings(results)[0]


@pytest.mark.parametrize("lowest, answer", [(0.1, "Yes"), (-0.1, "Not clearly")])
def test_confidence_is_said_to_follow_disagreement_only_if_every_seed_shows_it(results, lowest, answer):
    levels = {"unanimous": {"n": 2, "confidence": 0.9}, "weak": {"n": 4, "confidence": 0.6}}
    for run in results["runs"]:
        run["metrics"]["by_agreement"] = levels
        run["metrics"]["intervals"]["entropy_correlation"] = [lowest if run["seed"] == 43 else 0.2, 0.5]
    last = findings(results)[-1]
    assert f"confidence? {answer}:" in last and "0.90 where annotators are unanimous and 0.60 where" in last


@pytest.mark.parametrize("steps, words", [(100, "at about equal steps"), (40, "which takes more steps")])
def test_what_is_said_of_steps_is_what_the_runs_took(results, steps, words):
    for run in results["runs"]:
        matched = run["approach"] == "baseline"
        run |= {"approach": "baseline-matched", "steps": 100} if matched else {"approach": "disputed", "steps": steps}
    results["comparisons"] = [comparison("baseline-matched", "f1", 0.5, 0.5) | {"a": "disputed"}]
    assert findings(results)[1].startswith(f"Do the votes beat the majority label, {words}?")
