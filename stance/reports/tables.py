"""Results -> rows of text, which results.md and the HTML report share."""

import re
from typing import Literal

import numpy as np

from stance.data.sample import NOTICE
from stance.errors import listed
from stance.reports.results import Comparison, Results, RunName, ScoredRun
from stance.reports.terminal import AGAINST_VOTES, BY_VOTE, ON_A_SCALE, TABLE_1, figure
from stance.scoring.intervals import rare_labels
from stance.scoring.summary import AGREEMENT_LEVELS, headline_figure

Rows = list[list[str]]  # the first is the header
COLUMNS = TABLE_1 | AGAINST_VOTES
REFERENCES = {"vote-shares": "training vote shares", "held-out-annotator": "held-out annotator"}
LEVELS = dict(
    zip(AGREEMENT_LEVELS, ("unanimous", "3/4 or more agree", "under 3/4 agree", "tied", "one vote"), strict=True)
)


def systems(results: Results) -> dict[str, list[ScoredRun]]:
    """A system's name -> its runs, one for each seed."""
    grouped: dict[str, list[ScoredRun]] = {}
    for run in results["runs"]:
        grouped.setdefault(system_name(run), []).append(run)
    return grouped


def system_name(run: RunName) -> str:
    return f"{run['approach']}, {run['model']}, {'chunked' if run['chunk'] else 'cut'}"


def average(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def spread(key: str, values: list[float | None]) -> str:
    """The mean over seeds, and their standard deviation."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return figure(key, average(values))
    return f"{figure(key, average(values))} ± {figure(key, float(np.std(known, ddof=1)))}"


def score_rows(results: Results, columns: dict[str, str]) -> Rows:
    rows = [["Approach", "Model", "Chunking", *columns.values()]]
    for runs in systems(results).values():
        names = [runs[0]["approach"], runs[0]["model"], "yes" if runs[0]["chunk"] else "no"]
        rows.append(names + [spread(key, [headline_figure(run["metrics"], key) for run in runs]) for key in columns])
    for name, found in results["references"].items():
        if columns.keys() & found.keys():
            rows.append([REFERENCES[name], "", "", *(figure(key, found.get(key)) for key in columns)])
    return rows


def vote_rows(results: Results) -> Rows:
    """Over single votes, which is where `personal` differs from `soft`."""
    if all(run["approach"] != "personal" for run in results["runs"]):
        return []
    return [["System", "Accuracy per vote", "Cross-entropy per vote"]] + [
        [name, *(spread(key, [headline_figure(run["metrics"], key) for run in runs]) for key in BY_VOTE)]
        for name, runs in systems(results).items()
    ]


def recipe_rows(results: Results) -> Rows:
    return [["System", "Seeds", "Steps", "Learning rate"]] + [
        [name, str(len(runs)), f"{np.mean([run['steps'] for run in runs]):,.0f}", f"{runs[0]['lr']:g}"]
        for name, runs in systems(results).items()
    ]


def comparison_name(comparison: Comparison) -> str:
    if comparison["chunk"] is None:
        return f"chunked against cut ({comparison['b']}, {comparison['model']})"
    reading = "chunked" if comparison["chunk"] else "cut"
    return f"{comparison['a']} against {comparison['b']} ({comparison['model']}, {reading})"


def signed(metric: str, value: float | None) -> str:
    return ("+" if value is not None and value >= 0 else "") + figure(metric, value)


def gap(comparison: Comparison) -> str:
    metric, interval = comparison["metric"], comparison["interval"]
    ends = f" ({signed(metric, interval[0])} to {signed(metric, interval[1])})" if interval else ""
    return signed(metric, comparison["difference"]) + ends


def comparison_rows(results: Results) -> Rows:
    return [["Comparison", "Metric", "Difference (95% interval)", "Verdict"]] + [
        [comparison_name(c), COLUMNS[c["metric"]], gap(c), c["verdict"] or "no verdict"] for c in results["comparisons"]
    ]


def by_level(
    runs: list[ScoredRun], breakdown: Literal["by_query", "by_agreement"], level: str, key: str
) -> float | None:
    return average([headline_figure(run["metrics"][breakdown][level], key) for run in runs])


def agreement_rows(results: Results) -> Rows:
    levels = results["runs"][0]["metrics"]["by_agreement"]
    rows = [["Confidence / accuracy", *(f"{LEVELS[level]} ({found['n']})" for level, found in levels.items())]]
    for name, runs in systems(results).items():
        cells = [
            [figure(k, by_level(runs, "by_agreement", level, k)) for k in ("confidence", "accuracy")]
            for level in levels
        ]
        rows.append([name, *(" / ".join(cell) for cell in cells)])
    return rows


def caveats(results: Results) -> list[str]:
    """What a reader must know before quoting a figure."""
    lines = [f"Note: {NOTICE}."] if results["synthetic"] else []
    if count := len(results["comparisons"]):
        lines.append(
            f"This study made {count} comparisons, with no correction for their number: between equal systems, "
            "up to 1 in 20 would come out better or worse by chance."
        )
    if any(comparison["verdict"] is None for comparison in results["comparisons"]):
        lines.append(
            "A verdict needs three seeds and an interval. With one seed, an interval covers the test sample alone."
        )
    first = results["runs"][0]["metrics"]
    if rare := rare_labels({label: found["n"] for label, found in first["per_class"].items()}):
        lines.append(f"Too rare among these documents for F1's intervals, which will be too narrow: {listed(rare)}.")
    for run in results["failed"]:
        lines.append(f"Left out, because it failed: {system_name(run)}, seed {run['seed']}, rate {run['lr']:g}.")
    return lines


def markdown_tables(results: Results) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(text.split()))

    def table(rows: Rows) -> str:
        lines = ["| " + " | ".join(map(escaped, row)) + " |" for row in rows]
        return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])

    first = results["runs"][0]["metrics"]
    tables = [
        score_rows(results, TABLE_1 | {key: AGAINST_VOTES[key] for key in ("cross_entropy", "entropy_correlation")}),
        score_rows(results, ON_A_SCALE) if "mae" in first else [],
        vote_rows(results),
        comparison_rows(results),
        agreement_rows(results),
        recipe_rows(results),
    ]
    size = f"Mean ± standard deviation over seeds, on {first['documents']} test documents ({first['ties']} tied)."
    return "\n\n".join([size, *(table(rows) for rows in tables if len(rows) > 1), *map(escaped, caveats(results))])
