import html
import os
import re
import shutil
import subprocess

import pytest

import stance
from stance.cli import main
from stance.reports.blocks import as_html
from stance.reports.predictions import explanation_blocks
from tests.helpers import tiny_flags, tiny_rows, write_jsonl

NASTY = '<img src=x onerror="document.title=1"><script>x</script>'
SECTIONS = [
    "Findings",
    "Table 1",
    "Comparisons",
    "By query",
    "Confidence against agreement",
    "Reliability",
    "Confusion",
    "Labels",
    "Documents, chunk by chunk",
]
# The report's own policy forbids scripts, so a page around it does the measuring.
PROBE = """<iframe style="width:{width}px;border:0" srcdoc="{report}" onload="const d = this.contentDocument;
document.title = [d.documentElement.scrollWidth <= d.documentElement.clientWidth,
d.querySelectorAll('img,script,i i').length,
d.querySelector('rect,circle,path:not([fill=none])').getBoundingClientRect().width > 0,
d.body.innerText.includes('<script>x</script>')]"></iframe>"""


@pytest.fixture(scope="module")
def study(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("report")
    rows = [
        {"id": row["id"] + NASTY, "query": f"<i>{row['query']}", "text": f"{NASTY} {row['text']} {'w' * 300}"}
        | {"votes": [vote.replace("pro", "<img/>|") for vote in row["votes"]]}
        for row in tiny_rows(20)
    ]
    base = shutil.copytree(model, folder / "my_[model]&")
    flags = [*tiny_flags(base, write_jsonl(folder / "data.jsonl", rows)), "--epochs", 1, "--max-length", 64]
    assert (
        main(["study", *map(str, flags), "--approaches", "baseline-matched", "soft", "--out", str(folder / "study")])
        == 0
    )
    return folder / "study"


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder, people = tmp_path_factory.mktemp("audit"), [f"{number}{NASTY}" for number in range(6)]
    rows = [
        {"id": f"{n}{NASTY}", "query": "<i>?", "text": f"{NASTY} {n} {'w' * 300}"}
        | {"votes": {person: ["<img/>", "no"][(n + (person == people[0])) % 2] for person in people}}
        for n in range(60)
    ]
    table = write_jsonl(folder / "people.jsonl", [{"id": p, NASTY: f"{n % 2}{NASTY}"} for n, p in enumerate(people)])
    stance.audit(rows, annotators=table, group_by=NASTY, report=folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def shares(tmp_path_factory, checkpoint):
    folder, rows = tmp_path_factory.mktemp("shares"), [row | {NASTY: NASTY} for row in tiny_rows()]
    labelled = [row | {"query": NASTY} for row in stance.label(checkpoint, rows)]
    stance.shares(labelled, by=NASTY, report=folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def regression(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("regression")
    rows = [row | {NASTY: f"{n % 2}{NASTY}", "day": f"2020-0{1 + n % 3}-01"} for n, row in enumerate(tiny_rows())]
    labelled = [row | {"query": NASTY} for row in stance.label(checkpoint, rows)]
    stance.regress(labelled, "pro", [NASTY, "day:month"], report=folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def explanation(tmp_path_factory, checkpoint):
    folder, text = tmp_path_factory.mktemp("explanation"), f"Good. {NASTY} {'w' * 300}."
    page = as_html(NASTY, explanation_blocks(text, stance.load(checkpoint).explain("plan?", text)))
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder


def test_the_audits_report_has_every_section_and_names_who_stands_out(audit):
    page = html.unescape((audit / "report.html").read_text(encoding="utf-8"))
    titles = ["The data", "Labels", "Annotators", f"Groups, by {NASTY}", "The most disputed documents"]
    assert (
        re.findall("<h2>(.*?)</h2>", page) == titles and "One stands out" in page and "swaps '<img/>' and 'no'" in page
    )


def test_the_report_has_every_section_and_loads_nothing(study):
    page = (study / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == SECTIONS and "<svg" in page
    assert not re.search(r"<(script|img|link)|<[^>]* (href|src)=|url\(|@import", page)
    assert html.escape(NASTY) in page and "made 16 comparisons" in page


def test_users_names_stay_text_in_markdown(study):
    assert r"my\_\[model\]\&" in (study / "results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize("kind", ["study", "audit", "shares", "regression", "explanation"])
def test_in_chromium_the_page_fits_its_screen_and_text_stays_text(request, tmp_path, width, kind):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    report = html.escape((request.getfixturevalue(kind) / "report.html").read_text(encoding="utf-8"))
    (tmp_path / "probe.html").write_text(PROBE.format(width=width, report=report), encoding="utf-8")
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    quiet += [
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    quiet += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, "--headless", *quiet, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    assert (
        "<title>true,0,true,true</title>" in subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    )


def test_eval_writes_a_report_with_the_same_figures(checkpoint, run, tmp_path):
    f1 = run("eval", checkpoint, "--report", tmp_path / "new/report.html").out.splitlines()[1].split()[6]
    page = (tmp_path / "new/report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == [name for name in SECTIONS if name != "Comparisons"]
    assert f"macro F1 of {float(f1):.1f} " in page and f1 in page
