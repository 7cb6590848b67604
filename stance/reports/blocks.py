"""A report is a list of blocks. From that one list come the terminal's text, HTML, Markdown, LaTeX and SVG.

Blocks hold plain text, and each renderer escapes it for its own format, so users' text stays text. A format leaves
out the blocks that it cannot show: only HTML and SVG have charts, and LaTeX has only the tables with a label.
"""

import html
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path

from stance.console import printable


@dataclass
class Heading:
    text: str


@dataclass
class Sentence:
    """Or a paragraph. An empty one is left out."""

    text: str | None
    style: str = ""  # or "note" for how to read a thing, "item" for one of a list, or "warning"


@dataclass
class Table:
    """The first row is the header, and the first column names the rows. A table with no other row is left out.

    A cell is shown as str() spells it.
    """

    rows: Sequence[Sequence[object]]
    caption: str = ""
    label: str = ""  # for LaTeX's \ref{tab:label}
    notes: Sequence[str] = ()  # short lines at the foot
    most: int | None = None  # rows, so that a report stays readable whatever the data

    def __post_init__(self) -> None:
        if self.most and (rest := self.rows[self.most + 1 :]):
            self.rows, self.notes = self.rows[: self.most + 1], [f"And {len(rest):,} more, which --json has."]


@dataclass
class Quote:
    """Users' text, with its line breaks."""

    title: str
    text: str
    colour: str = "#999999"


@dataclass
class Chart:
    """charts.py makes these. `marks` is SVG, in which all words are escaped already."""

    title: str
    marks: str
    width: int
    height: int


Block = Heading | Sentence | Table | Quote | Chart


@dataclass
class Shaded:
    """A table's cell on a background: blue at a depth of 1, white at 0 and orange at -1."""

    text: str
    depth: float

    def __str__(self) -> str:
        return self.text

    def rgb(self) -> tuple[int, ...]:
        deepest = (115, 177, 213) if self.depth > 0 else (232, 166, 115)
        return tuple(round(255 + abs(self.depth) * (part - 255)) for part in deepest)


@dataclass
class Bar:
    """A table's cell that is a bar, of a length from 0 to 1."""

    length: float

    def __str__(self) -> str:
        return "#" * round(30 * self.length)


def one_line(cell: object) -> str:
    return printable(" ".join(str(cell).split()))


def alignments(table: Table) -> str:
    """For each column, r if it holds figures and l if it holds words."""
    _, *columns = zip(*table.rows, strict=True)
    is_figure = re.compile(r"[-+<]?\d|n/a|no estimate|$").match
    return "l" + "".join("r" if all(is_figure(str(cell)) for cell in column[1:]) else "l" for column in columns)


# The terminal


def as_text(blocks: Iterable[Block], in_colour: bool = False) -> str:
    """It fits the screen, and is safe to print as it is: the only control characters are those of our colours."""
    screen = shutil.get_terminal_size(fallback=(1000, 0)).columns  # a file or a pipe has room for any table

    def paragraph(text: str) -> str:
        return textwrap.fill(one_line(text), min(screen, 110), break_on_hyphens=False)

    shown = ""
    for block in blocks:
        match block:
            case Heading(text):
                shown += f"{paragraph(text)}\n"
            case Sentence(text, style) if text:
                shown += paragraph(f"- {text}" if style == "item" else text) + "\n\n"
            case Table(rows) if rows[1:]:
                lines = text_lines(block, screen, in_colour) + list(map(paragraph, [*block.notes, block.caption]))
                shown += "\n".join(filter(None, lines)) + "\n\n"
            case Quote(title, text):
                shown += printable(f"--- {title}\n{text}\n\n")
    return shown.strip("\n")


def text_lines(table: Table, screen: int, in_colour: bool) -> list[str]:
    """The widest columns give way until the table fits, and their cells go on over several lines."""
    widths = [min(92, max(len(one_line(cell)) for cell in column)) for column in zip(*table.rows, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > screen and max(widths) > 8:
        widths[widths.index(max(widths))] -= 1

    def padded(part: str, cell: object, width: int) -> str:
        if in_colour and isinstance(cell, Shaded):
            return "\x1b[30;48;2;{};{};{}m{}\x1b[0m".format(*cell.rgb(), part.ljust(width))
        return part.ljust(width)

    lines = []
    for row in table.rows:
        cells = [textwrap.wrap(one_line(cell), width or 1) for cell, width in zip(row, widths, strict=True)]
        lines += ["  ".join(map(padded, parts, row, widths)).rstrip() for parts in zip_longest(*cells, fillvalue="")]
    return lines


# HTML and SVG


def escaped(text: object) -> str:
    return html.escape(printable(str(text)))


def as_html(title: str, blocks: Iterable[Block]) -> str:
    """One file, which may load nothing and run nothing."""
    body = ""
    for block in blocks:
        match block:
            case Heading(text):
                body += f"<h2>{escaped(text)}</h2>\n"
            case Sentence(text, style) if text:
                body += f'<p class="{style}">{escaped(text)}</p>\n'
            case Table(rows) if rows[1:]:
                body += html_table(block)
            case Quote(name, text, colour):
                body += f'<blockquote style="border-color: {colour}; background: {colour}22">'
                body += f'<b>{escaped(name)}</b><div dir="auto">{escaped(text)}</div></blockquote>\n'
            case Chart():
                body += f'<figure style="--width: {block.width}px" tabindex="0">{as_svg([block])}</figure>\n'
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\n"""
        f"<title>{escaped(title)}</title>\n"
        f"<style>{files('stance.reports').joinpath('report.css').read_text(encoding='utf-8')}</style></head>\n"
        f"<body><h1>{escaped(title)}</h1>\n{body}</body></html>\n"
    )


def html_table(table: Table) -> str:
    """A table that is too wide or too long scrolls inside the page."""
    rows, sides = "", alignments(table)
    for number, row in enumerate(table.rows):
        cells = ""
        for place, cell in enumerate(row):
            tag, inside = "td" if number and place else "th", escaped(cell)
            style = f' style="background: rgb{cell.rgb()}"' if isinstance(cell, Shaded) else ""
            if isinstance(cell, Bar):
                inside = f'<svg aria-hidden="true"><rect width="{cell.length:.1%}" height="100%" rx="2"/></svg>'
            cells += f'<{tag} class="{sides[place]}"{style}>{inside}</{tag}>'
        rows += f"<tr>{cells}</tr>\n" if any(row) else ""
    notes = "".join(f'<p class="note">{escaped(note)}</p>' for note in (*table.notes, table.caption) if note)
    return f'<div class="scroll" tabindex="0"><table>{rows}</table></div>{notes}\n'


def as_svg(blocks: Iterable[Block]) -> str:
    """The charts, one under another."""
    charts = [block for block in blocks if isinstance(block, Chart)]
    groups, height = "", 0
    for chart in charts:
        groups += f'<g transform="translate(0 {height})">{chart.marks}</g>\n'
        height += chart.height
    width, titles = max((chart.width for chart in charts), default=1), ". ".join(chart.title for chart in charts)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="{escaped(titles)}" font-family="Helvetica, Arial, sans-serif" font-size="12">\n{groups}</svg>\n'
    )


# Markdown


def as_markdown(blocks: Iterable[Block]) -> str:
    def plain(text: object) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", one_line(text))

    parts = []
    for block in blocks:
        match block:
            case Heading(text):
                parts.append(f"## {plain(text)}")
            case Sentence(text, style) if text:
                parts.append(("- " if style == "item" else "") + plain(text))
            case Table(rows) if rows[1:]:
                head, *body = ("| " + " | ".join(map(plain, row)) + " |" for row in rows)
                parts.append("\n".join([head, "|" + "---|" * len(rows[0]), *body]))
                parts += map(plain, [*block.notes, block.caption])
    return "\n\n".join(filter(None, parts)) + "\n"


# LaTeX

IN_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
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


def as_latex(blocks: Iterable[Block]) -> str:
    """The tables that have a label. They need no package, and a comment says if pdfLaTeX will not do."""
    latex = "\n".join(latex_floats(block) for block in blocks if isinstance(block, Table) and block.label)
    if beyond := " ".join(dict.fromkeys(BEYOND_PDFLATEX.findall(latex))):
        return f"% This needs LuaLaTeX or XeLaTeX, and fontspec with a font that has: {beyond}\n{latex}"
    return latex


def latex_floats(table: Table) -> str:
    """A float cannot break over pages, so a long table becomes several. Each spans a paper's two columns."""

    def plain(text: object) -> str:
        line = "".join(IN_LATEX.get(character, character) for character in unicodedata.normalize("NFC", one_line(text)))
        return re.sub(r"(?<![^ (])-(?=\d)", "$-$", line)  # a minus, not a hyphen

    sides = alignments(table)
    head, *body = (" & ".join(map(plain, row)) + " \\\\\n" for row in table.rows)
    notes = "".join(f"\\multicolumn{{{len(sides)}}}{{l}}{{{plain(note)}}} \\\\\n" for note in table.notes)
    floats, caption, label = "", table.caption, table.label
    for part, start in enumerate(range(0, len(body), ROWS_ON_A_PAGE), 1):
        floats += (
            "\\begin{table*}\\centering\\scriptsize\\setlength{\\tabcolsep}{3pt}\\renewcommand{\\arraystretch}{1.25}\n"
            f"\\begin{{tabular}}{{{sides}}}\\hline\n{head}\\hline\n{''.join(body[start : start + ROWS_ON_A_PAGE])}"
            f"\\hline\n{notes}\\end{{tabular}}\n"
            f"\\caption{{{plain(caption)}}}\\label{{tab:{label}}}\n\\end{{table*}}\n"
        )
        caption, label = f"(Continued.) {table.caption}", f"{table.label}-part-{part + 1}"
    return floats


def holds_tables(path: Path) -> bool:
    """Whether `as_latex` wrote this file, so that replacing it cannot cost anyone their paper."""
    return bool(re.match(rb"(%.*\n)?\\begin\{table\*\}", path.read_bytes()))
