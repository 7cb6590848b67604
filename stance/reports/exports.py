"""Results -> results.md and results.tex, which are made to be pasted."""

import re
import unicodedata

from stance.console import printable

Rows = list[list[str]]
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
