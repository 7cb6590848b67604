"""Results -> results.md and results.tex, which are made to be pasted."""

import re
import unicodedata
from pathlib import Path

from stance.console import printable
from stance.reports import tables
from stance.reports.conclusions import CLEAR, caveats, findings
from stance.reports.tables import Rows
from stance.reports.terminal import AGAINST_VOTES, ON_A_SCALE, TABLE_1
from stance.studies.results import Results

MAIN_COLUMNS = TABLE_1 | {key: AGAINST_VOTES[key] for key in ("cross_entropy", "entropy_correlation")}
MOST_QUERIES = 20
IN_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "≠": r"$\neq$",
    "≈": r"$\approx$",
    "\N{MINUS SIGN}": "$-$",
}
# With no package, pdfLaTeX has Latin letters, less a few, and common punctuation. It stops at the rest.
BEYOND_PDFLATEX = re.compile("[^\n -~¡-žȘ-ț\u2010-\u2014\u2018\u2019“”†-•…‰€™←→]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]")
ROWS_ON_A_PAGE = 40


def markdown_report(results: Results) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(text.split()))

    def table(rows: Rows) -> str:
        lines = ["| " + " | ".join(map(escaped, row)) + " |" for row in rows]
        return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])

    first = results["runs"][0]["metrics"]
    every_table = [
        tables.score_rows(results, MAIN_COLUMNS),
        tables.score_rows(results, ON_A_SCALE) if "mae" in first else [],
        tables.temperature_rows(results),
        tables.vote_rows(results),
        tables.comparison_rows(results),
        tables.query_rows(results, MOST_QUERIES) if len(first["by_query"]) > 1 else [],
        tables.agreement_rows(results),
        tables.recipe_rows(results),
    ]
    return "\n\n".join([
        "\n".join(f"- {escaped(line)}" for line in findings(results)),
        tables.what_was_tested(results),
        *(table(rows) for rows in every_table if len(rows) > 1),
        *map(escaped, caveats(results)),
    ])  # fmt: skip


def as_latex(text: str) -> str:
    line = printable(unicodedata.normalize("NFC", " ".join(text.split())))
    plain = "".join(IN_LATEX.get(character, character) for character in line)
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", plain)


def latex_table(rows: Rows, alignment: str, caption: str, label: str) -> str:
    """A float cannot break over pages, so a long table becomes several. A comment says if pdfLaTeX will not do."""
    head, *body = (" & ".join(map(as_latex, row)) + r" \\" for row in rows)
    lines = []
    for page, start in enumerate(range(0, len(body), ROWS_ON_A_PAGE), 1):
        own_caption, own_label = (caption, label) if page == 1 else (f"(Continued.) {caption}", f"{label}-part-{page}")
        lines += [
            r"\begin{table*}\centering\scriptsize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.25}",
            rf"\begin{{tabular}}{{{alignment}}}\hline",
            head + r" \hline",
            *body[start : start + ROWS_ON_A_PAGE],
            r"\hline\end{tabular}",
            rf"\caption{{{as_latex(own_caption)}}}\label{{tab:{own_label}}}",
            "\\end{table*}\n",
        ]
    table = "\n".join(lines)
    if beyond := " ".join(dict.fromkeys(BEYOND_PDFLATEX.findall(table))):
        return f"% This table needs LuaLaTeX or XeLaTeX, and fontspec with a font that has: {beyond}\n{table}"
    return table


def latex_tables(results: Results) -> str:
    """Each spans both columns of a paper that has two."""

    short = MAIN_COLUMNS | {"confidence": "Conf.", "cross_entropy": "CE", "entropy_correlation": "r"}
    caption = (
        f"{tables.what_was_tested(results)} Accuracy and macro scores are in per cent, against the majority label. "
        "CE is the cross-entropy against all votes, and r the correlation of the model's entropy with the votes'."
    )
    caption = " ".join([caption, *caveats(results)])
    scores = latex_table(tables.score_rows(results, short), "lll" + "r" * len(short), caption, "scores")
    rows = [
        [name, metric, gap, f"{verdict}*" if adjusted in CLEAR else verdict.replace("not distinguishable", "unclear")]
        for name, metric, gap, verdict, adjusted in tables.comparison_rows(results)[1:]
    ]
    caption = "Paired differences, unclear where the interval holds zero. * marks a verdict that stands under "
    caption += f"Bonferroni's correction for all {len(rows)} comparisons."
    head = ["Comparison", "Metric", "Difference (95% interval)", "Verdict"]
    return "\n".join([scores, latex_table([head, *rows], "llrl", caption, "comparisons-1")])


def holds_tables(path: Path) -> bool:
    """And is no paper."""
    return bool(re.match(rb"(%.*\n)?\\begin\{table\*\}", path.read_bytes()))
