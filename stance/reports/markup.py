"""HTML and inline SVG. Every string is escaped unless it is Markup, so users' text stays text.

Charts place things in per cent and keep their words in HTML, so that they fit a phone without shrinking.
"""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from stance.console import printable

# Okabe and Ito's palette, which the colour-blind can tell apart. A colour always comes with its label in words.
COLOURS = ("#D55E00", "#56B4E9", "#999999", "#009E73", "#E69F00", "#CC79A7", "#0072B2", "#F0E442")
INK = "#0072B2"


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """tag("p", "a < b", class_="note"). An underscore in an attribute's name is a hyphen."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    inside = "".join(child if isinstance(child, Markup) else escape(printable(str(child))) for child in children)
    return Markup(f"<{name}{written}>{inside}</{name}>")


def colour(label_number: int) -> str:
    return COLOURS[label_number % len(COLOURS)]


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def table(rows: Sequence[Sequence[object]], kind: str = "") -> Markup:
    """The first row and the first column are headers. A wide table scrolls inside the page."""
    head = tag("tr", *(tag("th", cell, scope="col") for cell in rows[0]))
    body = (tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in rows[1:])
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body), class_=kind), class_="scroll", tabindex=0)


def panels(figures: Iterable[tuple[str, Markup]]) -> Markup:
    return tag("div", *(tag("figure", tag("figcaption", title), body) for title, body in figures), class_="panels")


def bars(rows: Iterable[tuple[str, float, str, str]]) -> Markup:
    """A bar for each (name, length from 0 to 1, figure in words, colour)."""
    cells = []
    for name, length, words, fill in rows:
        bar = tag("rect", width=percent(length), height=14, fill=fill, rx=2)
        cells += [tag("span", name), tag("svg", bar, height=14, aria_hidden="true"), tag("span", words)]
    return tag("div", *cells, class_="bars")


def interval_mark(middle: float, interval: list[float], reach: float, filled: bool) -> Markup:
    """A difference and its interval, on an axis from -reach to reach with a line at zero."""
    x, x1, x2 = (percent(0.5 + 0.47 * value / reach) for value in (middle, *interval))
    return tag(
        "svg",
        tag("line", x1="50%", x2="50%", y1=0, y2=22, stroke="#666", stroke_dasharray="3 2"),
        tag("line", x1=x1, x2=x2, y1=11, y2=11, stroke=INK, stroke_width=3),
        tag("circle", cx=x, cy=11, r=5, fill=INK if filled else "#fff", stroke=INK, stroke_width=2),
        height=22,
        aria_hidden="true",
    )


def scatter(
    points: Iterable[tuple[float, float]], most: float, x_name: str, y_name: str, joined: bool = False
) -> Markup:
    """Both axes run from 0 to `most`; the diagonal marks where they are equal."""
    places = [(f"{40 + 250 * x / most:.0f}", f"{170 - 160 * y / most:.0f}") for x, y in points]
    dots = [tag("circle", cx=x, cy=y, r=3) for x, y in places]
    if joined:
        dots.append(tag("polyline", points=" ".join(map(",".join, places)), fill="none", stroke=INK))
    return tag(
        "svg",
        tag("path", d="M40 10V170H290", fill="none", stroke="#666"),
        tag("path", d="M40 170L290 10", stroke="#999", stroke_dasharray="3 3"),
        tag("g", *dots, fill=INK, fill_opacity=1 if joined else 0.35),
        tag("text", x_name, x=165, y=202),
        tag("text", y_name, transform="translate(14 90) rotate(-90)"),
        *(
            tag("text", text, x=x, y=y)
            for text, x, y in [(0, 33, 185), (f"{most:.1f}", 288, 185), (f"{most:.1f}", 27, 15)]
        ),
        viewBox="0 0 300 208",
        role="img",
        aria_label=f"{y_name} against {x_name}",
    )


def section(title: str, how_to_read: str, *body: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", how_to_read, class_="note"), *body)


def page(title: str, body: list[Markup]) -> str:
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    )
    style = Markup(files("stance.reports").joinpath("report.css").read_text(encoding="utf-8"))
    whole = tag("html", tag("head", head, tag("title", title), tag("style", style)), tag("body", *body), lang="en")
    return f"<!doctype html>\n{whole}\n"
