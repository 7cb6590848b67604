import gzip
import json

import pandas as pd
import pytest

from stance.console import InputError
from stance.recipes.settings import Settings
from stance.settings import Reading
from stance.tables.formats import is_data_file
from stance.tables.reading import Pairs, open_table
from tests.helpers import INPUTS, ROOT

ROWS = [("a", "One."), ("b", 'Two, "quoted",\nlines.'), ("c", "Three é.")]
CSV = 'id,text\na,One.\nb,"Two, ""quoted"",\nlines."\nc,Three é.\n'
JSONL = "".join(json.dumps({"id": id, "text": text}, ensure_ascii=False) + "\n" for id, text in ROWS)


def read(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [pair.reason or (pair.cells[0], pair.text) for pair in Pairs(path, Settings(**settings))]


@pytest.mark.parametrize(
    "name, content",
    [
        ("d.csv", CSV),
        ("d.csv", "\ufeffMy corpus\n\n" + CSV.replace("\n", "\r\n") + "\r\n,\r\n"),
        ("d.csv", 'id; Text\na; One.\nb;"Two, ""quoted"",\nlines."\nc;Three é. ;;'),
        ("d.tsv", 'id\ttext\na\tOne.\nb\t"Two, ""quoted"",\nlines."\nc\tThree é.\n'),
        ("d.csv.gz", gzip.compress(CSV.encode())),
        ("d.jsonl", JSONL.replace('"text": "One', '"Text": "One')),
        ("d.jsonl.gz", gzip.compress(JSONL.encode())),
        ("d.json", json.dumps([{"id": id, "text": text} for id, text in ROWS], indent=1)),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_each_way_of_saving_gives_the_same_rows(tmp_path, name, content):
    assert read(tmp_path / name, content) == ROWS


@pytest.mark.parametrize(
    "name, bad, reason",
    [
        ("d.csv", b"", "blank"),
        ("d.csv", b"x,", "no-text"),
        ("d.csv", b"x", "no-text"),
        ("d.csv", b"x,one, two", "too-many-cells"),
        ("d.csv", b"id,text", "repeated-header"),
        ("d.csv", b"x," + b"a" * 2_000_001, "too-long"),
        ("d.jsonl", b" ", "blank"),
        ("d.jsonl", b'{"text": "cut of', "broken-json"),
        ("d.jsonl", b"[" * 100_000, "broken-json"),
        ("d.jsonl", b"3", "not-an-object"),
        ("d.jsonl", b'{"text": {"a": 1}}', "not-text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_costs_that_row_alone(tmp_path, name, bad, reason):
    *head, rest = (CSV if name == "d.csv" else JSONL).encode().split(b"\n", 2 if name == "d.csv" else 1)
    assert read(tmp_path / name, b"\n".join([*head, bad, rest])) == [ROWS[0], reason, *ROWS[1:]]


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("d.csv", 'id,text\na,One.\nx,"open\nb,Two.', "line 3: a quoted cell does not end"),
        ("d.csv", 'id,text\nx,"He said "no"\nand left."\n', "line 2: a quoted cell does not end"),
        ("d.tsv", 'id\ttext\n1\t"A ""b"" c"\n2\t"Six " wide"\n3\t"Open\n', "line 3: a quoted cell does not end"),
        ("d.tsv", 'id\ttext\tday\n1\t"Open\t1\n2\tshut"\t2\n3\tShort\n', "line 2: a quote takes in later rows"),
        ("d.json", '{\n"text": "a"\n}\n{\n"text": "b"\n}', "line 4: the JSON is cut off or broken"),
    ],
)
def test_what_would_take_a_guess_is_refused_with_its_line(tmp_path, name, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path / name, content)


def test_a_tsv_file_that_quotes_nothing_keeps_its_quotes(tmp_path):
    texts = ['"Open', '"Whole"', 'shut"', '"Half" said']
    assert read(tmp_path / "d.tsv", "id\ttext\n" + "".join(f"x\t{text}\n" for text in texts)) == [
        ("x", t) for t in texts
    ]


def test_a_blank_row_keeps_its_place_in_a_workbook_and_in_memory(tmp_path):
    frame = pd.DataFrame([ROWS[0], (None, None), ROWS[1]], columns=["id", "text"])
    frame.to_excel(tmp_path / "d.xlsx", index=False)
    assert read(tmp_path / "d.xlsx") == read(frame) == [ROWS[0], "blank", ROWS[1]]


def test_a_join_a_skip_a_title_and_a_nested_field(tmp_path):
    (tmp_path / "bodies.csv").write_text("key,text\n1,One.\n2,Two.\n")
    rows = "key,title\n2,Head\n3,Lost\n1,\n1,Advert\n"
    found = read(tmp_path / "d.csv", rows, join=str(tmp_path / "bodies.csv"), skip=["title=Ad*"])
    assert found == [("2", "Head\n\nTwo."), "not-in-joined-table", ("1", "One."), "skipped"]
    nested = [{"id": 1, "data": {"words": "One."}}, {"id": 2}]
    assert read(nested, text_column="data.words") == [(1, "One."), "no-text"]


def test_a_folder_has_a_row_for_each_article(tmp_path, warned):
    (tmp_path / "herald").mkdir()
    for name, content in {
        "herald/b.txt": b"Two.",
        "a.md": b"One.",
        "d.pdf": b"",
        ".e.txt": b"",
    }.items():
        (tmp_path / name).write_bytes(content)
    assert read(tmp_path) == [("a.md", "One."), ("herald/b.txt", "Two.")] and "d.pdf" in warned()


@pytest.mark.parametrize(
    "name, content",
    [("d.csv", b"text\na\ncaf\xe9"), ("d.jsonl", b'{"text": "a"}\n{"text": "caf\xe9"}'), ("d.txt", b"\xe9")],
)
def test_a_row_in_another_encoding_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="--encoding cp1252"):
        read(tmp_path if name == "d.txt" else tmp_path / name)


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("d.csv", "", "is empty"),
        ("d.csv", "id,text\n", "holds no rows"),
        ("d.csv", CSV.encode("utf-16"), "--encoding utf-16"),
        ("d.csv.gz", gzip.compress(CSV.encode())[:-9], "cut off"),
        ("d.csv", "id,words\n1,a\n", "--text-column"),
    ],
    ids=["empty", "header", "utf-16", "cut", "no text"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path / name, content)


FIXTURES = [*sorted(INPUTS.iterdir()), *sorted(p for p in (ROOT / "tests/exports").rglob("*") if p.is_file())]
TASK = {"id": 1, "data": {"text": "One."}, "annotations": [{"result": [{"value": {"choices": ["a"]}}]}]}


def in_both(path):
    """The cells, once it is known that training and labelling read the same."""
    table, stream = open_table(path, Reading(), whole=True), open_table(path, Reading())
    assert (stream.header, stream.lines) == (table.header, table.lines)
    return [line.cells for line in table.lines]


@pytest.mark.parametrize("path", list(filter(is_data_file, FIXTURES)), ids=lambda path: path.name)
def test_training_and_labelling_read_every_fixture_alike(path):
    assert in_both(path)


@pytest.mark.parametrize(
    "name, content, texts",
    [
        (
            "d.tsv",
            'id\ttext\n1\t"We will not pay, he said\n2\tThe screen is 12"\n',
            ['"We will not pay, he said', 'The screen is 12"'],
        ),
        ("d.tsv", 'id\ttext\n1\t"A ""b"" c"\n2\t"Six " wide"\n', ['A "b" c', 'Six  wide"']),
        ("d.jsonl", f"{json.dumps(TASK)}\n{json.dumps(TASK)}\n", ["One.", "One."]),
        ("d.jsonl", '{"body": "a", "data": {"likes": 1}}\n{"body": "b"}', ["a", "b"]),
    ],
    ids=["unquoted", "quoted", "tasks", "no task"],
)
def test_what_only_one_of_them_could_read_is_read_by_both(tmp_path, name, content, texts):
    assert [text for _, text in read(tmp_path / name, content)] == texts and len(in_both(tmp_path / name)) == len(texts)


def test_a_real_table_with_stray_quotes_reads_as_in_pandas(shared):
    path = shared / "data/narrative-frames/articles_metadata.tsv"
    expected = pd.read_csv(path, sep="\t")["text"].str.strip().tolist()
    assert len(in_both(path)) == 428 and [pair.text for pair in Pairs(path, Reading())] == expected
