"""Files as platforms and authors write them. tests/exports has model-written, model-labelled cases of each."""

import csv
import gzip
import io
import json
import os
import shlex
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import stance
from stance.cli import build_parser, main
from stance.recipes.settings import Settings
from stance.settings import overridden
from stance.tables.corpus import load_corpus
from tests.helpers import INPUTS, ROOT, python, read_jsonl

EXPORTS = ROOT / "tests" / "exports"
CASES = read_jsonl(EXPORTS / "expected.jsonl")
ARE_SUSPECT = {"unlabelled_test", "doccano_hash.csv", "lewidi_two_labels.json"}  # even with their right flags


def corpus_of(*arguments):
    flags = vars(build_parser().parse_args(["audit", *map(str, arguments)]))
    return load_corpus(overridden(Settings(), flags))


def votes_of(*arguments):
    return {document.text: sorted(document.labels) for document in corpus_of(*arguments).documents}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def file(content, name="d.csv"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return file


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_each_export_gives_its_right_counts(run, monkeypatch, case):
    monkeypatch.chdir(EXPORTS)
    result = run("audit", case["file"], *case["flags"], "--json")
    found = json.loads(result.out)
    assert (found["documents"], found["votes"]) == (case["documents"], case["votes"])
    assert ("warning" in result.err) == (case["file"] in ARE_SUSPECT), result.err
    people = {person for d in corpus_of(case["file"], *case["flags"]).documents for person in d.voters} - {""}
    if "annotators" in case:
        assert len(people) == case["annotators"]


@pytest.mark.parametrize("case", [case for case in CASES if "mistake" in case], ids=lambda case: case["file"])
def test_a_likely_mistake_is_named_with_its_flag(capsys, monkeypatch, case):
    monkeypatch.chdir(EXPORTS)
    assert main(["audit", case["file"], *case["mistake"]["flags"], "--json"]) in (0, 2)
    assert case["mistake"]["message_names"] in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted(INPUTS.iterdir()), ids=lambda path: path.name)
def test_a_clean_file_raises_no_suspicion(run, path):
    assert run("audit", path).err == ""


def test_what_is_no_vote_is_counted_by_reason():
    def left_out(name, **options):
        found = stance.audit(EXPORTS / name, **options)
        return found["dropped"], found["ignored_votes"]

    assert left_out("toloka.tsv") == ({"control": 2}, {"control": 6, "rejected": 1, "cancelled": 1})
    assert left_out("appen_golden.csv", vote_columns="side") == ({"control": 2}, {"control": 6, "tainted": 6})
    assert left_out("attention_checks.tsv", skip={"sent_id": "s*"}) == ({"skipped": 3}, {})
    assert left_out("doccano_hash.csv", several_choices="skip") == ({"no-votes": 6}, {"several-choices": 6})
    assert left_out("appen_golden.csv", vote_columns="side", ignore_columns=["_golden", "_tainted"]) == ({}, {})


@pytest.mark.parametrize("name, first", [("appen_two_ids.csv", "500"), ("label_studio_two_ids.csv", "0")])
def test_between_several_ids_the_platforms_meaning_decides(name, first):
    [case] = [case for case in CASES if case["file"] == name]
    assert corpus_of(EXPORTS / name, *case["flags"]).documents[0].id == first


def mturk(answers, *rows):
    text = io.StringIO()
    lines = ([f"w{number}", "t", *row] for number, row in enumerate(rows))
    csv.writer(text).writerows([["WorkerId", "Input.passage_1", *answers], *lines])
    return text.getvalue()


def prodigy(*answers):
    lines = ({"text": "t", "_task_hash": 1, "_session_id": f"s{n}", **answer} for n, answer in enumerate(answers))
    return "\n".join(map(json.dumps, lines))


def studio(*values, **more):
    results = [{"from_name": f"q{number}", "value": value} for number, value in enumerate(values)]
    return [{"data": {"text": "t"}, "annotations": [{"result": results, **more}, {"result": results}]}]


@pytest.mark.parametrize(
    "content, flags, votes",
    [
        (mturk(["Answer.taskAnswers"], ['[{"side": {"a": true, "b": false}}]'], ["[{}]"]), "", "a"),
        (mturk(["Answer.taskAnswers"], ['[{"side": "a", "why": "x"}]']), "--vote-columns side", "a"),
        (
            mturk(["Answer.taskAnswers"], ['[{"s": {"label": "a"}}]'], ['[{"s": {"label": "b"}}]']),
            "--vote-columns Answer.taskAnswers",
            "a b",
        ),
        (mturk(["Answer.taskAnswers"], ['[{"s": {"labels": ["a", "b"]}}]']), "--several-choices each", "a b"),
        (mturk(["Answer.s.a", "Answer.s.b", "Answer.why"], ["TRUE", "FALSE", "x"]), "--vote-columns s", "a"),
        (mturk(["Answer.s"], ["a|b"], ["a"], ["b"]), "--several-choices skip", "a b"),
        (
            prodigy(*({"label": "A", "answer": answer} for answer in ("accept", "reject", "ignore"))),
            "",
            "accept reject",
        ),
        (prodigy({"accept": ["a"], "answer": "reject"}, {"accept": ["b"], "answer": "accept"}), "", "b"),
        (prodigy({"accept": ["a", "b"], "answer": "accept"}), "--several-choices each", "a b"),
        (studio({"choices": ["a"]}, skipped=True), "", "a"),
        (studio({"taxonomy": [["x", "other"]]}), "", "x>other x>other"),
        (studio({"choices": ["a"]}, {"taxonomy": [["x"]]}, {"number": 3}), "", "a a"),
        (studio({"choices": ["a"]}, {"choices": ["x", "y"]}), "--vote-columns q0", "a a"),
        (studio({"choices": ["a"]}, {"number": 3}), "--vote-columns q1", "3 3"),
        ('text,label\nt,"{""choices"": [""a"", ""b""]}"\n', "--several-choices each", "a b"),
        ('text,label\nt,"[{""rating"": 4}]"\n', "", "4"),
        ("text,annotations\nt,\"{'w1': 'a', 'w2': 'b'}\"\n", "", "a b"),
        ("text,annotations\nt,\"[{'label': 'a', 'user': 1}, {'label': 'a', 'user': 2}]\"\n", "", "a a"),
        ([{"text": "t", "votes": {"label": [0, 1], "annotator_id": [7, 8]}}], "", "0 1"),
        ([{"id": 1, "ID": 2, "text": "t", "label": "a"}], "--id-column ID", "a"),
        ('text,label,annotator\nt,"a\nb",x\nt,a,y\nt,b,z\n', "--several-choices each", "a a b b"),
        ("text,label,annotator\nt,a#b,x\nt,b#a,x\n", "--several-choices each", "a b"),
        ('text,vote1,vote2,vote3\nt,c#,yes,"yes, but"\n', "--several-choices each", "c# yes yes,-but"),
        ("text,n_-1,n_-2\nt,2.0,1\n", "--count-columns n_-1 n_-2", "-1 -1 -2"),
        ("text,side [a] (n),side [b] (n)\nt,TRUE,\n", "--count-columns 'side [a] (n)' 'side [b] (n)'", "a"),
        ("text,agree,disagree\nt,1,1\n", "--count-columns agree,disagree", "agree disagree"),
        ([{"text": "t", "n": [2, 0, 1]}], "--count-columns n", "0 0 2"),
        ("text,vote1,vote2,vote3\nt,-1,1,N/A\n", "--map-labels -1=1 1=-1 n/a=", "-1 1"),
        ("text,vote1,vote2\nt,Strongly Agree,agree\n", "--map-labels 'strongly agree=Agree'", "agree agree"),
        ("text,label,gold,split\nt,a,FALSE,train\nt,b,TRUE,bad\n", "--skip gold=true", "a"),
        ("text,label,round\nt,a,1.0\nt,b,2.0\n", "--skip round=2", "a"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_other_forms_that_the_platforms_write(file, content, flags, votes):
    assert votes_of(file(content), *shlex.split(flags)) == {"t": votes.split()}


@pytest.mark.parametrize(
    "content, flag, values",
    [
        ("id,ID,text,label\n1,2,t,a\n", "--id-column", "ID"),
        ("worker,rater,text,label\n1,2,t,a\n", "--annotator-column", "rater"),
        ("title,doc_title,text,label\n,x,t,a\n", "--ignore-columns", "doc_title"),
        ("text,text,label\nother,t,a\n", "--text-column", "text.1"),
        ("text,label,split\nt,a,holdout\n", "--ignore-columns", "split"),
        ("text,label,split\nt,a,train\nu,b,holdout\n", "--skip", "split=holdout"),
        ('text,votes,annotators\nt,a,"x,y"\nt,"b,c","x,y,z"\n', "--ignore-columns", "annotators"),
        ("text,a,b\nt,1,0\n", "--count-columns", "a b"),
        (mturk(["Answer.a.on", "Answer.b.on"], ["true", "true"]), "--several-choices", "each"),
        (studio({"choices": ["a", "b"]}), "--several-choices", "each"),
        (
            [{"text": "t", "annotations": [{"label": 1, "user": 1}, {"label": 2, "user": 1}]}],
            "--several-choices",
            "each",
        ),
        ([{"text": ["t"], "post": "t", "label": "a"}], "--text-column", "post"),
        (b"text,label\nt,caf\xe9\x81\n", "--encoding", "latin-1"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_a_flag_that_gets_the_user_through(file, run, refused, content, flag, values):
    name = file(content)
    assert flag in refused("audit", name)
    assert list(votes_of(name, flag, *values.split())) == ["t"]


def test_the_advice_on_an_encoding_is_never_the_one_that_failed(file, refused):
    message = refused("audit", file(b"text,label\nt\x81,a\n"), "--encoding", "windows-1252")
    assert "--encoding latin-1" in message and "cp1252" not in message


ROWS = range(12)


@pytest.mark.parametrize(
    "lines, flags, words",
    [
        (["text,label", *(f"t{n},{n % 2}" for n in ROWS), "t0,0"], "", "the agreement is false"),
        (["text,label", *(f"t{n // 2},{n // 2 % 2}" for n in ROWS)], "", "the agreement is false"),
        (["text,vote1,vote2", *(f"t{n},{'a,b' if n % 2 else 'b,a'}" for n in ROWS)], "", "well below chance"),
        (["text,targetId,label", *(f"t{n // 2},{n % 2},{n % 3}" for n in ROWS)], "", "differ in 'targetId'"),
        (["text,headline,label", *(f"t{n // 2},Plan no {n},{n % 3}" for n in ROWS)], "", "differ in 'headline'"),
        (["text,label,label2,label3", *(f"t{n},a,b,b" for n in ROWS)], "", "'label' may hold votes too"),
        (["text,votes", *(f't{n},"[{n}, {12 - n}, 1]"' for n in ROWS)], "", "--count-columns"),
        (["text,query,label", "t,q,a", "u,,b"], "", "1 rows have no query"),
        (["text,query,label", "t,\"['a', 'b']\",a"], "", "--query-column"),
        (["text,label", *(f"t{n},0.{n}1" for n in range(30))], "", "look like scores or ids"),
        (["text,votes", *(f't{n},"[0.{n + 10}, 0.{90 - n}]"' for n in ROWS)], "", "--count-columns"),
        (["text,label", "t,a"], "--skip label=A", "'label=A' matches no row"),
        (["text,label", "t,a"], "--map-labels b=a", "no vote is for 'b'"),
        (
            ["text,label", "t,a"],
            "--query one --query two",
            "--query is given more than once. The last counts, and 'one'",
        ),
        (["text,label", "t,a"], "--skip text=x --skip text=y", "list them after one --skip"),
        (["text,label,split", "t,a,train", "u,b,dev", "v,a,test"], "--split-seed 1", "--split-seed does nothing"),
        (["text,label,split", "t,a,train", "u,b,train", "v,a,test"], "--split-seed 1", "validation set alone"),
        (["text,query,label", f"t,{'word ' * 9},a"], "--max-length 16", "more words than the 8 tokens"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_suspicion_is_voiced(file, run, lines, flags, words):
    assert words in run("audit", file("\n".join(lines)), *flags.split()).err


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("points", [2, 5])
def test_peoples_numeric_votes_are_not_taken_for_counts(warned, seed, points):
    generator = np.random.default_rng(seed)
    votes = (generator.integers(points, size=(30, 1)) + generator.choice([-1, 0, 0, 0, 1], (30, 3))).clip(0, points - 1)
    stance.audit(
        [{"text": f"t{n}", "votes": dict(zip(["ann", "bo", "cy"], row, strict=True))} for n, row in enumerate(votes)]
    )
    assert warned() == ""


def test_a_join_names_a_key_that_is_missing_or_repeated(file, refused):
    votes, texts = file("key,label\n1,a\n2.0,b\n3,a\n"), file("Key,text\n1,t\n2,u\n", "texts.csv")
    assert "line 4: the key '3' is missing from texts.csv" in refused("audit", votes, "--join", texts)
    assert votes_of(votes, "--join", texts, "--skip", "key=3", "text=t") == {"u": ["b"]}
    assert "the key '2' is repeated" in refused("audit", votes, "--join", file("key,text\n2,t\n2,u\n", "texts.csv"))
    assert "has none of them" in refused("audit", votes, "--join", file("k,text\n2,t\n", "texts.csv"))
    both = file("key,label,text\n1,x,t\n2,x,u\n3,x,v\n", "texts.csv")
    assert "both tables have 'key', 'label'" in refused("audit", votes, "--join", both)
    assert votes_of(votes, "--join", both, "--ignore-columns", "label.1", "--vote-columns", "label")["u"] == ["b"]


def test_a_folder_of_parts_keeps_every_vote_and_plain_text_wins_over_other_kinds(file, warned):
    file('text,votes\nt,"a,a,b"\n', "parts/one.csv")
    file("text,vote1,vote2\nt,b,b\n", "parts/two.csv")
    file(gzip.compress(b"text,label\nu,a\n"), "parts/three.csv.gz")
    assert votes_of("parts") == {"t": list("aabbb")} and "'three.csv.gz' not read beside one.csv" in warned()
    for split in ("train", "test"):
        file(gzip.compress(f"text,side\n{split},{'a' * (split == 'train')}\n".encode()), f"packed/{split}.csv.gz")
    file("text\nunlabelled\n", "packed/info.csv")
    assert votes_of("packed", "--vote-columns", "side") == {"train": ["a"]} and "test.csv.gz has no votes" in warned()


def test_a_workbook_and_a_parquet_file_read_as_the_csv_does(tmp_path, warned):
    frame = pd.read_csv(INPUTS / "wide.tsv", sep="\t", keep_default_na=False).replace("pro", "None")
    frame["text"] = frame["text"].str.lstrip("=")  # pandas would write a formula
    frame.to_csv(tmp_path / "d.csv", index=False)
    frame.to_parquet(tmp_path / "d.parquet")
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        pd.DataFrame({"Read me": ["Label each row."]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Labels", startrow=3, startcol=1, index=False)
    expected = corpus_of(tmp_path / "d.csv")
    assert "none" in expected.labels
    assert [corpus_of(tmp_path / name).fingerprint for name in ("d.xlsx", "d.parquet")] == [expected.fingerprint] * 2
    assert corpus_of(tmp_path / "d.xlsx").entries[0].line == 5 and "only the sheet 'Labels' is read" in warned()


def test_without_pandas_the_message_says_what_to_install(monkeypatch, refused):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert "pip install pandas openpyxl pyarrow" in refused("audit", EXPORTS / "sheet.xlsx")


@pytest.mark.parametrize("cut", [slice(60), slice(10, None)])
def test_a_broken_gzip_file_is_named(file, refused, cut):
    assert "no gzip file" in refused("audit", file((EXPORTS / "packed.csv.gz").read_bytes()[cut], "d.csv.gz"))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_small_file_that_unpacks_past_the_limit_is_refused_in_little_memory(tmp_path):
    import resource

    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(b"t,a\n" * 2_500_000) * 400)  # 4 GB in 4 MB
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (400 * 2**20,) * 2)
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = python("-m", "stance", "audit", tmp_path / "d.csv.gz", preexec_fn=cap, env=env)
    assert result.returncode == 2 and "over the limit of 500 MB" in result.stderr, result.stderr


def test_a_workbook_and_counts_have_their_limits_too(monkeypatch, refused, file):
    assert "limit of 10,000,000 votes" in refused("audit", file("text,a\nt,99999999999\n"), "--count-columns", "a")
    monkeypatch.setattr("stance.tables.formats.MAX_UNPACKED_BYTES", 1000)
    assert "over the limit" in refused("audit", EXPORTS / "sheet.xlsx")


def test_gwsds_own_file_gives_the_named_sets_documents_and_votes(shared, monkeypatch, warned):
    monkeypatch.setenv("STANCE_DATA", str(shared / "data"))
    assert votes_of(shared / "data/gwsd/GWSD.tsv", "--skip", "sent_id=s*") == votes_of("gwsd") and warned() == ""


def test_named_sets_take_skip_and_map_labels(shared, monkeypatch, refused):
    monkeypatch.setenv("STANCE_DATA", str(shared / "data"))
    found = stance.audit("narrative-frames", skip="query=Does*", map_labels={0: "no", 1: "yes"})
    assert (found["queries"], set(found["votes"])) == (1, {"no", "yes"})
    assert stance.audit("gwsd", skip="round=[2-9]")["documents"] < 500
    assert "no column 'rund'" in refused("audit", "gwsd", "--skip", "rund=1")


def test_fnc_1_is_joined_and_its_messages_lead_there(shared, refused):
    folder = shared / "data/fnc-1"
    stances, bodies = folder / "competition_test_stances.csv", folder / "competition_test_bodies.csv"
    assert all("--join" in refused("audit", path) for path in (folder, stances, bodies))
    found = stance.audit(folder, join=bodies)
    assert (found["documents"], found["votes"]["unrelated"]) == (25_147, 18_349)
