"""Shares and coefficients -> blocks: for each query a chart and a table, and then a paragraph on the method."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from stance.annotators import in_reading_order
from stance.console import shortened
from stance.findings import Remarks
from stance.findings.groups import Share
from stance.findings.regression import Coefficient
from stance.reports.blocks import Block, Chart, Heading, Sentence, Table
from stance.reports.charts import PER_CENT, Dot, dot_chart, legend, ticks_for, time_chart

MOST_ROWS, MOST_QUERIES, MOST_LABELS, MOST_GROUPS, MOST_SERIES = 200, 20, 20, 40, 8  # the JSON has everything
WORTH = "Worth is how many checked rows would give as narrow an interval with no model."
REFERENCES = {
    "Angelopoulos": "Angelopoulos, A. N., Duchi, J. C. and Zrnic, T. (2023). PPI++: efficient prediction-powered "
    "inference. arXiv:2311.01453.",
    "McCaffrey": "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression "
    "with multi-stage samples. Survey Methodology 28(2), 169-181.",
    "Egami": "Egami, N., Hinck, M., Stewart, B. M. and Wei, H. (2023). Using imperfect surrogates for downstream "
    "inference: design-based supervised learning for social science applications of large language models. NeurIPS 36.",
    "Firth": "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80(1), 27-38.",
}
Item = TypeVar("Item", Share, Coefficient)


def by_query(found: list[Item]) -> tuple[list[list[Item]], Sentence]:
    """The largest queries' items, and a sentence if there are more."""
    queries = [list(items) for _, items in groupby(found, lambda item: item["query"])]
    if len(queries) <= MOST_QUERIES:
        return queries, Sentence(None)
    queries.sort(key=lambda items: -sum(item["documents"] for item in items))
    return queries[:MOST_QUERIES], Sentence(
        f"These are the {MOST_QUERIES} largest of {len(queries):,} queries; --json has all."
    )


def heading(query: str) -> list[Block]:
    return [Heading(query)] if query else []


def in_words(estimate: float | None, interval: Sequence[float] | None) -> str:
    if estimate is None or interval is None:
        return "no estimate"
    return "{:.1%} ({:.1f} to {:.1f})".format(estimate, *(100 * end for end in interval))


def count(value: int | None) -> str:
    return "n/a" if value is None else f"{value:,}"


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.2e}" if 0 < abs(value) < 1e-3 and round(value, 12) else f"{round(value, 3) + 0:.3f}"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value)


def group_name(item: Share, without: str | None = None) -> str:
    return ", ".join(value or "(empty)" for name, value in item["group"].items() if name != without) or "all rows"


def share_blocks(shares: list[Share], remarks: Remarks) -> list[Block]:
    queries, left_out = by_query(shares)
    labels, has_model = in_reading_order({item["label"]: 0 for item in shares}), shares[0]["model_share"] is not None
    blocks: list[Block] = []
    for items in queries:
        header = ["Label", "Share (95% interval)", "Rows", "Checked", "Model's share", "Worth"]
        rows = [[", ".join(items[0]["group"]) or "Group", *header]]
        for _, group in groupby(items, lambda item: item["group"]):
            for item in sorted(group, key=lambda item: labels.index(item["label"])):
                names = [shortened(group_name(item)), shortened(item["label"])]
                figures = [in_words(item["share"], item["interval"]), count(item["documents"]), count(item["checked"])]
                rows.append([*names, *figures, f"{item['model_share'] or 0:.1%}", count(item["worth"])])
        blocks += heading(items[0]["query"])
        blocks += share_charts(items, labels, remarks.periods, f": {items[0]['query']}" * (len(queries) > 1))
        blocks.append(Table(rows if has_model else [row[:-2] for row in rows], most=MOST_ROWS))
    meaning = "A share is the mean share of votes that all the rows would get, with its 95% interval."
    if has_model:
        meaning += f" The model's share counts its predicted labels, which can be far off and is no estimate. {WORTH}"
    return [*blocks, legend("share of votes", has_model), left_out, Sentence(meaning, "note")]


def share_charts(items: list[Share], labels: list[str], periods: list[str], suffix: str) -> list[Chart]:
    """One for each label, with the largest groups. Of two labels, the later one says all: yes, pro or 1."""
    period = next((name for name in periods if any(item["group"][name] for item in items)), None)
    items, sizes = [item for item in items if not period or item["group"][period]], Counter[str]()
    for item in items:
        sizes[group_name(item, period)] += item["documents"]
    largest = dict(sizes.most_common(MOST_SERIES if period else MOST_GROUPS))
    suffix += f" (the {len(largest)} largest groups)" * (len(largest) < len(sizes))

    series: dict[str, dict[str, list[Dot]]] = {label: {} for label in labels[len(labels) == 2 : MOST_LABELS]}
    for item in items:
        if item["label"] in series and (name := group_name(item, period)) in largest:
            figure = item["share"], item["interval"]
            dot = Dot(item["group"][period] if period else name, *figure, item["model_share"], in_words(*figure))
            series[item["label"]].setdefault(name if period else "", []).append(dot)
    if period:
        return [time_chart(f"Share of {label}{suffix}", own, PER_CENT) for label, own in series.items()]
    ticks = ticks_for(dot for own in series.values() for dot in own[""])
    return [
        dot_chart(f"Share of {label}{suffix}", series[label][""], PER_CENT, ticks, k) for k, label in enumerate(series)
    ]


def ends(item: Coefficient) -> str:
    return " to ".join(map(number, item["interval"])) if item["interval"] else "n/a"


def coefficient_blocks(
    found: list[Coefficient], remarks: Remarks, logistic: bool, for_paper: bool = False
) -> list[Block]:
    """A paper's table has no column for the model."""
    queries, left_out = by_query(found)
    blocks, has_model = list[Block](), not for_paper and any(item["model_estimate"] is not None for item in found)
    for place, items in enumerate(queries, 1):
        first, rows = items[0], [["Term", "Estimate", "Std. error", "95% interval", "p", "Model's labels", "Worth"]]
        for item in items:
            name = shortened(" = ".join(filter(None, [item["term"], item["value"]])), 60)
            figures = [number(item["estimate"]), number(item["standard_error"]), ends(item), p_value(item["p_value"])]
            rows.append([name, *figures, number(item["model_estimate"]), count(item["worth"])])
        references = {f"{item['term']} = {item['reference']}": 0 for item in items if item["reference"]}
        caption = (
            f"{first['query']} {'The log-odds of a vote' if logistic else 'The share of votes, from 0 to 1,'} for "
            f"{first['label']!r}, in {first['documents']:,} rows of which {first['checked']:,} are checked."
            + f" Categories are set against {', '.join(references)}." * bool(references)
            + f" Errors are clustered by {remarks.cluster}." * bool(remarks.cluster)
        )
        blocks += heading(first["query"])
        blocks += coefficient_charts(items, remarks.periods, f": {first['query']}" * (len(queries) > 1))
        blocks.append(Table(rows if has_model else [row[:-2] for row in rows], caption, f"regression-{place}"))
    meaning = f"The column for the model's labels is uncorrected, and is no estimate. {WORTH}" * has_model
    return [
        *blocks,
        legend(f"difference in {'log-odds' if logistic else 'share'}", has_model),
        left_out,
        Sentence(meaning, "note"),
    ]


def coefficient_charts(items: list[Coefficient], periods: list[str], suffix: str) -> list[Chart]:
    """One for each term. Categories share an axis; a slope has its own unit."""

    def dot(item: Coefficient) -> Dot:
        name = item["value"] or ("per year" if item["term"].lower().endswith(":trend") else "per unit")
        words = f"{number(item['estimate'])} ({ends(item)})"
        return Dot(name, item["estimate"], item["interval"], item["model_estimate"], words)

    charts, ticks = [], ticks_for(dot(item) for item in items if item["value"] and item["term"] not in periods)
    for (term, reference), own in groupby(items[1:], lambda item: (item["term"], item["reference"])):
        title, dots = term + f", against {reference}" * bool(reference) + suffix, list(map(dot, own))
        if reference and term in periods:
            charts.append(time_chart(title, {"": [Dot(reference, 0), *dots]}))
        else:
            charts.append(dot_chart(title, dots, ticks=ticks if reference else None))
    return charts


def page_blocks(blocks: list[Block], remarks: Remarks) -> list[Block]:
    """With what the terminal shows as warnings, and with the method."""
    method = " ".join(remarks.method)
    return [
        *(Sentence(f"{line}.", "warning") for line in remarks.cautions),
        *blocks,
        Heading("The method"),
        Sentence(method),
        *(Sentence(reference, "note") for author, reference in REFERENCES.items() if author in method),
    ]
