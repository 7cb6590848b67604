"""F1 within each query, which a pooled F1 can hide."""

import textwrap

import numpy as np

from stance.console import shortened
from stance.reports.terminal import columns, figure
from stance.scoring.summary import Scores

MOST_SHOWN = 10
LEAST_DOCUMENTS = 20  # for a query's F1 to be read as a finding
FLATTERY = 0.05


def flattery(seeds: list[Scores]) -> str | None:
    """A sentence, where the pooled F1 is well above that within queries. Figures are means over the seeds."""
    first = seeds[0]
    found = {query: own["n"] for query, own in first["by_query"].items() if own["f1"] is not None}
    sizes = np.array(list(found.values()))
    large = sizes >= LEAST_DOCUMENTS
    if large.sum() < 2 or 2 * sizes[large].sum() < first["documents"]:
        return None
    pooled = np.mean([scores["f1"] or 0 for scores in seeds])
    within = np.mean([[scores["by_query"][query]["f1"] or 0 for query in found] for scores in seeds], axis=0)
    # The small queries are part of the pooled figure, so the gap must be there both with and without them.
    if pooled - max(np.average(within, weights=sizes), np.average(within, weights=sizes * large)) < FLATTERY:
        return None
    which = "single queries" if large.all() else f"queries of {LEAST_DOCUMENTS} or more documents"
    sentence = (
        f"The pooled F1 of {100 * pooled:.1f} flatters the model: within {which} it is "
        f"{100 * within[large].min():.1f} to {100 * within[large].max():.1f}."
    )
    if (alone := first["references"].get("query-shares", {}).get("f1")) is not None:
        sentence += f" Guessing each query's usual label, with no reading, has a pooled F1 of {100 * alone:.1f}."
    return sentence


def show_queries(scores: Scores) -> str:
    """Nothing, where there is only one."""
    found = scores["by_query"]
    if len(found) < 2:
        return ""
    shown = sorted(found, key=lambda query: -found[query]["n"])[:MOST_SHOWN]
    rows = [
        [shortened(query, 50), f"{own['n']:,}", figure("f1", own["f1"]), figure("f1", own["query_shares_f1"])]
        for query, own in ((query, found[query]) for query in shown)
    ]
    alone = scores["references"].get("query-shares", {}).get("f1")
    pooled = [
        f"all {len(found):,}, pooled",
        f"{scores['documents']:,}",
        figure("f1", scores["f1"]),
        figure("f1", alone),
    ]
    table = columns([["Query", "Documents", "F1", "F1 from the query alone"], *rows, pooled])
    return f"{table}\n\n{textwrap.fill(flattery([scores]) or '', 110)}".rstrip()
