"""Each format shows the same blocks, and keeps users' text as text."""

import re
from xml.etree import ElementTree

import pytest

from stance.reports.blocks import Heading, Quote, Sentence, Table, as_html, as_latex, as_markdown, as_svg, as_text
from stance.reports.charts import Dot, dot_chart, legend, scatter_chart, time_chart

NASTY = '<b a="1">&|\\x{\x1b[2J'
SVG = "{http://www.w3.org/2000/svg}"


def test_no_block_lets_text_become_markup():
    table = Table([[NASTY], [NASTY]], NASTY, "t", [NASTY])
    blocks = [
        Heading(NASTY),
        Sentence(NASTY),
        table,
        Quote(NASTY, NASTY),
        dot_chart(NASTY, [Dot(NASTY, 1, words=NASTY)]),
    ]
    shown = [as_text(blocks), as_html(NASTY, blocks), as_markdown(blocks), as_latex(blocks), as_svg(blocks)]
    assert [text.count("x1b") for text in shown] == [8, 14, 6, 4, 4] and "\x1b" not in "".join(shown)
    assert [text.count("<b a") for text in shown] == [8, 0, shown[2].count(r"\<b a"), 0, 0]


@pytest.mark.parametrize("screen", [40, 80])
def test_a_wide_table_fits_the_screen_and_loses_nothing(monkeypatch, screen):
    monkeypatch.setenv("COLUMNS", str(screen))
    rows = [["Query", "F1", "Interval"], ["word " * 40, "89.44", "83.61 to 94.86"]]
    shown = as_text([Table(rows, "a caption " * 20)])
    assert max(map(len, shown.splitlines())) <= screen
    assert shown.count("word") == 40 and all(figure in shown for figure in ("89.44", "83.61", "94.86"))


def test_a_table_says_how_many_rows_it_leaves_out_and_empty_blocks_are_not_shown():
    blocks = [Table([["n"], *([n] for n in range(5))], most=2), Table([["Nobody"]], "Caption"), Sentence(None)]
    assert as_text(blocks).splitlines() == ["n", "0", "1", "And 3 more, which --json has."]
    assert "Caption" not in as_markdown(blocks) + as_html("", blocks)


def test_charts_make_one_svg_file_in_which_a_missing_period_is_a_gap():
    dots = [Dot(month, 0.2, [0.1, 0.3], 0.25) for month in ("2019-01", "2019-02", "2019-04")]
    charts = [
        time_chart("a", {"": dots}),
        dot_chart("b", dots),
        scatter_chart("c", [(0, 0)], "x", "y"),
        legend("share"),
    ]
    root = ElementTree.fromstring(as_svg(charts))
    assert len(root) == 4 and root.get("viewBox").split()[3] == str(sum(chart.height for chart in charts))
    outlines = [re.sub(r"[\d. ]", "", path.get("d")) for path in root[0].iter(f"{SVG}path")]
    assert outlines.count("MLM") == 1


@pytest.mark.parametrize(
    "name, written",
    [("age ≥ 65", r"age $\geq$ 65"), ("Zoe\u0308 in Łódź: “€3”", "Zoë in Łódź: “€3”"), ("a\x7f", "x7f")],
)
def test_what_pdflatex_can_set_asks_for_no_other_engine(name, written):
    latex = as_latex([Table([["Term"], [name]], name, "t")])
    assert latex.startswith(r"\begin{table*}") and latex.count(written) == 2


@pytest.mark.parametrize("name, caption, lacking", [("да да", "", "д а"), ("a", "Plan 👍", "👍"), ("Wałęsa", "", "ę")])
def test_a_table_that_would_stop_pdflatex_opens_with_the_engine_that_it_needs(name, caption, lacking):
    comment, table = as_latex([Table([["Term"], [name]], caption, "t")]).split("\n", 1)
    assert re.fullmatch(f"% .*LuaLaTeX.*: {lacking}", comment) and name in table and caption in table


def test_200_rows_stand_in_floats_that_fit_a_page_each_with_its_head_and_its_own_label():
    latex = as_latex([Table([["Term"], *([f"row {n}"] for n in range(200))], "Outlets.", "t", ["A note"])])
    floats = latex.split(r"\begin{table*}")[1:]
    assert [(own.count("Term"), own.count("row "), own.count("A note")) for own in floats] == [(1, 40, 1)] * 5
    assert re.findall(r"row (\d+)", latex) == [str(n) for n in range(200)]
    labels = re.findall(r"\\label\{(.*?)\}", latex)
    assert labels[0] == "tab:t" and len(set(labels)) == 5
