"""What `audit` found in the votes -> blocks."""

from collections import Counter
from collections.abc import Mapping
from statistics import median

from stance.annotators import Audit, commonest_labels
from stance.annotators.machines import LEAST_DOCUMENTS
from stance.annotators.people import LEAST_VOTES, Records
from stance.console import counted, shortened
from stance.paper.documents import Document
from stance.reports.blocks import Bar, Block, Heading, Quote, Sentence, Table

# A report stays readable whatever the data. The JSON has everything.
MOST_LABELS, MOST_LEANS, MOST_ROWS, MOST_CHARACTERS = 20, 4, 12, 700


def decimals(value: float | None, digits: int) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def audit_blocks(found: Audit, max_length: int, group_by: str | None) -> list[Block]:
    facts = [
        ["", ""],
        ["Rows", f"{found['rows']:,}"],
        ["Documents", f"{found['documents']:,}"],
        ["Queries", f"{found['queries']:,}"],
        ["Left out", counted(found["dropped"], width=1000)],
        ["Votes not counted", counted(found["ignored_votes"], width=1000)],
    ]
    if not found["documents"]:
        return [Table(facts)]
    alpha = decimals(found["krippendorff_alpha"], 4)
    if "krippendorff_alpha_ordinal" in found:
        ordinal, interval = (decimals(found[f"krippendorff_alpha_{level}"], 4) for level in ("ordinal", "interval"))
        alpha = f"nominal {alpha}, ordinal {ordinal}, interval {interval}"
    facts += [
        ["Splits", counted(found["splits"])],
        ["Words", "least {min}, median {median}, nine in ten up to {p90}, most {max}".format_map(found["words"])],
        ["Need chunking", f"about {found['need_chunking']:,} at --max-length {max_length}"],
        ["Pairs that agree", decimals(found["agreement"], 4)],
        ["Fleiss' kappa", decimals(found["fleiss_kappa"], 4)],
        ["Krippendorff's alpha", alpha],
    ]
    return [
        *machine_blocks(found),
        Heading("The data"),
        Table(facts, "Kappa and alpha are 1 where all votes agree, and 0 where they agree only as often as by chance."),
        *label_blocks(found["votes"], found["majority"], found["ties"]),
        *annotator_blocks(found["annotators"]),
        *group_blocks(found, group_by),
    ]


def label_blocks(votes: Mapping[str, int], majority: Mapping[str, int], ties: int) -> list[Block]:
    """The paper's two distributions."""

    def bars(title: str, counts: Mapping[str, int], *last: tuple[str, int]) -> Table:
        rows = [(shortened(label, 30), counts[label]) for label in commonest_labels(counts, MOST_LABELS)]
        if rest := sorted(counts.values())[:-MOST_LABELS]:
            rows.append((f"({len(rest):,} more labels)", sum(rest)))
        rows += last
        total = sum(n for _, n in rows)
        return Table([[title, "", "", ""], *([name, f"{n:,}", f"{n / total:.0%}", Bar(n / total)] for name, n in rows)])

    return [Heading("Labels"), bars("All votes", votes), bars("Majority label", majority, ("(tie)", ties))]


def annotator_blocks(annotators: Records) -> list[Block]:
    if not annotators:
        return []
    votes = [own["votes"] for own in annotators.values()]
    summary = f"{len(votes):,} annotators gave {min(votes):,} to {max(votes):,} votes each."
    if agreements := [own["agreement"] for own in annotators.values() if own["agreement"] is not None]:
        summary += f" The middle one agrees with {median(agreements):.0%} of the other votes."
    rows = [
        [shortened(name, 26), f"{own['votes']:,}", f"{own['agreement']:.0%}", own["stands_out"]]
        for name, own in sorted(annotators.items(), key=lambda item: item[1]["agreement"] or 0)
        if own["stands_out"]
    ]
    who = {0: "Nobody stands", 1: "One stands"}.get(len(rows), f"{len(rows):,} stand")
    return [
        Heading("Annotators"),
        Sentence(summary),
        Sentence(f"{who} out by more than chance would give. Nobody is judged on under {LEAST_VOTES} votes."),
        Table([["Annotator", "Votes", "Agreement", "How"], *rows], most=MOST_ROWS),
        Sentence(
            "Low agreement may be a perspective and not a fault: read someone's documents before you act.", "note"
        ),
    ]


def group_blocks(found: Audit, column: str | None) -> list[Block]:
    if not found.get("groups"):
        return []

    def in_points(estimate: float | None, interval: list[float] | None) -> str:
        ends = f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})" if interval else ""
        return "n/a" if estimate is None else f"{100 * estimate:+.1f}{ends}"

    labels = commonest_labels(found["votes"], MOST_LEANS)
    rows = [["Group", "People", *(shortened(label, 20) for label in labels)]]
    for name, group in found["groups"].items():
        rows.append([shortened(name, 18), group["annotators"], *(in_points(**group["lean"][k]) for k in labels)])
    caption = (
        "How much more often a group gives each of the commonest labels than the other votes on the same documents "
        "do, in points, with a 95% interval. One interval in twenty will exclude zero by chance."
    )
    return [Heading(f"Groups, by {column}"), Table(rows, caption, most=MOST_ROWS)]


def machine_blocks(found: Audit) -> list[Block]:
    if "machines" not in found:
        return []
    rows = [["Machine", "Votes", "Agreement", "Winning rate", "Advantage", "Leans to"]]
    for name, own in [*found["machines"].items(), ("(the control)", found["machine_control"])]:
        figures = (decimals(own[key], 2) for key in ("agreement", "winning_rate", "advantage"))
        lean, label = max((lean or 0, label) for label, lean in own["lean"].items())
        leaning = f"{shortened(label, 20)}, by {100 * lean:.0f} points" if lean >= 0.02 else ""
        rows.append([shortened(name), f"{own['votes']:,}", *figures, leaning])
    caption = (
        "By the alternative annotator test (Calderon, Reichart and Dror, 2025). The advantage is how often a machine "
        "is as near to the other people as a person is. The control always gives the commonest vote on the query's "
        "other documents."
    )
    verdicts = [Sentence(f"{shortened(name)} {verdict(own, found)}", "item") for name, own in found["machines"].items()]
    return [Heading("Machines"), *verdicts, Table(rows, caption)]


def verdict(machine: Audit, found: Audit) -> str:
    if not found["annotators"]:
        return "cannot be tested, as that needs to know who voted: give --annotator-column or --columns-are-annotators."
    if not machine["people"]:
        return f"cannot be tested: nobody voted on {LEAST_DOCUMENTS} documents that it and another person voted on too."
    figures = "(winning rate {winning_rate:.2f} over {people:,} people, advantage {advantage:.2f})".format_map(machine)
    control = found["machine_control"]["advantage"]
    words = f"may {'' if machine['passes'] else 'not '}stand in for a person {figures}."
    if machine["passes"] and machine["advantage"] <= control:
        words = f"passes the test {figures}, but is no better than the control, which reads nothing ({control:.2f})."
    return words + (" The test is meant for three people or more." if machine["people"] < 3 else "")


def coder_blocks(rows: list[Audit], most: int) -> list[Block]:
    """The rows that the coding page's coders should talk over."""
    more = f" These are the first {most}; --report and --json have all." if len(rows) > most else ""
    blocks: list[Block] = [Heading("Disputes and notes"), Sentence(f"Rows with either: {len(rows):,}.{more}")]
    for row in rows[:most]:
        title = "; ".join(f"{coder}: {label}" for coder, label in row["votes"].items()) or "no vote"
        notes = [f"{coder} notes: {note}" for coder, note in row["notes"].items()]
        blocks.append(Quote(title, "\n".join([row["query"], shortened(row["text"], MOST_CHARACTERS), *notes]).strip()))
    return blocks


def disputed_blocks(disputed: list[tuple[Document, str, float]]) -> list[Block]:
    """Each document comes with its consensus, and that label's probability."""
    blocks: list[Block] = [
        Heading("The most disputed documents"),
        Sentence("Their consensus is the least certain. --documents FILE.csv lists them all.", "note"),
    ]
    for document, label, probability in disputed[:MOST_ROWS]:
        title = f"{document.id}: {counted(Counter(document.labels))}. Consensus: {label}, {probability:.0%}"
        blocks.append(Quote(title, f"{document.query}\n{shortened(document.text, MOST_CHARACTERS)}".strip()))
    return blocks
