"""Results -> the plain sentences that open a report. They claim no more than the intervals allow."""

import numpy as np

from stance.reports.results import Comparison, Results, ScoredRun
from stance.reports.tables import average, by_level, comparison_name, systems
from stance.reports.terminal import figure, span
from stance.scoring.summary import headline_figure

METRIC_NAMES = {"f1": "F1", "cross_entropy": "cross-entropy"}


def mean_of(runs: list[ScoredRun], key: str) -> float | None:
    return average([headline_figure(run["metrics"], key) for run in runs])


def findings(results: Results) -> list[str]:
    name, runs = max(systems(results).items(), key=lambda item: mean_of(item[1], "f1") or 0)
    first, references = runs[0]["metrics"], results["references"]
    untied = first["documents"] - first["ties"]
    score = f"a macro F1 of {figure('f1', mean_of(runs, 'f1'))} on the {untied:,} documents with a majority label"
    if len(results["runs"]) == 1:
        lines = [f"This model ({name}) has {score} (95% interval {span('f1', first['intervals']['f1'])})."]
    else:
        lines = [f"The highest mean belongs to {name}: {score}."]
    floor, human = references["vote-shares"]["f1"], references["held-out-annotator"]["f1"]
    lines[0] += f" Guessing from the training votes alone gives {figure('f1', floor)}"
    if human is not None:
        lines[0] += f", and one annotator against the others, on tied documents too, gives {figure('f1', human)}"
    lines[0] += "."

    asked: dict[str, list[Comparison]] = {}
    for comparison in sorted(results["comparisons"], key=lambda c: (c["chunk"] is None, c["b"] == "baseline")):
        asked.setdefault(question_of(comparison, results), []).append(comparison)
    for question, chosen in asked.items():
        lines.append(" ".join([question, *(verdicts(chosen, metric) for metric in METRIC_NAMES)]))
    return lines + confidence_finding(name, runs)


def question_of(comparison: Comparison, results: Results) -> str:
    """What it says of steps is read from the runs: `disputed` takes fewer than `multi`, and --max-steps levels all."""
    if comparison["chunk"] is None:
        return "Does chunking beat cutting?"
    alike = [
        run for run in results["runs"] if (run["model"], run["chunk"]) == (comparison["model"], comparison["chunk"])
    ]
    ours, theirs = (
        np.mean([r["steps"] for r in alike if r["approach"] == side]) for side in (comparison["a"], comparison["b"])
    )
    steps = "at about equal steps"
    if not 0.9 * ours <= theirs <= 1.1 * ours:
        steps = f"which takes {'fewer' if theirs < ours else 'more'} steps"
    if comparison["b"] == "baseline":
        return f"What beats the paper's baseline, {steps}?"
    return f"Do the votes beat the majority label, {steps}?"


def verdicts(comparisons: list[Comparison], metric: str) -> str:
    chosen = [comparison for comparison in comparisons if comparison["metric"] == metric]
    parts = []
    for verdict in ("better", "worse", "not distinguishable", None):
        if found := [comparison for comparison in chosen if comparison["verdict"] == verdict]:
            named = verdict in ("better", "worse") and len(found) <= 2 and len(found) < len(chosen)
            detail = ", namely " + " and ".join(map(comparison_name, found)) if named else ""
            parts.append(f"{verdict or 'no verdict'} in {len(found)} of {len(chosen)}{detail}")
    return f"By {METRIC_NAMES[metric]}: {'; '.join(parts)}."


def confidence_finding(name: str, runs: list[ScoredRun]) -> list[str]:
    levels = runs[0]["metrics"]["by_agreement"]
    divided = [level for level in ("strong", "weak", "tie") if level in levels]
    if "unanimous" not in levels or not divided:
        return []
    confidence = {level: by_level(runs, "by_agreement", level, "confidence") or 0 for level in levels}
    elsewhere = sum(confidence[level] * levels[level]["n"] for level in divided) / sum(levels[d]["n"] for d in divided)
    intervals = [run["metrics"]["intervals"]["entropy_correlation"] for run in runs]
    shown = all(interval and interval[0] > 0 for interval in intervals)
    seeds = " on every seed" if len(runs) > 1 else ""
    return [
        f"Does disagreement show in the model's confidence? {'Yes' if shown else 'Not clearly'}: for {name}, it is "
        f"{confidence['unanimous']:.2f} where annotators are unanimous and {elsewhere:.2f} where they are not. "
        f"The correlation of its entropy with theirs is {figure('r', mean_of(runs, 'entropy_correlation'))}, and its "
        f"95% interval is {'' if shown else 'not '}above zero{seeds}."
    ]
