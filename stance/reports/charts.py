"""Charts, as SVG: estimates with their intervals, in rows or along a time axis, and clouds of points.

Shapes and words carry the meaning, so a chart prints in grey. Lengths are in the chart's own units.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from stance.console import shortened
from stance.reports.blocks import Chart, escaped

WIDTH, ROW, LETTER = 640, 19, 6.4
TOP, BOTTOM, LEFT = 30, 210, 50  # of a plot with two axes
# Okabe and Ito's palette, which the colour-blind can tell apart; then a circle, a square, a diamond and a triangle.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#F0E442")
SHAPES = ("m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0", "m-4-4h8v8h-8z", "m0-6l6 6l-6 6l-6-6z", "m0-5l5 9h-10z")
CROSS = "m-3.5-3.5l7 7m0-7l-7 7"

Scale = Callable[[float], float]  # a value -> its place
Spell = Callable[[float], str]  # a tick's value -> its words
PLAIN, PER_CENT = "{:g}".format, lambda tick: f"{100 * tick:g}%"


class Dot(NamedTuple):
    name: str
    estimate: float | None
    interval: Sequence[float] | None = None
    by_model: float | None = None  # from the model's labels alone; it is drawn as a cross
    words: str = ""  # the figures, at the row's end


def ticks_for(dots: Iterable[Dot]) -> list[float]:
    """Round numbers that take in zero and every mark."""
    marks = chain.from_iterable((dot.estimate, dot.by_model, *(dot.interval or ())) for dot in dots)
    values = [0.0, *filter(None, marks)]
    span = (max(values) - min(values)) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(step * power for step in (1, 2, 5, 10) if span <= 5.000001 * step * power)
    first, last = math.floor(min(values) / step + 1e-9), math.ceil(max(values) / step - 1e-9)
    return [float(f"{number * step:.12g}") for number in range(first, max(last, first + 1) + 1)]


def scale(values: Sequence[float], start: float, end: float) -> Scale:
    """The first value is at `start`, and the last at `end`."""
    return lambda value: round(start + (end - start) * (value - values[0]) / (values[-1] - values[0]), 1)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def words(text: str, x: float, y: float, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{escaped(text)}</text>'


def path(outline: str, stroke: str, width: float = 1, fill: str = "none") -> str:
    return f'<path d="{outline}" stroke="{stroke}" stroke-width="{width}" fill="{fill}"/>'


def point(place: str, number: int = 0) -> str:
    """Each series has its own colour and shape."""
    return path(f"M{place}{SHAPES[number % len(SHAPES)]}", "#000", fill=colour(number))


def dot_marks(dot: Dot, along: Scale, across: float, is_upright: bool, number: int) -> str:
    def place(value: float) -> str:
        return f"{across} {along(value)}" if is_upright else f"{along(value)} {across}"

    marks = ""
    if dot.interval:
        marks += path(f"M{place(dot.interval[0])}L{place(dot.interval[1])}", colour(number), 2.5)
    if dot.estimate is not None:
        marks += point(place(dot.estimate), number)
    if dot.by_model is not None:
        marks += path(f"M{place(dot.by_model)}{CROSS}", "#000")
    return marks


def titled(title: str, marks: str, width: int, height: int) -> Chart:
    heading = words(shortened(title, int(width / LETTER)), 0, 10)
    return Chart(title, f'<g font-weight="700">{heading}</g>{marks}', width, height)


def grid_line(outline: str, tick: float) -> str:
    return path(outline, "#ddd" if tick else "#444")


def upright_axis(ticks: list[float], spell: Spell, right: float) -> tuple[Scale, str]:
    y, marks = scale(ticks, BOTTOM, TOP), ""
    for tick in ticks:
        marks += grid_line(f"M{LEFT} {y(tick)}H{right}", tick) + words(spell(tick), LEFT - 6, y(tick), "end")
    return y, marks


def dot_chart(
    title: str, dots: Sequence[Dot], spell: Spell = PLAIN, ticks: list[float] | None = None, number: int = 0
) -> Chart:
    """A row for each dot. Charts with the same `ticks` can be compared; `number` chooses the colour and shape."""
    ticks, names = ticks or ticks_for(dots), [shortened(dot.name, 46) for dot in dots]
    left = round(LETTER * max([22, *map(len, names)]))
    x, bottom, marks = scale(ticks, left + 14, WIDTH - 165), ROW * (len(dots) + 1) + 4, ""
    for tick in ticks:
        marks += grid_line(f"M{x(tick)} {ROW + 2}V{bottom}", tick) + words(spell(tick), x(tick), bottom + 8, "middle")
    for row, dot in enumerate(dots, 1):
        y = ROW * row + 12
        marks += words(names[row - 1], left, y, "end") + words(dot.words, WIDTH - 152, y)
        marks += dot_marks(dot, x, y, False, number)
    return titled(title, marks, WIDTH, bottom + 26)


def month_of(period: str) -> int:
    """The first month of 2019, 2019-Q3 or 2019-07, counted from the year 0."""
    year, _, part = period.partition("-")
    return 12 * int(year) + (3 * int(part[1:]) - 3 if part.startswith("Q") else int(part or 1) - 1)


def time_chart(title: str, series: Mapping[str, Sequence[Dot]], spell: Spell = PLAIN) -> Chart:
    """A line for each series. Each dot's name is a period; one with no dot, or no estimate, leaves a gap."""
    every_dot = list(chain(*series.values()))
    periods = {month_of(dot.name): dot.name for dot in every_dot}
    months = sorted(periods)
    step = min((later - month for month, later in pairwise(months)), default=1)
    x = scale([months[0] - step / 2, months[-1] + step / 2], LEFT, WIDTH - 24)
    y, marks = upright_axis(ticks_for(every_dot), spell, WIDTH - 24)
    free_from = 0.0  # a period is named only where there is room
    for month in months:
        if x(month) >= free_from:
            marks += path(f"M{x(month)} {BOTTOM}v5", "#444") + words(periods[month], x(month), BOTTOM + 14, "middle")
            free_from = x(month) + 60

    apart = min(9, (x(step) - x(0)) / (len(series) + 1))  # so that the series' intervals do not hide each other
    height = BOTTOM + 30
    for number, (name, dots) in enumerate(series.items()):
        line, points, last_month = "", "", -math.inf
        for dot in sorted(dots, key=lambda dot: month_of(dot.name)):
            month = month_of(dot.name)
            at = round(x(month) + apart * (number - (len(series) - 1) / 2), 1)
            points += dot_marks(dot, y, at, True, number)
            if dot.estimate is not None:
                line += f"{'L' if month - last_month <= step else 'M'}{at} {y(dot.estimate)}"
                last_month = month
        marks += path(line, colour(number)) + points
        if len(series) > 1:  # a key, with three names to a row
            left, top = LEFT + 10 + 190 * (number % 3), BOTTOM + 36 + ROW * (number // 3)
            marks += point(f"{left} {top}", number) + words(shortened(name, 26), left + 10, top)
            height = top + ROW
    return titled(title, marks, WIDTH, height)


def legend(meaning: str, has_model: bool = True) -> Chart:
    """What the marks of the charts above it stand for."""
    marks = path("M50 8h24", colour(0), 2.5) + point("62 8") + words(f"{meaning}, with 95% interval", 80, 8)
    if has_model:
        marks += path(f"M390 8{CROSS}", "#000") + words("model's labels, uncorrected", 400, 8)
    return Chart(f"Each dot is a {meaning}", marks, WIDTH, 20)


def scatter_chart(title: str, points: Sequence[Sequence[float]], x_name: str, y_name: str) -> Chart:
    """Both axes have one scale, and a line marks where x equals y."""
    ticks = ticks_for([Dot("", max(chain(*points)))])
    x = scale(ticks, LEFT, 290)
    y, marks = upright_axis(ticks, PLAIN, 290)
    marks += "".join(words(f"{tick:g}", x(tick), BOTTOM + 12, "middle") for tick in ticks)
    marks += words(x_name, 170, BOTTOM + 28, "middle") + path(f"M{LEFT} {BOTTOM}L290 {TOP}", "#999")
    marks += f'<g transform="rotate(-90)">{words(y_name, -120, 8, "middle")}</g>'
    for across, up in points:
        marks += f'<circle cx="{x(across)}" cy="{y(up)}" r="3.5" fill="{colour(0)}" fill-opacity=".5"/>'
    return titled(title, marks, 310, BOTTOM + 42)
