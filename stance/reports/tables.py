"""Results -> rows of text, which results.md and the HTML report share."""

from typing import Literal

import numpy as np

from stance.reports.terminal import AGAINST_VOTES, BY_VOTE, TABLE_1, figure
from stance.scoring.summary import AGREEMENT_LEVELS, headline_figure
from stance.settings import learns_annotators
from stance.studies.results import Comparison, Results, RunName, ScoredRun

Rows = list[list[str]]  # the first is the header
COLUMNS = TABLE_1 | AGAINST_VOTES | {"calibrated_cross_entropy": "Calibrated cross-entropy"}
REFERENCES = {
    "vote-shares": "training vote shares",
    "held-out-annotator": "held-out annotator",
    "query-shares": "each query's vote shares",
    "bag-of-words": "bag of words",
}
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
        is_a_repeat = name == "query-shares" and len(results["runs"][0]["metrics"]["by_query"]) == 1
        if columns.keys() & found.keys() and not is_a_repeat:
            rows.append([REFERENCES[name], "", "", *(figure(key, found.get(key)) for key in columns)])
    return rows


def vote_rows(results: Results) -> Rows:
    """Over single votes, which is where `personal` differs from `soft`."""
    if not any(learns_annotators(run["approach"]) for run in results["runs"]):
        return []
    return [["System", "Accuracy per vote", "Cross-entropy per vote"]] + [
        [name, *(spread(key, [headline_figure(run["metrics"], key) for run in runs]) for key in BY_VOTE)]
        for name, runs in systems(results).items()
    ]


def temperature_rows(results: Results) -> Rows:
    if all(run.get("calibrated_cross_entropy") is None for run in results["runs"]):
        return []
    rows = [["Cross-entropy", "Before a temperature", "After"]]
    for name, runs in systems(results).items():
        before = spread("cross_entropy", [run.get("untempered_cross_entropy") for run in runs])
        rows.append([name, before, spread("cross_entropy", [run.get("calibrated_cross_entropy") for run in runs])])
    return rows


def query_rows(results: Results, most: int) -> Rows:
    """F1 within each of the largest queries."""
    queries = results["runs"][0]["metrics"]["by_query"]
    rows = [["Query", "Documents", *systems(results), "from the query alone"]]
    for query in sorted(queries, key=lambda query: -queries[query]["n"])[:most]:
        cells = [figure("f1", by_level(runs, "by_query", query, "f1")) for runs in systems(results).values()]
        alone = figure("f1", queries[query]["query_shares_f1"])
        rows.append([query or "(no query)", f"{queries[query]['n']:,}", *cells, alone])
    return rows


def recipe_rows(results: Results) -> Rows:
    rows = [["System", "Steps", "Learning rate", "Seeds"]]
    for name, runs in systems(results).items():
        steps = np.mean([run["steps"] for run in runs])
        rows.append([name, f"{steps:,.0f}", f"{runs[0]['lr']:g}" if steps else "n/a", str(len(runs))])
    return rows if has_seeds(results) else [row[:-1] for row in rows]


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
    return [["Comparison", "Metric", "Difference (95% interval)", "Verdict", "Corrected for their number"]] + [
        [
            comparison_name(c),
            COLUMNS[c["metric"]],
            gap(c),
            *(v or "no verdict" for v in (c["verdict"], c["adjusted_verdict"])),
        ]
        for c in results["comparisons"]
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


def has_seeds(results: Results) -> bool:
    return len(results["runs"]) > len(systems(results))


def what_was_tested(results: Results) -> str:
    first = results["runs"][0]["metrics"]
    tested = f"{first['documents']:,} test documents ({first['ties']:,} tied)"
    if results["folds"]:
        tested = f"all {first['documents']:,} documents ({first['ties']:,} tied), in {results['folds']} folds"
    return f"Mean ± standard deviation over seeds, on {tested}." if has_seeds(results) else f"Scores on {tested}."
