"""Files as annotation projects and spreadsheets produce them."""

import csv
import io
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stance.recipes.settings import Settings
from stance.tables.corpus import load_corpus
from stance.tables.reading import read_source
from stance.tables.rows import plain_source
from tests.helpers import INPUTS, python, read_jsonl, write_jsonl

TABLES = ["long.csv", "mturk.csv", "paper.csv", "wide.tsv"]


def read(path, **options):
    documents = load_corpus(Settings(data=str(path), **options)).documents
    return sorted((d.query, d.text, sorted(d.labels)) for d in documents)


def as_table(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


@pytest.fixture
def file(tmp_path):
    def file(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return file


@pytest.mark.parametrize("path", sorted(INPUTS.iterdir()), ids=lambda path: path.name)
def test_every_layout_gives_the_right_answers(run, path):
    found = json.loads(run("audit", path, "--json").out)
    assert (found["documents"], found["ties"]) == (12, 1)
    assert found["votes"] == {"against": 9, "neutral": 9, "not-about": 7, "pro": 11}
    assert [round(found[key], 4) for key in ("fleiss_kappa", "krippendorff_alpha", "agreement")] == [
        0.4398,
        0.4554,
        0.5833,
    ]
    assert found["dropped"] == ({"broken-link": 1, "no-text": 1} if path.name == "paper.csv" else {})
    clean = [
        (r["query"] * ("2023" not in path.name), r["text"], sorted(r["votes"]))
        for r in read_jsonl(INPUTS / "clean.jsonl")
    ]
    assert read(path) == sorted(clean)


RESAVED = {
    "bom and crlf": lambda rows: "\ufeff" + as_table(rows).replace("\n", "\r\n"),
    "semicolons": lambda rows: "sep=;\n" + as_table(rows, ";"),
    "tabs": lambda rows: as_table(rows, "\t"),
    "shouting header": lambda rows: as_table([[f" {name.upper()} " for name in rows[0]], *rows[1:]]),
    "stray spaces": lambda rows: as_table([[f" {cell} " for cell in row] for row in rows]),
    "empty rows": lambda rows: as_table([[], rows[0], [""] * 6, *rows[1:3], [], *rows[3:], [""] * 6]),
    "title": lambda rows: as_table([["Stance labels, round 2; final"], ["Query", "all"], [], *rows]),
    "unnamed columns": lambda rows: as_table([["" if n == 0 else n, *row] for n, row in enumerate(rows)]),
    "joined files": lambda rows: as_table([*rows[:5], rows[0], *rows[5:]]),
    "repeated column": lambda rows: as_table([[row[0], *row] for row in rows]),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("way", RESAVED)
def test_a_table_saved_another_way_reads_the_same(file, name, way):
    with open(INPUTS / name, encoding="utf-8", newline="") as source:
        rows = list(csv.reader(source, delimiter="\t" if name.endswith("tsv") else ","))
    assert read(file(RESAVED[way](rows))) == read(INPUTS / name)


def each_vote(documents):
    return [(n, q, t, f"w{i}", vote) for n, (q, t, votes) in enumerate(documents) for i, vote in enumerate(votes)]


def choice(vote):
    return [{"from_name": "stance", "type": "choices", "value": {"choices": [vote]}}]


LAYOUTS = {
    "lines.jsonl": lambda ds: "\n".join(
        json.dumps({"query": q, "text": t, "votes": v}, ensure_ascii=False) for q, t, v in ds
    ),
    "wide.tsv": lambda ds: as_table(
        [["query", "text", "Rater 1", "Rater 2", "Rater 3"], *([q, t, *v] for q, t, v in ds)], "\t"
    ),
    "long.csv": lambda ds: as_table([["id", "query", "text", "annotator", "label"], *each_vote(ds)], ";"),
    "pandas.csv": lambda ds: as_table([["query", "text", "votes"], *ds]),
    "paper.csv": lambda ds: as_table(
        [
            ["Topic", "Query", "docCont", "labels", "answer1", "answer2", "answer3"],
            *(["T", q, t, v, *v] for q, t, v in ds),
        ]
    ),
    "mturk.csv": lambda ds: as_table(
        [["HITId", "Input.query", "Input.text", "WorkerId", "Answer.stance", "Approve"], *each_vote(ds)],
        quoting=csv.QUOTE_ALL,
    ),
    "studio.json": lambda ds: json.dumps(
        [{"data": {"query": q, "text": t}, "annotations": [{"result": choice(x)} for x in v]} for q, t, v in ds]
    ),
    "lewidi-2023.json": lambda ds: json.dumps(
        {n: {"text": {"a": q, "b": t}, "annotations": ",".join(v)} for n, (q, t, v) in enumerate(ds)}
    ),
    "lewidi-2025.json": lambda ds: json.dumps(
        {n: {"text": {"a": q, "b": t}, "annotations": dict(enumerate(v))} for n, (q, t, v) in enumerate(ds)}
    ),
}
documents = st.lists(
    st.tuples(
        st.sampled_from(["Ban it?", 'A "fair", cheap plan; or not']),
        st.text("ab ,;\t\n\"'\\=[{é😀\u2028", min_size=1, max_size=20).map(str.strip).filter(bool),
        st.lists(
            st.sampled_from(["pro", "not-about", "none", "-1", "0", "perché", "don't-know"]), min_size=1, max_size=3
        ),
    ),
    min_size=1,
    max_size=6,
    unique_by=lambda document: " ".join(document[1].split()),
)


@pytest.mark.parametrize("name", LAYOUTS)
@given(documents=documents)
def test_random_documents_read_back_the_same_in_each_layout(file, name, documents):
    assert read(file(LAYOUTS[name](documents), name)) == sorted((q, t, sorted(v)) for q, t, v in documents)


@pytest.mark.parametrize(
    "cell, votes",
    [("['a', 'b']", "a b"), ("['a' 'b']", "a b"), ('["a", null, "None"]', "a none"), ("[1.0, nan, 0.0]", "0 1"),
     ("[1. 0.]", "0 1"), ("[np.str_('a'), np.int64(2)]", "2 a"), ("a; b", "a b"), ("[a, not about]", "a not-about")],
)  # fmt: skip
def test_a_list_of_votes_in_one_cell(file, cell, votes):
    assert read(file(as_table([["text", "votes"], ["t", cell]]))) == [("", "t", votes.split())]


def test_a_140_000_character_article_is_read(file):
    assert len(read(file("text,label\n" + "abcdefghijklmnopqrstuvwxyz. " * 5000 + "x,a\n"))[0][1]) == 140_001


@pytest.mark.parametrize("texts", [['"Open', "two", "three"], ['"Open', "two", 'close"'], ['"No," he said', "two"]])
def test_a_quote_in_an_unquoted_tsv_swallows_no_rows(file, texts):
    path = file("id\ttext\tlabel\n" + "".join(f"{n}\t{text}\ta\n" for n, text in enumerate(texts)), "data.tsv")
    assert [text for _, text, _ in read(path)] == sorted(texts)


def test_u2028_and_a_lone_surrogate_in_json_lines_are_read(file):
    path = file('{"text": "a\u2028b \\ud83d", "title": "T", "votes": [1, null, "1.0"]}\n', "data.jsonl")
    assert read(path) == [("", "T\n\na\u2028b \ufffd", ["1", "1"])]


def test_lewidi_fields_go_by_name_not_by_their_place_in_an_item(file, refused):
    items = {
        n: {"text": text, "annotations": "a"}
        for n, text in enumerate([{"reply": "t", "post": "q"}, {"post": "q", "reply": "u"}])
    }
    assert read(file(json.dumps(items), "a.json")) == [("q", "t", ["a"]), ("q", "u", ["a"])]
    items[1]["text"]["note"] = "x"
    assert "'text.reply'" in refused("audit", file(json.dumps(items), "a.json"))


def test_a_real_mturk_export(file):
    header = (
        "HITId,Title,WorkerId,AssignmentStatus,Input.,Input.title,Input.text,Input.text,,Answer.stance,Approve,Reject\n"
    )
    rows = (
        "h,Task,w1,Submitted,0,T,t,t,,Pro\n"
        + header
        + "h,Task,w2,Rejected,0,T,t,t,,Pro\nh,Task,w3,Approved,0,T,t,t,,Con\n"
    )
    assert read(file(header + rows)) == [("", "T\n\nt", ["con", "pro"])]


def test_flags_name_any_columns(file):
    path = file("Export\nissue,story,Ann,Bo\nq,t,a,b\n")
    assert read(path, query_column="Issue", text_column="story", vote_columns=["ann,bo"]) == [("q", "t", ["a", "b"])]
    assert read(path, query="mine", text_column="story", vote_columns=["Bo"]) == [("mine", "t", ["b"])]


def test_a_folder_of_split_files_with_repeating_ids(tmp_path):
    for name in ("my_train", "dev", "test"):
        write_jsonl(
            tmp_path / f"{name}.jsonl", [{"id": id, "text": f"{name} {id}", "votes": ["a"]} for id in (1, name)]
        )
    found = {d.id: d.split for d in load_corpus(Settings(data=str(tmp_path))).documents}
    assert found == {
        "train-1": "train",
        "val-1": "val",
        "test-1": "test",
        "my_train": "train",
        "dev": "val",
        "test": "test",
    }


@pytest.mark.parametrize(
    "name, text, words",
    [
        ("a.csv", "text,body,label\na,b,c\n", ["'text', 'body'", "--text-column"]),
        ("a.csv", "story,label\na,b\n", ["'story', 'label'", "--text-column"]),
        ("a.csv", "text,ann,bo\na,b,c\n", ["'ann', 'bo'", "--vote-columns"]),
        ("a.csv", "text,annotator1,label1\na,b,c\n", ["'annotator1' or in 'label1'", "--vote-columns"]),
        ("a.csv", "text,claim,target,label\na,b,c,d\n", ["--query-column"]),
        ("a.csv", "Input.text,Answer.stance,Answer.notes\na,b,c\n", ["'Answer.notes'", "--vote-columns"]),
        ("a.csv", "text,label\none, two,a\n", ["line 2 has 3 cells"]),
        ("a.csv", "id,text,label\n1,broken\nover lines,a\n", ["line 2", "ends before"]),
        ("a.csv", 'text,label\nfine,a\n"cut of', ["line 3", "cut off"]),
        ("a.csv", "text,label,split\nt,a,holdout\n", ["line 2", "'holdout'"]),
        ("a.csv", "text,label\n", ["no rows"]),
        ("a.csv", "", ["is empty"]),
        ("a.csv", "\n" * 60 + "text,label\nt,a\n", ["no header within its first 50"]),
        ("a.xlsx", "PK", ["Save it again, or as CSV"]),
        ("a.jsonl", '{"text": "a", "votes": ["b"]}\n\n{"text": "c", "vo', ["line 3", "cut off"]),
        ("a.jsonl", '{"text": ["a"], "votes": ["b"]}', ["line 1", "a list", "--text-column"]),
        ("a.jsonl", '{"text": "a", "votes": ["b", "c"], "annotators": ["x"]}', ["2 votes and 1 annotators"]),
        ("a.json", '{"1": {"text": "a"}, "1": {"text": "b"}}', ["'1' stands twice"]),
        ("a.json", '[{"data": {"text": "a"}, "annotations": [3]}]', ["item 1", "Label Studio"]),
        ("a.json", "[" * 200_000 + "]" * 200_000, ["nested too deeply"]),
        ("a.csv", "text,label\n" + "".join(f"t{n},l{n}\n" for n in range(1001)), ["limit is 1,000"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_broken_or_ambiguous_is_refused_with_the_cause(file, refused, name, text, words):
    message = refused("audit", file(text, name))
    assert all(word in message for word in [name, *words]), message


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(file, refused, encoding):
    path = file((INPUTS / "long.csv").read_text(encoding="utf-8"), encoding=encoding)
    assert "--encoding" in refused("audit", path)
    assert read(path, encoding=encoding) == read(INPUTS / "long.csv")


def test_four_million_tokens_are_left_out_and_counted_with_no_torch(tmp_path):
    rows = [*read_jsonl(INPUTS / "clean.jsonl"), {"text": "word " * 4_000_000, "votes": ["pro"]}]
    result = python("-X", "importtime", "-m", "stance", "audit", write_jsonl(tmp_path / "data.jsonl", rows), "--json")
    assert json.loads(result.stdout)["dropped"] == {"too-long": 1}
    imported = Counter(line.rpartition("|")[2].strip() for line in result.stderr.splitlines())
    assert imported["stance.annotators"] and not imported["torch"]


def test_audit_shows_the_mapping_and_both_distributions(run):
    shown = run("audit", INPUTS / "paper.csv").out
    for words in (
        "text = 'docCont'",
        "votes = 'answer1', 'answer2', 'answer3'",
        "All votes",
        "(tie)",
        "###",
        "1 broken-link",
    ):
        assert words in shown


@given(documents=documents, title=st.sampled_from([None, "T", "[removed]"]))
def test_a_plain_file_reads_as_it_would_with_its_columns_found(file, documents, title):
    rows = [
        {"id": n, "query": q, "title": title, "text": t, "votes": ["pro", "not-about", "pro"][: len(v)], "split": "Dev"}
        for n, (q, t, v) in enumerate(documents * 2)
    ]
    settings = Settings(data=str(file("".join(json.dumps(row) + "\n" for row in rows), "d.jsonl")))
    assert plain_source(settings).rows == read_source(settings, ()).rows


@pytest.mark.parametrize(
    "change", [{"votes": ["Pro"]}, {"votes": ["na"]}, {"votes": "pro"}, {"query": ""}, {"id": 1.23457e18}, {"by": "x"}]
)
def test_a_file_that_leaves_anything_in_doubt_is_not_plain(tmp_path, change):
    row = {"id": 1, "query": "q", "text": "t", "votes": ["pro"]}
    assert plain_source(Settings(data=str(write_jsonl(tmp_path / "d.jsonl", [row, row]))))
    assert not plain_source(Settings(data=str(write_jsonl(tmp_path / "d.jsonl", [row, row | change]))))
