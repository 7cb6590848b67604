"""Figures -> the text that people read in a terminal."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from stance.auditing.summary import Audit
from stance.console import listed, shortened
from stance.data.formats.rows import Columns
from stance.scoring.ratings import in_reading_order
from stance.scoring.summary import Scores, headline_figure, verdict_on
from stance.settings import Recipe
from stance.text.chunker import Chunk

TABLE_1 = {"accuracy": "Acc.", "precision": "Prec.", "recall": "Rec.", "f1": "F1", "confidence": "Avg. Conf."}
AGAINST_VOTES = {
    "cross_entropy": "Cross-entropy",
    "jsd": "JSD",
    "tvd": "TVD",
    "entropy_correlation": "Entropy correlation",
}
ON_A_SCALE = {"mae": "Mean absolute error", "spearman": "Spearman", "wasserstein": "Wasserstein"}
BY_VOTE = {"vote_accuracy": "Accuracy", "vote_cross_entropy": "Cross-entropy"}
MOST_BARS = 20
PER_CENT = ("accuracy", "precision", "recall", "f1", "vote_accuracy")


def figure(key: str, value: float | None) -> str:
    """As Table 1 prints them: per cent, but confidence as a fraction."""
    if value is None:
        return "n/a"
    if key in PER_CENT:
        return f"{100 * value:.2f}"
    return f"{value:.2f}" if key == "confidence" else f"{value:.3f}"


def span(key: str, interval: Sequence[float] | None) -> str:
    return " to ".join(figure(key, end) for end in interval) if interval else "n/a"


def columns(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def counted(counts: dict[str, int], width: int = 70) -> str:
    """As many as fit in `width` characters. If that is not all, they are the largest."""
    items = {name: f"{counts[name]:,} {shortened(name)}" for name in in_reading_order(counts)}
    if len(", ".join(items.values())) <= width:
        return ", ".join(items.values()) or "none"
    largest = sorted(items, key=lambda name: -counts[name])
    fit = max(1, sum(end <= width - 15 for end in accumulate(len(items[name]) + 2 for name in largest)))
    return ", ".join(items[name] for name in items if name in largest[:fit]) + f" and {len(items) - fit:,} more"


def every_count(counts: dict[str, int]) -> str:
    """For our own few reasons, none of which may be hidden."""
    return counted(counts, width=1000)


def show_scores(metrics: Scores, settings: Recipe) -> str:
    def rows(keys: dict[str, str], heads: list[str], cells: list[str]) -> str:
        intervals = [""] * (len(heads) - 1) + ["95% interval"] + [span(key, metrics["intervals"][key]) for key in keys]
        return columns(
            [
                [*heads, *keys.values()],
                [*cells, *(figure(key, headline_figure(metrics, key)) for key in keys)],
                intervals,
            ]
        )

    words = metrics["references"].get("bag-of-words")
    by_words = []
    if words:
        by_words = [
            f"Counting words alone: F1 {figure('f1', words['f1'])}, cross-entropy {words['cross_entropy']:.3f}."
        ]
    run = [settings.approach, settings.model, "yes" if settings.chunk else "no"]
    by_vote = [rows(BY_VOTE, [""], ["each vote, for its annotator"])] if settings.learns_annotators else []
    as_ratings = [rows(ON_A_SCALE, [""], ["as ratings"])] if "mae" in metrics else []
    return "\n\n".join([
        rows(TABLE_1, ["Approach", "Model", "Chunking"], run),
        rows(AGAINST_VOTES, [""], ["against all votes"]),
        *as_ratings,
        *by_vote,
        f"Documents: {metrics['documents']:,}. Tied, and left out of Acc. to F1: {metrics['ties']:,}.",
        *by_words,
        *filter(None, [verdict_on(metrics)]),
    ])  # fmt: skip


def show_columns(files: Columns) -> list[str]:
    """A role to a line. Files that are read alike are shown once."""
    alike: dict[str, list[str]] = {}
    for file, roles in files.items():
        lines = "".join(f"\n  {role} = {listed(names)}" for role, names in roles.items() if names)
        alike.setdefault(lines, []).append(file)
    return [
        f"{first} and {len(others):,} more:{lines}" if others else f"{first}:{lines}"
        for lines, (first, *others) in alike.items()
    ]


def show_agreement(found: Audit) -> list[str]:
    """One line, and a second for a rating scale."""

    def line(figures: dict[str, float | None]) -> str:
        return ", ".join(f"{name} n/a" if value is None else f"{name} {value:.4f}" for name, value in figures.items())

    kappa, alpha, pairs = found["fleiss_kappa"], found["krippendorff_alpha"], found["agreement"]
    if "krippendorff_alpha_ordinal" not in found:
        return [line({"Fleiss' kappa": kappa, "Krippendorff's alpha": alpha, "agreement": pairs})]
    ordinal, interval = found["krippendorff_alpha_ordinal"], found["krippendorff_alpha_interval"]
    return [
        line({"Fleiss' kappa": kappa, "agreement": pairs}),
        line({"Krippendorff's alpha: nominal": alpha, "ordinal": ordinal, "interval": interval}),
    ]


def show_short_audit(found: Audit, files: Columns) -> str:
    used = {file: {role: names for role, names in roles.items() if role != "unused"} for file, roles in files.items()}
    return "\n".join([
        *show_columns(used),
        f"{found['documents']:,} documents ({counted(found['splits'])}); "
        f"about {found['need_chunking']:,} are too long for one input",
        f"left out: {every_count(found['dropped'])}; votes not counted: {every_count(found['ignored_votes'])}",
        f"votes: {counted(found['votes'])}",
        f"ties: {found['ties']:,}; " + "\n".join(show_agreement(found)),
    ])  # fmt: skip


def show_audit(found: Audit, files: Columns, max_length: int) -> str:
    def bars(counts: list[tuple[str, int]]) -> str:
        total = sum(count for _, count in counts) or 1
        return columns([[name, f"{n:,}", f"{n / total:.0%}", "#" * round(30 * n / total)] for name, n in counts], "  ")

    facts = [
        ["Rows", f"{found['rows']:,}"],
        ["Documents", f"{found['documents']:,}"],
        ["Queries", f"{found['queries']:,}"],
        ["Left out", every_count(found["dropped"])],
        ["Votes not counted", every_count(found["ignored_votes"])],
    ]
    charts = []
    if found["documents"]:
        facts += [
            ["Splits", counted(found["splits"])],
            ["Words", "least {min}, median {median}, nine in ten up to {p90}, most {max}".format_map(found["words"])],
            ["Need chunking", f"about {found['need_chunking']:,} at --max-length {max_length}"],
            *map(list, zip(["Agreement", ""], show_agreement(found), strict=False)),
        ]
        majority = [*commonest(found["majority"]), ("(tie)", found["ties"])]
        charts = [f"All votes\n{bars(commonest(found['votes']))}", f"Majority label\n{bars(majority)}"]
    sections = ["\n".join(show_columns(files)), columns(facts), *charts]
    return "\n\n".join(filter(None, sections))


def commonest_labels(counts: Mapping[str, float], most: int) -> list[str]:
    """In reading order."""
    kept = set(sorted(counts, key=lambda label: -counts[label])[:most])
    return [label for label in in_reading_order(counts) if label in kept]


def commonest(counts: dict[str, int]) -> list[tuple[str, int]]:
    """In reading order, with the rest as one."""
    kept = commonest_labels(counts, MOST_BARS)
    rows = [(shortened(label, 30), counts[label]) for label in kept]
    if others := [count for label, count in counts.items() if label not in kept]:
        rows.append((f"({len(others):,} more labels)", sum(others)))
    return rows


def show_chunks(name: str, text: str, chunks: list[Chunk], unit: str) -> str:
    """What a chunk repeats from the one before stands in double brackets."""
    lines, read_to = [], 0
    for index, chunk in enumerate(chunks):
        repeated = text[chunk.start : read_to]
        body = text[max(chunk.start, read_to) : chunk.end]
        if repeated:
            body = f"[[{repeated}]]{body}"
        lines.append(
            f"--- {name}, chunk {index}: characters {chunk.start} to {chunk.end}, {chunk.size} {unit}\n{body}\n"
        )
        read_to = chunk.end
    return "\n".join(lines)
