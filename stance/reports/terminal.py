"""Figures -> the text that people read in a terminal."""

from collections.abc import Sequence

from stance.config import Settings
from stance.data.formats.rows import Columns
from stance.runs.auditing import Audit
from stance.scoring.summary import Scores, headline_figure
from stance.text.chunker import Chunk

TABLE_1 = {"accuracy": "Acc.", "precision": "Prec.", "recall": "Rec.", "f1": "F1", "confidence": "Avg. Conf."}
AGAINST_VOTES = {
    "cross_entropy": "Cross-entropy",
    "jsd": "JSD",
    "tvd": "TVD",
    "entropy_correlation": "Entropy correlation",
}
PER_CENT = ("accuracy", "precision", "recall", "f1")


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


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def show_scores(metrics: Scores, settings: Settings) -> str:
    def rows(keys: dict[str, str], heads: list[str], cells: list[str]) -> str:
        intervals = [""] * (len(heads) - 1) + ["95% interval"] + [span(key, metrics["intervals"][key]) for key in keys]
        return columns(
            [
                [*heads, *keys.values()],
                [*cells, *(figure(key, headline_figure(metrics, key)) for key in keys)],
                intervals,
            ]
        )

    run = [settings.approach, settings.model, "yes" if settings.chunk else "no"]
    return "\n\n".join([
        rows(TABLE_1, ["Approach", "Model", "Chunking"], run),
        rows(AGAINST_VOTES, [""], ["against all votes"]),
        f"Documents: {metrics['documents']:,}. Tied, and left out of Acc. to F1: {metrics['ties']:,}.",
    ])  # fmt: skip


def show_columns(files: Columns) -> list[str]:
    return [
        f"{file}: " + "; ".join(f"{role} = {', '.join(map(repr, names))}" for role, names in roles.items() if names)
        for file, roles in files.items()
    ]


def show_agreement(found: Audit) -> str:
    figures = {
        "Fleiss' kappa": found["fleiss_kappa"],
        "Krippendorff's alpha": found["krippendorff_alpha"],
        "agreement": found["agreement"],
    }
    return ", ".join(f"{name} n/a" if value is None else f"{name} {value:.4f}" for name, value in figures.items())


def show_short_audit(found: Audit, files: Columns) -> str:
    used = {file: {role: names for role, names in roles.items() if role != "unused"} for file, roles in files.items()}
    return "\n".join([
        *show_columns(used),
        f"{found['documents']:,} documents ({counted(found['splits'])}); left out: {counted(found['dropped'])}; "
        f"about {found['need_chunking']:,} are too long for one input",
        f"votes: {counted(found['votes'])}; not counted: {counted(found['ignored_votes'])}",
        f"ties: {found['ties']:,}; {show_agreement(found)}",
    ])  # fmt: skip


def show_audit(found: Audit, files: Columns, max_length: int) -> str:
    def bars(counts: list[tuple[str, int]]) -> str:
        total = sum(count for _, count in counts) or 1
        return columns([[name, f"{n:,}", f"{n / total:.0%}", "#" * round(40 * n / total)] for name, n in counts], "  ")

    facts = [
        ["Rows", f"{found['rows']:,}"],
        ["Documents", f"{found['documents']:,}"],
        ["Queries", f"{found['queries']:,}"],
        ["Left out", counted(found["dropped"])],
        ["Votes not counted", counted(found["ignored_votes"])],
    ]
    charts = []
    if found["documents"]:
        facts += [
            ["Splits", counted(found["splits"])],
            ["Words", "least {min}, median {median}, nine in ten up to {p90}, most {max}".format_map(found["words"])],
            ["Need chunking", f"about {found['need_chunking']:,} at --max-length {max_length}"],
            ["Agreement", show_agreement(found)],
        ]
        majority = [*found["majority"].items(), ("(tie)", found["ties"])]
        charts = [f"All votes\n{bars(list(found['votes'].items()))}", f"Majority label\n{bars(majority)}"]
    sections = ["\n".join(show_columns(files)), columns(facts), *charts]
    return "\n\n".join(filter(None, sections))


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
