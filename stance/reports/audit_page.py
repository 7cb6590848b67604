"""The page that `audit --report` writes."""

import math
from collections import Counter
from itertools import islice
from pathlib import PurePath

from stance.auditing.crowd import AnnotatorRecord, Crowd, GroupRecord, Lean
from stance.auditing.summary import Audit
from stance.console import listed
from stance.data.sample import NOTICE
from stance.reports.labels import MOST_LABELS, labels_section
from stance.reports.machines import machines_section
from stance.reports.markup import INK, Markup, colour, interval_mark, page, panels, section, table, tag
from stance.reports.people import PERSPECTIVE, annotator_rows, annotator_summary, is_clear, lean_in_points, unusual
from stance.reports.terminal import commonest_labels, counted, every_count, show_agreement
from stance.scoring.ratings import in_reading_order

MOST_DOTS, MOST_ROWS, MOST_DISPUTED, MOST_CHARACTERS = 2000, 12, 15, 700


def audit_report(found: Audit, crowd: Crowd, source: str | None, group_by: str | None) -> str:
    title = f"Audit: {PurePath(source).name if source else 'the synthetic sample'}"
    facts = [
        f"{found['documents']:,} documents have {sum(found['votes'].values()):,} votes.",
        f"The top votes tie on {found['ties']:,}.",
        *show_agreement(found),
        f"Left out: {every_count(found['dropped'])}. Votes not counted: {every_count(found['ignored_votes'])}.",
        *([] if source else [f"Note: {NOTICE}."]),
    ]
    how_to_read = "Kappa and alpha are 1 where all votes agree, and 0 where they agree only as often as by chance."
    body = [tag("h1", title), section("Agreement", how_to_read, tag("ul", *(tag("li", fact) for fact in facts)))]
    if "machines" in found:
        body.insert(1, machines_section(found))
    if found["documents"]:
        labels = in_reading_order(crowd.corpus.labels)
        body += [labels_section(crowd.corpus, labels), annotators_section(found["annotators"])]
        if "groups" in found:
            body.append(groups_section(found, str(group_by)))
        body.append(disputed_section(crowd))
    return page(title, body)


def annotators_section(annotators: dict[str, AnnotatorRecord]) -> Markup:
    if not annotators:
        return section("Annotators", "Nothing is known of who voted.")
    compared = [record for record in annotators.values() if record["agreement"] is not None]
    usual = [record for record in compared if not record["stands_out"]]
    shown = usual[:: len(usual) // MOST_DOTS + 1] + [record for record in compared if record["stands_out"]]
    chart = annotator_chart([(r["votes"], r["agreement"] or 0, bool(r["stands_out"])) for r in shown])
    rows = annotator_rows(annotators, MOST_ROWS)
    rest = len(unusual(annotators)) - MOST_ROWS
    return section(
        "Annotators",
        f"Each dot is an annotator; orange ones stand out. {PERSPECTIVE}",
        tag("p", annotator_summary(annotators)),
        chart,
        table(rows, "people") if len(rows) > 1 else Markup(),
        tag("p", f"And {rest:,} more, whom audit --json names.", class_="note") if rest > 0 else Markup(),
    )


def annotator_chart(points: list[tuple[int, float, bool]]) -> Markup:
    """Agreement against the number of votes, on a logarithmic axis: with few votes, it scatters by luck alone."""
    counts = [votes for votes, _, _ in points] or [1]
    least, most = min(counts), max(*counts, 2 * min(counts))

    def x(votes: int) -> str:
        return f"{55 + 225 * math.log(votes / least) / math.log(most / least):.1f}"

    dots = (
        tag(
            "circle",
            cx=x(votes),
            cy=f"{170 - 160 * share:.1f}",
            r=3,
            fill=colour(0) if odd else INK,
            fill_opacity=0.9 if odd else 0.3,
        )
        for votes, share, odd in points
    )
    ticks = sorted({least, round(math.sqrt(least * most)), most})
    return tag(
        "svg",
        tag("path", d="M40 10V170H290", fill="none", stroke="#666"),
        *dots,
        *(tag("text", f"{tick:,}", x=x(tick), y=185) for tick in ticks),
        *(tag("text", f"{share}%", x=22, y=174 - 1.6 * share) for share in (0, 50, 100)),
        tag("text", "votes given", x=165, y=202),
        tag("text", "agreement", transform="translate(9 130) rotate(-90)"),
        viewBox="0 0 300 208",
        role="img",
        aria_label="each annotator's agreement against their number of votes",
    )


def groups_section(found: Audit, column: str) -> Markup:
    groups = dict(islice(found["groups"].items(), MOST_ROWS))
    labels = commonest_labels(found["votes"], MOST_LABELS)
    ends = (end for group in groups.values() for label in labels for end in group["lean"][label]["interval"] or [])
    reach = max(map(abs, ends), default=0) or 1

    def row(value: str, group: GroupRecord, lean: Lean) -> Markup:
        mark = interval_mark(lean["estimate"] or 0, lean["interval"], reach, is_clear(lean)) if lean["interval"] else ""
        name = tag("div", f"{value} ({group['annotators']:,})")
        return tag("div", name, mark, tag("div", lean_in_points(lean), class_="note"), class_="comparison")

    figures = [(label, tag("div", *(row(v, g, g["lean"][label]) for v, g in groups.items()))) for label in labels]
    how_to_read = (
        "How much more often a group gives each label than the other votes on the same documents do, in points, with "
        "a 95% interval over annotators. A filled dot's interval excludes zero, as one in twenty will by chance. "
        "Brackets have the number of people."
    )
    if len(groups) < len(found["groups"]):
        how_to_read += f" These are the {len(groups)} largest of {len(found['groups'])} groups."
    if missing := found["annotators_without_group"]:
        how_to_read += f" In no group are {len(missing):,}: {listed(missing)}."
    return section(f"Groups, by {column}", how_to_read, panels(figures))


def disputed_section(crowd: Crowd) -> Markup:
    quotes = []
    for document, label, probability in islice(crowd.least_certain(), MOST_DISPUTED):
        heading = tag("b", f"{document.id}: {counted(Counter(document.labels))}. Consensus: {label}, {probability:.0%}")
        text = document.text if len(document.text) <= MOST_CHARACTERS else document.text[:MOST_CHARACTERS] + "..."
        query = tag("i", document.query, "\n") if document.query else ""
        quotes.append(tag("blockquote", heading, query, text, style="border-color: #999; background: #f5f5f5"))
    how_to_read = (
        "Those whose consensus is least certain, by Dawid and Skene's model. --documents FILE.csv lists them all."
    )
    return section("The most disputed documents", how_to_read, *quotes)
