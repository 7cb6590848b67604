"""Annotators and groups -> words and rows, for the terminal and for the audit's report."""

import numpy as np

from stance.auditing.crowd import AnnotatorRecord, Lean
from stance.auditing.summary import Audit
from stance.console import shortened
from stance.reports.terminal import columns, commonest_labels
from stance.scoring.outliers import LEAST_VOTES

MOST_NAMED, MOST_GROUPS, MOST_LEANS = 8, 12, 4
PERSPECTIVE = (
    "Low agreement may be a perspective and not a fault: read someone's documents before you set their votes aside."
)


def unusual(annotators: dict[str, AnnotatorRecord]) -> list[tuple[str, AnnotatorRecord]]:
    """Those who stand out, the least agreeing first."""
    found = [(name, record) for name, record in annotators.items() if record["stands_out"]]
    return sorted(found, key=lambda item: item[1]["agreement"] or 0)


def annotator_summary(annotators: dict[str, AnnotatorRecord]) -> str:
    votes = [record["votes"] for record in annotators.values()]
    agreements = [record["agreement"] for record in annotators.values() if record["agreement"] is not None]
    words = f"{len(votes):,} annotators gave {min(votes):,} to {max(votes):,} votes each."
    if agreements:
        words += f" The middle one agrees with {np.median(agreements):.0%} of the other votes."
    count = len(unusual(annotators))
    verdict = {0: "Nobody stands", 1: "One stands"}.get(count, f"{count:,} stand")
    return f"{words}\n{verdict} out by more than chance would give. Nobody is judged on under {LEAST_VOTES} votes."


def annotator_rows(annotators: dict[str, AnnotatorRecord], most: int) -> list[list[str]]:
    return [["Annotator", "Votes", "Agreement", "How"]] + [
        [shortened(name, 26), f"{record['votes']:,}", f"{record['agreement']:.0%}", str(record["stands_out"])]
        for name, record in unusual(annotators)[:most]
    ]


def lean_in_points(lean: Lean) -> str:
    if lean["estimate"] is None:
        return "n/a"
    ends = " ({:+.1f} to {:+.1f})".format(*(100 * end for end in lean["interval"])) if lean["interval"] else ""
    return f"{100 * lean['estimate']:+.1f}{ends}"


def is_clear(lean: Lean) -> bool:
    return lean["interval"] is not None and not lean["interval"][0] <= 0 <= lean["interval"][1]


def show_people(found: Audit) -> str:
    sections = []
    if annotators := found["annotators"]:
        rows = annotator_rows(annotators, MOST_NAMED)
        lines = [annotator_summary(annotators), *([columns(rows, "  ")] if len(rows) > 1 else [])]
        if len(unusual(annotators)) > MOST_NAMED:
            lines.append(f"  and {len(unusual(annotators)) - MOST_NAMED:,} more, whom --json names")
        sections.append("\n".join([*lines, PERSPECTIVE]))

    if groups := found.get("groups"):
        labels = commonest_labels(found["votes"], MOST_LEANS)
        rows = [["Group", "People", *(shortened(label, 20) for label in labels)]] + [
            [
                shortened(value, 18),
                f"{group['annotators']:,}",
                *(lean_in_points(group["lean"][label]) for label in labels),
            ]
            for value, group in list(groups.items())[:MOST_GROUPS]
        ]
        lines = ["Lean, in points: a group's share less that of the other votes on the same documents (95% interval)"]
        lines.append(columns(rows, "  "))
        if len(groups) > MOST_GROUPS or len(labels) < len(found["votes"]):
            lines.append("  These are the largest groups and the commonest labels; --json has all.")
        sections.append("\n".join(lines))
    return "\n\n".join(sections)
