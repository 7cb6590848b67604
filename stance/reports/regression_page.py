"""Coefficients -> a table for the terminal or a paper, a chart, and a page."""

import textwrap
from itertools import groupby

from stance.console import shortened
from stance.findings.advice import Finding
from stance.findings.regressing import Coefficient
from stance.reports.exports import latex_table
from stance.reports.markup import page, section, table, tag
from stance.reports.method import Method, method_section, remarks
from stance.reports.panels import Dot, Panel, chart, row_panel, svg_file, ticks_for, time_panel
from stance.reports.shares_page import MOST_CHARTS, WORTH
from stance.reports.terminal import columns

HEADER = ["Term", "Estimate", "Std. error", "95% interval", "p", "Model's labels", "Worth"]


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.2e}" if 0 < abs(value) < 1e-3 and round(value, 12) else f"{round(value, 3) + 0:.3f}"


def name_of(item: Coefficient) -> str:
    return item["term"] if item["value"] is None else f"{item['term']} = {item['value']}"


def coefficient_rows(items: list[Coefficient]) -> list[list[str]]:
    return [HEADER] + [
        [
            shortened(name_of(item), 60),
            number(item["estimate"]),
            number(item["standard_error"]),
            " to ".join(map(number, item["interval"])) if item["interval"] else "n/a",
            "<0.001" if item["p_value"] is not None and item["p_value"] < 0.001 else number(item["p_value"]),
            number(item["model_estimate"]),
            "n/a" if item["worth"] is None else f"{item['worth']:,}",
        ]
        for item in items
    ]


def each_query(found: list[Coefficient]) -> list[tuple[str, list[Coefficient]]]:
    return [(query, list(items)) for query, items in groupby(found, lambda item: item["query"])][:MOST_CHARTS]


def caption(items: list[Coefficient], method: Method) -> str:
    first, references = items[0], {item["term"]: item["reference"] for item in items if item["reference"] is not None}
    outcome = "The log-odds of a vote" if method.logistic else "The share of votes, from 0 to 1,"
    against = ", ".join(f"{term} = {value}" for term, value in references.items())
    return " ".join(filter(None, [
        f"{outcome} for {first['label']!r}, in {first['documents']:,} rows of which {first['checked']:,} are checked.",
        against and f"Categories are set against {against}.",
        method.cluster and f"Errors are clustered by {method.cluster}.",
    ]))  # fmt: skip


def meaning(found: list[Coefficient]) -> str:
    queries = len({item["query"] for item in found})
    left_out = (
        f" Only the first {MOST_CHARTS} of {queries:,} queries are shown; --json has all."
        if queries > MOST_CHARTS
        else ""
    )
    return f"The column for the model's labels is uncorrected, and is no estimate. {WORTH}{left_out}"


def show_regression(found: list[Coefficient], finding: Finding, method: Method) -> str:
    tables = [
        f"{query}\n{columns(coefficient_rows(items))}\n{textwrap.fill(caption(items, method), 100)}".lstrip()
        for query, items in each_query(found)
    ]
    return "\n\n".join([*tables, textwrap.fill(f"{meaning(found)} {finding.halving}".strip(), 100)])


def coefficient_panels(items: list[Coefficient], periods: list[str], heading: str = "") -> list[Panel]:
    """One for each term. Categories share an axis; a slope has its own unit."""

    def dot(item: Coefficient) -> Dot:
        ends = " ({} to {})".format(*map(number, item["interval"])) if item["interval"] else ""
        name = item["value"] or ("per year" if item["term"].lower().endswith(":trend") else "per unit")
        return Dot(name, item["estimate"], item["interval"], item["model_estimate"], number(item["estimate"]) + ends)

    def spell(tick: float) -> str:
        return f"{tick + 0:g}"

    shared, panels = ticks_for(dot(item) for item in items if item["value"] and item["term"] not in periods), []
    for term, own in groupby(items[1:], lambda item: item["term"]):
        first, *others = own
        dots, reference = [dot(item) for item in (first, *others)], first["reference"]
        if reference is None:
            panels.append(row_panel(term + heading, dots, ticks_for(dots), spell))
        elif term in periods:
            panels.append(
                time_panel(
                    f"{term}, against {reference}{heading}", {"": [Dot(reference, 0, None, None, ""), *dots]}, spell
                )
            )
        else:
            panels.append(row_panel(f"{term}, against {reference}{heading}", dots, shared, spell))
    return panels


def difference_in(method: Method) -> str:
    return f"difference in {'log-odds' if method.logistic else 'share'}"


def regression_figure(found: list[Coefficient], finding: Finding, method: Method) -> str:
    queries, panels = each_query(found), []
    for query, items in queries:
        panels += coefficient_panels(items, finding.periods, f": {query}" if len(queries) > 1 else "")
    return svg_file(chart(panels, difference_in(method)))


def regression_table(found: list[Coefficient], finding: Finding, method: Method) -> str:
    """It needs no package."""
    return "\n".join(
        latex_table(
            [row[:5] for row in coefficient_rows(items)],
            "lrrrr",
            f"{query} {caption(items, method)}",
            f"regression-{place}",
        )
        for place, (query, items) in enumerate(each_query(found), 1)
    )


def regression_report(found: list[Coefficient], finding: Finding, method: Method) -> str:
    title = f"What goes with a vote for {found[0]['label']!r}"
    body = [tag("h1", title), tag("p", meaning(found)), *remarks(finding)]
    for query, items in each_query(found):
        figure = tag("figure", chart(coefficient_panels(items, finding.periods), difference_in(method)))
        body.append(
            section(query or "All rows", caption(items, method), figure, table(coefficient_rows(items), "queries"))
        )
    return page(title, [*body, method_section(finding, method)])
