"""Shares and coefficients -> blocks: for each query a chart and a table, and then a paragraph on the method."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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
UNCORRECTED = "The model's column counts its predicted labels, which can be far off, and is no estimate."
WORTH = "Worth is how many checked rows would give as narrow an interval with no model."
REFERENCES = {
    "Angelopoulos": "Angelopoulos, A. N., Duchi, J. C. and Zrnic, T. (2023). PPI++: efficient prediction-powered "
    "inference. arXiv:2311.01453.",
    "McCaffrey": "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression "
    "with multi-stage samples. Survey Methodology 28(2), 169-181.",
    "Egami et al., 2024": "Egami, N., Hinck, M., Stewart, B. M. and Wei, H. (2024). Using large language model "
    "annotations for the social sciences: a general framework of using predicted variables in downstream analyses.",
    "Egami et al., 2023": "Egami, N., Hinck, M., Stewart, B. M. and Wei, H. (2023). Using imperfect surrogates for "
    "downstream inference: design-based supervised learning for social science applications of large language models. "
    "NeurIPS 36.",
    "Firth": "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80(1), 27-38.",
    "Candès": "Zrnic, T. and Candès, E. J. (2024). Cross-prediction-powered inference. PNAS 121(15).",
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


def in_words(estimate: float | None, interval: Sequence[float] | None, sign: str = "") -> str:
    """A share in per cent; or, with its sign, a difference in points."""
    if estimate is None:
        return "no estimate"
    ends = " ({:.1f} to {:.1f})".format(*(100 * end for end in interval)) if interval else ""
    return f"{100 * estimate:{sign}.1f}{'' if sign else '%'}{ends}"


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


def table_of(rows: list[dict[str, str]]) -> list[list[str]]:
    """Each row has its cells by their columns' names. A column with no cell is left out."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    return [names, *([row[name] for name in names] for row in rows)]


def share_row(item: Share, has_model: bool) -> dict[str, str]:
    has_difference = item.get("difference") is not None
    return {
        f"{', '.join(item['group']) or 'Group'} ": shortened(group_name(item)),
        "Label": shortened(item["label"]),
        "Share (95% interval)": share_dot(item, "").words,
        "Difference, in points": difference_dot(item, "").words if has_difference else "",
        "p": p_value(item["p_value"]) if has_difference else "",
        "Model's share": "" if item["model_share"] is None else f"{item['model_share']:.1%}",
        "Rows": count(item["documents"]),
        "Checked": count(item["checked"]),
        "Worth": count(item["worth"]) if has_model else "",
    }


def share_dot(item: Share, name: str) -> Dot:
    return Dot(name, item["share"], item["interval"], item["model_share"], in_words(item["share"], item["interval"]))


def difference_dot(item: Share, name: str) -> Dot:
    difference, interval = item["difference"], item["difference_interval"]
    return Dot(name, difference, interval, words=in_words(difference, interval, "+"))


def share_blocks(shares: list[Share], remarks: Remarks) -> list[Block]:
    queries, left_out = by_query(shares)
    labels, has_model = in_reading_order({item["label"]: 0 for item in shares}), uses_model(shares, "model_share")
    blocks: list[Block] = []
    for items in queries:
        rows, suffix = [], f": {items[0]['query']}" * (len(queries) > 1)
        for _, group in groupby(items, lambda item: item["group"]):
            rows += [share_row(item, has_model) for item in sorted(group, key=lambda item: labels.index(item["label"]))]
        blocks += heading(items[0]["query"])
        blocks += share_charts(items, labels, remarks.periods, ("Share of ", suffix), share_dot)
        if compared := [item for item in items if item.get("difference") is not None]:
            blocks += share_charts(
                compared, labels, remarks.periods, ("Difference in the share of ", suffix), difference_dot
            )
        blocks.append(Table(table_of(rows), most=MOST_ROWS))
    return [*blocks, *closing("share of votes", shares, "model_share", remarks.caption), left_out]


def uses_model(found: Sequence[Mapping[str, object]], key: str) -> bool:
    return any(item[key] is not None or item["worth"] not in (None, item["checked"]) for item in found)


def closing(meaning: str, found: Sequence[Mapping[str, object]], key: str, caption: str = "") -> list[Block]:
    has_labels = any(item[key] is not None for item in found)
    sentences = [caption, UNCORRECTED * has_labels, WORTH * uses_model(found, key)]
    return [legend(meaning, has_labels), Sentence(" ".join(filter(None, sentences)), "note")]


def share_charts(
    items: list[Share], labels: list[str], periods: list[str], title: tuple[str, str], dot: Callable[[Share, str], Dot]
) -> list[Chart]:
    """One for each label, with the largest groups. Of two labels, the later one says all: yes, pro or 1."""
    period = next((name for name in periods if any(item["group"].get(name) for item in items)), None)
    items, sizes = [item for item in items if not period or item["group"][period]], Counter[str]()
    for item in items:
        sizes[group_name(item, period)] += item["documents"]
    largest = dict(sizes.most_common(MOST_SERIES if period else MOST_GROUPS))
    cut = f" (the {len(largest)} largest groups)" * (len(largest) < len(sizes))

    series: dict[str, dict[str, list[Dot]]] = {label: {} for label in labels[len(labels) == 2 : MOST_LABELS]}
    for item in items:
        if item["label"] in series and (name := group_name(item, period)) in largest:
            series[item["label"]].setdefault(name if period else "", []).append(
                dot(item, item["group"][period] if period else name)
            )
    if period:
        return [time_chart(label.join(title) + cut, own, PER_CENT) for label, own in series.items()]
    ticks = ticks_for(dot for own in series.values() for dot in own[""])
    return [dot_chart(label.join(title) + cut, series[label][""], PER_CENT, ticks, k) for k, label in enumerate(series)]


def ends(item: Coefficient) -> str:
    return " to ".join(map(number, item["interval"])) if item["interval"] else "n/a"


def coefficient_row(item: Coefficient, is_first_of_several: bool, has_model: bool) -> dict[str, str]:
    return {
        "Term": shortened(" = ".join(filter(None, [item["term"], item["value"]])), 60),
        "Estimate": number(item["estimate"]),
        "Std. error": number(item["standard_error"]),
        "95% interval": ends(item),
        "p": p_value(item["p_value"]),
        "Term's p": p_value(item["term_p_value"]) if is_first_of_several else "",
        "Model's labels": number(item["model_estimate"]) if has_model and item["model_estimate"] is not None else "",
        "Worth": count(item["worth"]) if has_model else "",
    }


def coefficient_blocks(found: list[Coefficient], remarks: Remarks, unit: str, for_paper: bool = False) -> list[Block]:
    """A paper's table has no column for the model."""
    queries, left_out = by_query(found)
    blocks, has_model = list[Block](), not for_paper and uses_model(found, "model_estimate")
    for place, items in enumerate(queries, 1):
        query, rows = items[0]["query"], []
        for _, (first, *others) in groupby(items, lambda item: item["term"]):
            rows += [coefficient_row(item, item is first and bool(others), has_model) for item in (first, *others)]
        totals = {
            "Rows (N)": items[0]["documents"],
            "Checked rows": items[0]["checked"],
            "Clusters": remarks.clusters.get(query),
        }
        rows += [
            dict.fromkeys(rows[0], "") | {"Term": name, "Estimate": count(n)}
            for name, n in totals.items()
            if n is not None
        ]
        references = {
            f"{item['term']} = {item['reference']}": 0
            for item in items
            if item["reference"] and "*" not in item["term"]
        }
        caption = remarks.caption + f" Categories are set against {', '.join(references)}." * bool(references)
        caption += f" The votes are on “{query}”." * bool(for_paper and query)
        blocks += heading(query)
        blocks += coefficient_charts(items, remarks.periods, f": {query}" * (len(queries) > 1))
        blocks.append(Table(table_of(rows), caption, f"regression-{place}"))
    return [*blocks, *closing(f"difference in {unit}", found, "model_estimate"), left_out]


def coefficient_charts(items: list[Coefficient], periods: list[str], suffix: str) -> list[Chart]:
    """One for each term. Categories share an axis; a slope has its own unit."""

    def dot(item: Coefficient) -> Dot:
        name = item["value"] or ("per year" if item["term"].lower().endswith(":trend") else "per unit")
        words = f"{number(item['estimate'])} ({ends(item)})"
        return Dot(name, item["estimate"], item["interval"], item["model_estimate"], words)

    charts, ticks = [], ticks_for(dot(item) for item in items if item["value"] and item["term"] not in periods)
    for (term, reference), own in groupby(
        items[items[0]["term"] == "intercept" :], lambda item: (item["term"], item["reference"])
    ):
        title, dots = term + f", against {reference}" * bool(reference) + suffix, list(map(dot, own))
        if reference and term in periods:
            charts.append(time_chart(title, {"": [Dot(reference, 0), *dots]}))
        else:
            charts.append(dot_chart(title, dots, ticks=ticks if reference and "*" not in term else None))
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
