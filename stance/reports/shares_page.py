"""Shares -> a table for the terminal, and a page with a chart for each query."""

import textwrap
from collections import Counter
from itertools import groupby

from stance.annotators import commonest_labels, in_reading_order
from stance.console import shortened
from stance.findings.advice import Finding
from stance.findings.estimating import Share
from stance.reports.markup import page, percent, section, table, tag
from stance.reports.method import method_section, remarks
from stance.reports.panels import Dot, Panel, chart, row_panel, svg_file, ticks_for, time_panel
from stance.reports.terminal import MOST_BARS, columns

MOST_LINES, MOST_CHARTS, MOST_GROUPS, MOST_SERIES = 200, 20, 40, 8  # the JSON has everything
WORTH = "Worth is how many checked rows would give as narrow an interval with no model."
MEANING = (
    "A share is the mean share of votes that all the rows would get, with its 95% interval. "
    "The model's share counts its predicted labels, which can be far off and is no estimate. " + WORTH
)


def by_query(shares: list[Share]) -> dict[str, list[Share]]:
    """With the labels in reading order."""
    order = {label: place for place, label in enumerate(in_reading_order({item["label"]: 0 for item in shares}))}
    queries: dict[str, list[Share]] = {}
    for (query, _), items in groupby(shares, lambda item: (item["query"], item["group"])):
        queries.setdefault(query, []).extend(sorted(items, key=lambda item: order[item["label"]]))
    return queries


def group_name(item: Share) -> str:
    return ", ".join(value or "(empty)" for value in item["group"].values()) or "all rows"


def in_words(item: Share) -> str:
    if item["share"] is None or item["interval"] is None:
        return "no estimate"
    return "{:.1f}% ({:.1f} to {:.1f})".format(*(100 * value for value in (item["share"], *item["interval"])))


def share_rows(items: list[Share]) -> list[list[str]]:
    header = [
        ", ".join(items[0]["group"]) or "Group",
        "Label",
        "Share (95% interval)",
        "Model's share",
        "Rows",
        "Checked",
        "Worth",
    ]
    return [header] + [
        [
            shortened(group_name(item)),
            shortened(item["label"]),
            in_words(item),
            percent(item["model_share"]),
            f"{item['documents']:,}",
            f"{item['checked']:,}",
            "" if item["worth"] is None else f"{item['worth']:,}",
        ]
        for item in items
    ]


def show_shares(shares: list[Share], finding: Finding) -> str:
    tables = [
        f"{query}\n{columns(share_rows(items))}".lstrip() for query, items in by_query(shares[:MOST_LINES]).items()
    ]
    if len(shares) > MOST_LINES:
        tables.append(f"{len(shares) - MOST_LINES:,} more lines are left out; --json has them all.")
    return "\n\n".join([*tables, textwrap.fill(f"{MEANING} {finding.halving}".strip(), 100)])


def largest_queries(shares: list[Share]) -> dict[str, list[Share]]:
    queries = by_query(shares)
    largest = sorted(queries, key=lambda query: -sum(item["documents"] for item in queries[query]))
    return {query: queries[query] for query in largest[:MOST_CHARTS]}


def charted_labels(items: list[Share]) -> list[str]:
    """Of two labels, one's share says all. It is the later in order: yes, pro or 1."""
    weights = Counter[str]()
    for item in items:
        weights[item["label"]] += round(item["model_share"] * item["documents"])
    labels = commonest_labels(weights, MOST_BARS)
    return labels[1:] if len(labels) == 2 else labels


def share_panels(items: list[Share], periods: list[str], heading: str = "") -> tuple[list[Panel], str]:
    """One for each label, and a sentence if they leave something out."""
    period = next((name for name in periods if any(item["group"][name] for item in items)), None)

    def row_name(item: Share) -> str:
        return ", ".join(value or "(empty)" for name, value in item["group"].items() if name != period) or "all rows"

    def dot(item: Share) -> Dot:
        name = item["group"][period] if period else row_name(item)
        return Dot(name, item["share"], item["interval"], item["model_share"], in_words(item))

    def spell(tick: float) -> str:
        return f"{100 * tick:g}%"

    sizes = Counter[str]()
    for item in items:
        sizes[row_name(item)] += item["documents"]
    groups, labels = commonest_labels(sizes, MOST_SERIES if period else MOST_GROUPS), charted_labels(items)
    shown = [i for i in items if row_name(i) in groups and i["label"] in labels and (not period or i["group"][period])]
    panels, ticks = [], ticks_for(map(dot, shown))
    for number, label in enumerate(labels):
        own, title = [item for item in shown if item["label"] == label], f"Share of {label}{heading}"
        if period and own:
            panels.append(
                time_panel(title, {g: [dot(item) for item in own if row_name(item) == g] for g in groups}, spell)
            )
        else:
            panels.append(row_panel(title, list(map(dot, own)), ticks, spell, number if len(labels) > 1 else 6))
    is_cut = len(groups) < len(sizes) or len({item["label"] for item in items}) > MOST_BARS
    return panels, f"The largest {len(groups)} groups and {len(labels)} labels." if is_cut else ""


def shares_figure(shares: list[Share], finding: Finding) -> str:
    queries, panels = largest_queries(shares), []
    for query, items in queries.items():
        panels += share_panels(items, finding.periods, f": {query}" if len(queries) > 1 else "")[0]
    return svg_file(chart(panels, "share of votes"))


def shares_report(shares: list[Share], finding: Finding) -> str:
    body = [tag("h1", "Shares of each stance"), tag("p", MEANING), *remarks(finding)]
    for query, items in largest_queries(shares).items():
        panels, cut = share_panels(items, finding.periods)
        figures = tag("details", tag("summary", "The figures"), table(share_rows(items[: 10 * MOST_LINES])))
        body.append(section(query or "All rows", cut, tag("figure", chart(panels, "share of votes")), figures))
    if (queries := len({item["query"] for item in shares})) > MOST_CHARTS:
        body.append(tag("p", f"The {MOST_CHARTS} largest of {queries:,} queries.", class_="note"))
    return page("Shares of each stance", [*body, method_section(finding)])
