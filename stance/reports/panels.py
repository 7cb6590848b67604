"""Estimates with their intervals, as SVG that stands alone: a row for each, or along a time axis.

Shapes and words carry the meaning, so a chart prints in grey.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

from stance.console import shortened
from stance.reports.markup import Markup, colour, tag

WIDTH, ROW = 600, 19  # in the chart's own units
Spell = Callable[[float], str]  # a tick's value


class Dot(NamedTuple):
    name: str
    estimate: float | None
    interval: list[float] | None
    by_model: float | None  # from the model's labels alone
    words: str


class Panel(NamedTuple):
    marks: list[Markup]
    height: int


def ticks_for(dots: Iterable[Dot]) -> list[float]:
    """Round numbers that take in zero and every mark."""
    values = [0.0, *(x for dot in dots for x in (dot.estimate, dot.by_model, *(dot.interval or ())) if x is not None)]
    span = (max(values) - min(values)) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(step * power for step in (1, 2, 5, 10) if span <= 5 * step * power * (1 + 1e-9))
    first, last = math.floor(min(values) / step + 1e-9), math.ceil(max(values) / step - 1e-9)
    return [round(number * step, 12) for number in range(first, max(last, first + 1) + 1)]


def along(values: Sequence[float], start: float, end: float) -> Callable[[float], float]:
    """A value's place, where the first is at `start` and the last at `end`."""
    return lambda value: round(start + (end - start) * (value - values[0]) / (values[-1] - values[0]), 1)


def words(text: str, x: float, y: float, anchor: str = "start", **more: object) -> Markup:
    return tag("text", text, x=x, y=y + 4, text_anchor=anchor, **more)


def cross(x: float, y: float, stroke: str = "#000") -> Markup:
    return tag("path", d=f"M{x} {y}m-3.5 -3.5l7 7m0 -7l-7 7", stroke=stroke, fill="none")


def point(x: float, y: float, number: int, shape: int = 0) -> Markup:
    """A circle, a square, a diamond or a triangle."""
    if shape % 4 == 0:
        return tag("circle", cx=x, cy=y, r=4.5, fill=colour(number), stroke="#000")
    outline = ["m-4 -4h8v8h-8z", "m0 -5.5l5.5 5.5l-5.5 5.5l-5.5 -5.5z", "m0 -5l5 9h-10z"][shape % 4 - 1]
    return tag("path", d=f"M{x} {y}{outline}", fill=colour(number), stroke="#000")


def grid_line(tick: float, **ends: float) -> Markup:
    return tag("line", **ends, stroke="#ddd" if tick else "#444")


def row_panel(title: str, dots: list[Dot], ticks: list[float], spell: Spell, number: int = 6) -> Panel:
    """`number` is the colour's."""
    x, bottom = along(ticks, 165, 440), ROW * (len(dots) + 1) + 4
    marks = [words(shortened(title, 85), 0, 10, font_weight=700)]
    for tick in ticks:
        marks += [
            grid_line(tick, x1=x(tick), x2=x(tick), y1=ROW + 2, y2=bottom),
            words(spell(tick), x(tick), bottom + 8, "middle"),
        ]
    for y, dot in zip(count(ROW + 12, ROW), dots):
        marks += [words(shortened(dot.name, 24), 155, y, "end"), words(dot.words, 452, y)]
        if dot.interval:
            marks.append(
                tag(
                    "line",
                    x1=x(dot.interval[0]),
                    x2=x(dot.interval[1]),
                    y1=y,
                    y2=y,
                    stroke=colour(number),
                    stroke_width=3,
                )
            )
        if dot.estimate is not None:
            marks.append(point(x(dot.estimate), y, number))
        if dot.by_model is not None:
            marks.append(cross(x(dot.by_model), y))
    return Panel(marks, bottom + 26)


def month_of(period: str) -> int:
    """The first month of 2019, 2019-Q3 or 2019-07, counted from the year 0."""
    year, _, part = period.partition("-")
    return 12 * int(year) + (3 * int(part[1:]) - 3 if part.startswith("Q") else int(part or 1) - 1)


def time_panel(title: str, series: Mapping[str, list[Dot]], spell: Spell) -> Panel:
    """Each dot's name is a period. One with no rows, or no estimate, leaves a gap."""
    periods = {month_of(dot.name): dot.name for dots in series.values() for dot in dots}
    months, ticks = sorted(periods), ticks_for(chain(*series.values()))
    step = min((b - a for a, b in pairwise(months)), default=1)
    x, y = along([months[0] - step / 2, months[-1] + step / 2], 50, WIDTH - 10), along(ticks, 210, 30)
    marks, free_from = [words(shortened(title, 85), 0, 10, font_weight=700)], 0.0
    for tick in ticks:
        marks += [grid_line(tick, x1=50, x2=WIDTH - 10, y1=y(tick), y2=y(tick)), words(spell(tick), 44, y(tick), "end")]
    for month in months:
        if x(month) >= free_from and x(month) < WIDTH - 24:
            marks += [
                tag("line", x1=x(month), x2=x(month), y1=210, y2=215, stroke="#444"),
                words(periods[month], x(month), 224, "middle"),
            ]
            free_from = x(month) + 60

    shift = min(9, (x(months[0] + step) - x(months[0])) / (len(series) + 1))
    for shape, (name, dots) in enumerate(series.items()):
        number, path, before = (6, 0, 3, 5, 4, 1, 2, 7)[shape % 8], "", -math.inf
        for dot in sorted(dots, key=lambda dot: month_of(dot.name)):
            at = round(x(month_of(dot.name)) + shift * (shape - (len(series) - 1) / 2), 1)
            if dot.interval:
                marks.append(
                    tag(
                        "line",
                        x1=at,
                        x2=at,
                        y1=y(dot.interval[0]),
                        y2=y(dot.interval[1]),
                        stroke=colour(number),
                        stroke_width=2,
                    )
                )
            if dot.estimate is not None:
                path += f"{'L' if month_of(dot.name) - before <= step else 'M'}{at} {y(dot.estimate)}"
                marks.append(point(at, y(dot.estimate), number, shape))
                before = month_of(dot.name)
            if dot.by_model is not None:
                marks.append(cross(at, y(dot.by_model), colour(number)))
        marks.insert(1, tag("path", d=path or "M0 0", fill="none", stroke=colour(number)))
        if len(series) > 1:
            left, top = 60 + 180 * (shape % 3), 246 + ROW * (shape // 3)
            marks += [point(left, top, number, shape), words(shortened(name, 24), left + 10, top)]
    return Panel(marks, 240 + (ROW * math.ceil(len(series) / 3) if len(series) > 1 else 0))


def chart(panels: Iterable[Panel], meaning: str) -> Markup:
    """The panels, one under another, and a legend."""
    groups, y = [], 0
    for panel in panels:
        groups.append(tag("g", *panel.marks, transform=f"translate(0 {y})"))
        y += panel.height
    y += 8
    legend = [
        tag("line", x1=50, x2=74, y1=y, y2=y, stroke="#999", stroke_width=3),
        point(62, y, 2),
        words(f"{meaning}, with 95% interval", 80, y),
        cross(350, y),
        words("model's labels, uncorrected", 360, y),
    ]
    box = {"viewBox": f"0 0 {WIDTH} {y + 12}", "font_family": "Helvetica, Arial, sans-serif", "font_size": 12}
    return tag("svg", *groups, *legend, **box, class_="shares", role="img", aria_label=f"A chart of each {meaning}")


def svg_file(figure: Markup) -> str:
    return figure.replace("<svg ", '<svg xmlns="http://www.w3.org/2000/svg" ', 1) + "\n"
