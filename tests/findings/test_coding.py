"""The coding page, in a real browser."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import stance
from stance.tables.writing import from_cell, write_rows
from tests.helpers import read_csv, tiny_rows

HARD = [
    "</script><script>document.title = 'ran'</script><!-- <script> $sheet ${style}",
    'She said, "no";\n\nthen\t\\n <b>left</b> &amp; &',
    "=SUM(A1) 👍🏽",
    "صوّت المجلس، " + "w" * 300,
    "-5",
]
LABELS = ["no", "yes"]
NO_STORE = "Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied') }})"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("STANCE_REQUIRE_SHARED") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def computer(browser):
    """Opens coding.html in a browser with an empty store. No script may fail, and nothing may be requested."""
    contexts, faults = [], []

    def computer(name=None, before="", **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.endswith(".html") or faults.append(request.url))
        page.add_init_script(before)
        page.goto(Path("coding.html").absolute().as_uri())
        if name:
            page.keyboard.type(f"{name}\n")
        return page

    yield computer
    for context in contexts:
        context.close()
    assert faults == []


def draw(texts=HARD, labels=LABELS, query="Is it <i>fair</i>?", **options):
    rows = [{"text": text, "side": "secret-left"} for text in texts]
    return stance.draw(rows, len(rows), query=query, labels=labels, page="coding.html", **options)


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def saved(page, name=None):
    with page.expect_download() as started:
        press(page, "s")
    path = Path("votes", name or started.value.suggested_filename)
    started.value.save_as(path)
    return path


def votes_in(path):
    return [row["vote1"] for row in read_csv(path)]


def test_two_coders_files_give_what_the_same_votes_in_a_plain_sheet_give(computer, model, run):
    corpus = [{"text": row["text"], "side": "lr"[n % 2]} for n, row in enumerate(tiny_rows(60))]
    write_rows(Path("corpus.csv"), ["text", "side"], corpus)
    flags = ["--size", 24, "--query", "plan?", "--labels", *LABELS]
    run("draw", "corpus.csv", *flags, "--out", "sheet.csv", "--page", "coding.html")
    sheet = read_csv("sheet.csv")
    ann = [int("good" in row["text"]) for row in sheet]
    ben = [vote ^ (n % 8 == 0) for n, vote in enumerate(ann)]

    page = computer("Ann")
    press(page, " ".join(str(1 + vote) for vote in ann[:11]) + f" {2 - ann[11]}")
    saved(page, "Ann, half-way.csv")
    page.reload()
    expect(page.locator("#place")).to_have_text("Text 13")
    press(page, "ArrowLeft " + " ".join(str(1 + vote) for vote in ann[11:]))  # which corrects the twelfth
    assert saved(page).name == "Ann.csv"
    page = computer("Ben")
    page.keyboard.type("nIs 1 or 2 right?\n" + "".join(str(1 + vote) for vote in ben))
    saved(page)

    plain = [row | {"vote1": LABELS[a], "vote2": LABELS[b]} for row, a, b in zip(sheet, ann, ben, strict=True)]
    write_rows(Path("plain.csv"), list(plain[0]), plain)
    ours, theirs = stance.audit("votes"), stance.audit("plain.csv")
    assert [key for key in theirs if ours[key] != theirs[key]] == ["rows", "annotators"]
    assert {name: own["votes"] for name, own in ours["annotators"].items()} == {"Ann": 24, "Ben": 24}
    assert len(ours["disputed"]) == 3 and ours["disputed"][0]["notes"] == {"Ben": "Is 1 or 2 right?"}

    expected = stance.shares("corpus.csv", checked="plain.csv")
    assert expected[0]["interval"] and expected[0]["checked"] == 24
    for checked in ("votes", ["votes/Ben.csv", "votes/Ann.csv", "votes/Ben.csv"]):
        assert stance.shares("corpus.csv", checked=checked) == expected

    options = {"model": model, "recipe": "quick", "max_length": 32, "splitter": "rules", "precision": "fp32"}
    first, second = (stance.train(data, f"from-{data}", **options) for data in ("votes", "plain.csv"))
    assert first.predict("plan?", "Good.") == second.predict("plan?", "Good.")


def test_texts_labels_names_notes_and_the_codebook_stay_text_and_come_back_unchanged(computer):
    Path("book.txt").write_text(HARD[0], encoding="utf-8")
    labels, name, note = ["<b>no", "+yes,a/b"], '=<i>"Zoë"', '@a, "b"'
    sheet = draw(labels=labels, codebook="book.txt", out="sheet.csv")
    page = computer(name, viewport={"width": 320, "height": 568})
    press(page, "c 1")
    assert page.inner_text("#codebook") == HARD[0]
    page.keyboard.press("Escape")
    page.keyboard.type(f"n{note}\n")
    for number, row in enumerate(sheet):
        assert page.text_content("#text") == row["text"] and page.inner_text("#query") == "Is it <i>fair</i>?"
        assert page.evaluate("[...document.querySelectorAll('html, main')].every(e => e.scrollWidth <= 320)")
        press(page, "12"[number % 2])
    assert page.title() == "Vote on texts" and not page.locator("b, i").count()
    assert "secret-left" not in Path("coding.html").read_text(encoding="utf-8")

    path = saved(page)
    rows = read_csv(path)
    for column in ("row", "query", "text", "choose_from", "drawn_by", "frame"):
        assert [row[column] for row in rows] == [row[column] for row in read_csv("sheet.csv")]
    assert sorted(from_cell(row["text"]) for row in rows) == sorted(HARD)
    assert (rows[0]["coder"], rows[0]["note"], rows[1]["vote1"]) == (f"'{name}", f"'{note}", f"'{labels[1]}")
    found = stance.audit(path)
    assert found["votes"] == {labels[0]: 3, labels[1]: 2} and found["disputed"][0]["notes"] == {name: note}

    elsewhere = computer()
    elsewhere.set_input_files("#file", path)
    expect(elsewhere.locator("#coder")).to_have_text(name)
    assert saved(elsewhere, "again.csv").read_bytes() == path.read_bytes()


def test_a_row_that_is_put_off_comes_back_before_the_end_and_a_held_key_votes_once(computer):
    draw()
    page = computer("Ann")
    press(page, "1 ArrowRight")
    page.keyboard.down("2"), page.keyboard.down("2"), page.keyboard.up("2")
    assert votes_in(saved(page)) == ["no", "", "yes", "", ""] and "put off" in page.inner_text("#message")
    page.reload()
    press(page, "1 1")
    expect(page.locator("#place")).to_have_text("Text 2, which you put off")
    page.get_by_role("button", name="yes", exact=True).click()
    expect(page.locator("#place")).to_have_text("Done")
    assert "3 texts" in page.inner_text("#unsaved")
    assert votes_in(saved(page)) == ["no", "yes", "yes", "no", "no"]
    expect(page.locator("#unsaved")).to_have_text("Every vote is in a file.")


def test_votes_are_kept_apart_from_other_names_and_other_sheets(computer):
    draw()
    page = computer("Ann")
    press(page, "1 2")
    for name, progress in (("Ben", "0 of 5"), ("Ann", "2 of 5")):
        page.click("#coder")
        page.keyboard.type(f"{name}\n")
        expect(page.locator("#progress")).to_have_text(progress)
    draw(query="Another?")
    page.reload()
    page.keyboard.type("Ann\n")
    expect(page.locator("#progress")).to_have_text("0 of 5")


def test_an_older_file_undoes_no_vote_and_another_sheets_file_is_refused(computer):
    draw()
    page = computer("Ann")
    press(page, "1")
    early = saved(page, "early.csv")
    press(page, "ArrowLeft 2 2")
    page.set_input_files("#file", early)
    expect(page.locator("#message")).to_contain_text("Going on from early.csv")
    assert votes_in(saved(page)) == ["yes", "yes", "", "", ""]
    draw(query="Another?")
    page = computer()
    Path("empty.csv").touch()
    for path in (early, Path("empty.csv")):
        page.set_input_files("#file", path)
        expect(page.locator("#message")).to_contain_text(f"{path.name} is not")


def test_where_the_browser_keeps_nothing_it_warns_and_works_and_digits_are_their_own_keys(computer):
    draw(labels=[0, 1, 2])
    page = computer("Ann", before=NO_STORE)
    press(page, "0 2 3")
    assert "keeps nothing" in page.inner_text("#unsaved") and votes_in(saved(page)) == ["0", "2", "", "", ""]


def test_a_page_needs_labels_and_a_codebook_needs_a_page(refused):
    Path("corpus.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in HARD))
    command = ["draw", "corpus.jsonl", "--size", 3, "--query", "Fair?", "--out", "sheet.csv"]
    assert "--labels" in refused(*command, "--page", "coding.html")
    assert "--page" in refused(*command, "--codebook", "corpus.jsonl")
    assert "book.txt" in refused(*command, "--labels", *LABELS, "--page", "coding.html", "--codebook", "book.txt")
    assert not Path("sheet.csv").exists()


def test_a_labelled_corpus_gives_the_page_its_labels_and_none_of_its_predictions(checkpoint):
    labelled = list(stance.label(checkpoint, [{"query": "plan?", "text": text} for text in HARD]))
    stance.draw(labelled, 3, page="coding.html")
    page = Path("coding.html").read_text(encoding="utf-8")
    data = json.loads(page.partition('type="application/json">')[2].partition("</script>")[0])
    assert data["labels"] == ["against", "neutral", "pro"]
    columns = ["row", "query", "text", "choose_from", "drawn_by", "frame"]
    assert [key for key, cell in data["rows"][0].items() if cell] == columns
