"""A report's sentences agree with the verdicts and the figures behind them."""

import numpy as np
import pytest

from stance.reports.studies import comparison_blocks, findings
from stance.studies.comparisons import HIGHER_IS_BETTER, Estimate, compare

SUBJECTS = {
    "baseline-matched": "Against the majority label with ties broken, training on vote shares",
    "baseline": "Against the majority label, training on vote shares",
    "soft": "Against cutting, reading in chunks",
}


@pytest.fixture
def results(results):
    soft = next(run for run in results["runs"] if run["approach"] == "soft")
    results["runs"] += [soft | {"approach": "baseline-matched"}, soft | {"chunk": False}]
    return results


def comparison(rival, metric, gap, among=1):
    """Three seeds on each side, and no noise from the sample: the interval reaches 0.023."""
    sides = [Estimate(np.array([mean - 0.01, mean, mean + 0.01]), np.zeros(9), 100) for mean in (0.5 + gap, 0.5)]
    names = {"a": "soft", "b": rival, "model": "base", "chunk": True, "metric": metric}
    if rival == "soft":
        names |= {"a": "soft+chunk", "chunk": None}
    return names | compare(*sides, HIGHER_IS_BETTER[metric], among)


def answer(results):
    [line] = [line for line in findings(results) if line.startswith("Against")]
    return line


@pytest.mark.parametrize("rival", SUBJECTS)
@pytest.mark.parametrize(
    "gap, verdict, phrases",
    [
        (0.2, "better", ["raised F1 (+20.0 points", "votes worse (cross-entropy +0.200", "was behind", "more closely"]),
        (
            -0.2,
            "worse",
            ["lowered F1 (-20.0 points", "votes better (cross-entropy -0.200", "was ahead", "less closely"],
        ),
        (
            0.01,
            "not distinguishable",
            ["did not clearly change F1 (+1.0", "did not clearly", "not clearly", "not clearly"],
        ),
    ],
)
def test_each_questions_answer_is_its_verdict(results, rival, gap, verdict, phrases):
    results["comparisons"] = [comparison(rival, metric, gap) for metric in HIGHER_IS_BETTER]
    sentences = answer(results).split("). ")
    assert sentences[0].startswith(SUBJECTS[rival]) and sentences[0].endswith("give or take 2.3")
    assert [phrase in sentence for phrase, sentence in zip(phrases, sentences[:4], strict=True)] == [True] * 4
    f1_row = comparison_blocks(results["comparisons"])[1].rows[1]
    assert f1_row[2].startswith(f"{100 * gap:+.2f} (") and f1_row[3] == verdict + "*" * (abs(gap) > 0.1)


def test_settings_that_disagree_are_each_named(results):
    results["runs"] += [run | {"model": "bert"} for run in results["runs"]]
    results["comparisons"] = [comparison("baseline", "f1", 0), comparison("baseline", "f1", 0.1) | {"model": "bert"}]
    raised = "raised F1 for soft, bert, chunked (+10.0 points, give or take 2.3)"
    assert f"{raised}, and did not clearly change F1 for soft, base" in answer(results)


@pytest.mark.parametrize("among, is_doubted", [(1, False), (40, True)])
def test_a_verdict_that_the_correction_takes_away_is_doubted(results, among, is_doubted):
    results["comparisons"] = [comparison("baseline", "f1", 0.03, among)]
    assert "raised F1" in answer(results) and ("a gap in F1 could be chance" in answer(results)) == is_doubted


@pytest.mark.parametrize("winner, words", [("baseline", "the majority label"), ("soft", "vote shares")])
def test_the_first_sentence_names_the_system_with_the_highest_f1(results, winner, words):
    results["runs"] = [
        run | {"metrics": run["metrics"] | {"f1": 0.75 if run["approach"] == winner else 0.25}}
        for run in results["runs"]
        if run["chunk"]
    ]
    assert findings(results)[0].startswith(
        f"base trained on {words}, reading in chunks, scored highest: a macro F1 of 75.0"
    )


@pytest.mark.parametrize("lowest, words", [(0.1, "is less sure"), (-0.1, "is not clearly less sure")])
def test_confidence_is_said_to_follow_disagreement_only_if_every_seed_shows_it(results, lowest, words):
    del results["runs"][-2:]
    for run in results["runs"]:
        run["metrics"]["entropy_correlation"] = 0.3
        run["metrics"]["intervals"]["entropy_correlation"] = [lowest if run["seed"] == 43 else 0.2, 0.5]
    last = findings(results)[-1]
    assert words in last and "correlates with theirs at 0.30" in last


@pytest.mark.parametrize("steps, words", [(100, "about as many steps"), (40, "0.4 times as many steps")])
def test_what_is_said_of_steps_is_what_the_runs_took(results, steps, words):
    for run in results["runs"]:
        run["steps"] = steps if run["approach"] == "soft" else 100
    results["comparisons"] = [comparison("baseline-matched", "f1", 0)]
    assert words in answer(results)


def test_personal_is_judged_on_single_votes_and_does_not_repeat_softs_answer(results):
    soft = [run for run in results["runs"] if (run["approach"], run["chunk"]) == ("soft", True)]
    for run in soft:
        run["metrics"]["vote_accuracy"] = 0.6
    results["runs"] += [r | {"approach": "personal", "metrics": r["metrics"] | {"vote_accuracy": 0.7}} for r in soft]
    results["comparisons"] = [comparison("baseline", "f1", 0) | {"a": a} for a in ("soft", "personal")]
    assert "vote shares" in answer(results)
    assert "gets 70.0% of single votes right, against 60.0% when it is not" in " ".join(findings(results))


def test_the_first_finding_sets_the_score_beside_counting_words(results):
    assert f"Counting words gives {100 * results['references']['bag-of-words']['f1']:.1f}" in findings(results)[0]
