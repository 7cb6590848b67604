"""Shares -> a table for the terminal, and a page with a chart for each query."""

import textwrap
from collections import Counter
from itertools import groupby

from stance.errors import shortened
from stance.findings.estimating import Share
from stance.reports.markup import Markup, colour, page, percent, section, table, tag
from stance.reports.terminal import MOST_BARS, columns, commonest_labels
from stance.scoring.prevalence import LEAST_CHECKED
from stance.scoring.ratings import in_reading_order

MOST_LINES, MOST_CHARTS, MOST_GROUPS = 200, 20, 40  # the JSON has everything
LEFT, RIGHT, WIDTH, ROW = 150, 390, 520, 19  # of the chart, in its own units
MEANING = (
    "A share is the mean share of votes that all the rows would get, with its 95% interval. "
    "The model's share counts its predicted labels, which can be far off and is no estimate."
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
        return "too few checked"
    return "{:.1f}% ({:.1f} to {:.1f})".format(*(100 * value for value in (item["share"], *item["interval"])))


def share_rows(items: list[Share]) -> list[list[str]]:
    header = [
        ", ".join(items[0]["group"]) or "Group",
        "Label",
        "Share (95% interval)",
        "Model's share",
        "Rows",
        "Checked",
    ]
    return [header] + [
        [
            shortened(group_name(item)),
            shortened(item["label"]),
            in_words(item),
            percent(item["model_share"]),
            f"{item['documents']:,}",
            f"{item['checked']:,}",
        ]
        for item in items
    ]


def how_to_get_shares(shares: list[Share]) -> list[str]:
    has_share = {(item["query"], *item["group"].values()): item["share"] is not None for item in shares}
    if all(has_share.values()):
        return []
    lines = [
        f"{list(has_share.values()).count(False):,} of {len(has_share):,} groups have no share, which needs votes on "
        f"at least {LEAST_CHECKED} random rows of each. Add --draw 100 --out check.csv, put votes in that file, "
        "and then give it as --checked check.csv"
    ]
    if len({item["query"] for item in shares}) > MOST_CHARTS:
        lines[0] += ". To count all queries as one, name their column in --ignore-columns"
    return lines


def show_shares(shares: list[Share]) -> str:
    tables = [
        f"{query}\n{columns(share_rows(items))}".lstrip() for query, items in by_query(shares[:MOST_LINES]).items()
    ]
    if len(shares) > MOST_LINES:
        tables.append(f"{len(shares) - MOST_LINES:,} more lines are left out; --json has them all.")
    return "\n\n".join([*tables, textwrap.fill(MEANING, 100)])


def shares_chart(items: list[Share]) -> Markup:
    """A block of rows for each label, all on one axis. Shapes and words carry the meaning, so it prints in grey."""
    largest = max(max([item["model_share"], *(item["interval"] or [])]) for item in items)
    step = next(step for step in (1, 2, 5, 10, 20) if 100 * largest <= 5 * step + 1e-9)

    def x(share: float) -> str:
        return f"{LEFT + (RIGHT - LEFT) * 100 * share / (5 * step):.1f}"

    marks, y = [], 0
    for number, label in enumerate(dict.fromkeys(item["label"] for item in items)):
        y += ROW + 6
        marks.append(tag("text", shortened(label), x=0, y=y + 4, text_anchor="start", font_weight=700))
        for item in (item for item in items if item["label"] == label):
            y += ROW
            marks.append(tag("text", shortened(group_name(item), 22), x=LEFT - 10, y=y + 4, text_anchor="end"))
            if item["share"] is not None and item["interval"]:
                low, high = map(x, item["interval"])
                marks.append(tag("line", x1=low, x2=high, y1=y, y2=y, stroke=colour(number), stroke_width=3))
                marks.append(tag("circle", cx=x(item["share"]), cy=y, r=4.5, fill=colour(number), stroke="#000"))
            marks.append(cross(x(item["model_share"]), y))
            marks.append(tag("text", in_words(item), x=RIGHT + 10, y=y + 4, text_anchor="start"))
    y += 12
    axis = [tag("line", x1=LEFT, x2=RIGHT, y1=y, y2=y, stroke="#444")]
    for tick in range(0, 5 * step + 1, step):
        axis.append(tag("line", x1=x(tick / 100), x2=x(tick / 100), y1=ROW + 14, y2=y + 4, stroke="#ddd"))
        axis.append(tag("text", f"{tick}%", x=x(tick / 100), y=y + 17))
    y += 38
    legend = [
        tag("line", x1=40, x2=64, y1=y, y2=y, stroke="#666", stroke_width=3),
        tag("circle", cx=52, cy=y, r=4.5, fill="#666", stroke="#000"),
        tag("text", "share of votes, with 95% interval", x=70, y=y + 4, text_anchor="start"),
        cross("300", y),
        tag("text", "model's labels, uncorrected", x=310, y=y + 4, text_anchor="start"),
    ]
    size = f"0 0 {WIDTH + 20} {y + 12}"
    return tag("svg", *axis, *marks, *legend, viewBox=size, class_="shares", role="img", aria_label="Shares by group")


def cross(x: str, y: int) -> Markup:
    return tag("path", d=f"M{x} {y}m-3.5 -3.5l7 7m0 -7l-7 7", stroke="#000", fill="none")


def shares_report(shares: list[Share], cautions: list[str]) -> str:
    queries = by_query(shares)
    body = [tag("h1", "Shares of each stance"), tag("p", MEANING)]
    body += [tag("p", tag("b", f"{line}.")) for line in cautions]
    for query in sorted(queries, key=lambda query: -sum(item["documents"] for item in queries[query]))[:MOST_CHARTS]:
        sizes = {group_name(item): item["documents"] for item in queries[query]}
        weights = Counter[str]()
        for item in queries[query]:
            weights[item["label"]] += round(item["model_share"] * item["documents"])
        groups, labels = commonest_labels(sizes, MOST_GROUPS), commonest_labels(weights, MOST_BARS)
        items = [item for item in queries[query] if group_name(item) in groups and item["label"] in labels]
        cut = f"The largest {len(groups)} groups and {len(labels)} labels." if len(items) < len(queries[query]) else ""
        figures = tag("details", tag("summary", "The figures"), table(share_rows(items)))
        body.append(section(query or "All rows", cut, tag("figure", shares_chart(items)), figures))
    if len(queries) > MOST_CHARTS:
        body.append(tag("p", f"The {MOST_CHARTS} largest of {len(queries):,} queries.", class_="note"))
    return page("Shares of each stance", body)
