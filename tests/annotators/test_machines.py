import itertools
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import stance
from stance.console import InputError
from stance.paper import loop
from stance.paper.documents import Document
from stance.recipes.head import mark_of
from stance.recipes.settings import Settings
from stance.tables.corpus import load_corpus
from tests.helpers import CUES, read_csv, tiny_flags, tiny_rows, write_jsonl

PUBLISHED = {
    "gpt-4o": (1.0, 0.92), "gemini_pro": (1.0, 0.91), "gpt-4o-mini": (1.0, 0.87), "gemini_flash": (1.0, 0.83),
    "llama-31": (0.5, 0.80), "mistral-v03": (0.25, 0.80),
}  # fmt: skip
OPTIONS = {"max_length": 32, "splitter": "rules", "precision": "fp32", "device": "cpu"}


def test_the_test_gives_its_authors_figures_and_names_those_that_lose_to_the_control(shared, run):
    command = ["audit", shared / "data/narrative-machines.csv", "--text-column", "ID", "--query-column", "question"]
    command += ["--columns-are-annotators", "--epsilon", 0.15, "--machines", *PUBLISHED]
    found = json.loads(run(*command, "--json", "--report", "r.html").out)
    records = found["machines"] | {"control": found["machine_control"]}
    assert {name: (own["winning_rate"], round(own["advantage"], 2)) for name, own in records.items()} == PUBLISHED | {
        "control": (1.0, 0.89)
    }
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("no better than the control") == 3 and page.index("gpt-4o may stand in") < page.index(
        "<h2>The data"
    )


def layouts():
    """Each without a machine, and with one that also answers on further documents, and once refuses at length."""
    people = [
        {"id": n + 100, "query": r["query"], "text": r["text"], "votes": dict(zip("xyz", r["votes"], strict=True))}
        for n, r in enumerate(tiny_rows())
    ]
    rows = people + [{"id": n, "query": "plan 1?", "text": f"More {n}.", "votes": {}} for n in range(9)]
    answers = ["I cannot say. " * 30, *["Pro"] * 48]
    wide = [
        {
            "id": r["id"],
            "query": r["query"],
            "text": r["text"],
            **{f"vote{k}": v for k, v in enumerate(r["votes"].values())},
        }
        for r in rows
    ]
    long = [
        {"id": r["id"], "query": r["query"], "text": r["text"], "annotator": k, "label": v}
        for r in people
        for k, v in r["votes"].items()
    ]
    return {
        "wide": (wide, [row | {"GPT": answer} for row, answer in zip(wide, answers, strict=True)]),
        "long": (
            long,
            [
                {"id": -r["id"], "query": r["query"], "text": r["text"], "annotator": "gpt", "label": a}
                for r, a in zip(rows, answers, strict=True)
            ]
            + long,
        ),
        "objects": (people, [r | {"votes": r["votes"] | {"gpt": a[:20]}} for r, a in zip(rows, answers, strict=True)]),
    }


@pytest.mark.parametrize("layout", layouts())
def test_adding_a_machine_changes_nothing_about_people(layout):
    without, given = layouts()[layout]
    before, after = stance.audit(without), stance.audit(given, machines="gpt")
    assert [key for key in before if before[key] != after[key] and key not in ("rows", "dropped")] == ["ignored_votes"]
    assert (after["machines"]["gpt"]["votes"], after["machines"]["gpt"]["other_answers"]) == (48, 1)
    corpora = [load_corpus(Settings(data=rows, machines=names)) for rows, names in [(without, None), (given, ["gpt"])]]
    assert (
        corpora[0].fingerprint == corpora[1].fingerprint
        and len({d.id for d in corpora[1].taught} - {d.id for d in corpora[1].documents}) == 9
    )


def test_what_the_test_lacks_is_said(run, refused):
    write_jsonl(Path("d.jsonl"), layouts()["wide"][1])
    assert "needs to know who voted" in " ".join(run("audit", "d.jsonl", "--machines", "gpt").out.split())
    assert "'GPT'" in refused("audit", "d.jsonl", "--machines", "gtp")
    write_jsonl(Path("d.jsonl"), layouts()["objects"][1][:20])
    assert "voted on 30 documents" in " ".join(run("audit", "d.jsonl", "--machines", "gpt").out.split())


def test_on_a_rating_scale_nearness_counts():
    rows = [{"text": f"t{n}", "votes": {"x": 1 + n % 2, "y": 5 - n % 2, "m": 3}} for n in range(40)] + [
        {"text": "u", "votes": {"x": 3}}
    ]
    assert stance.audit(rows, machines="m")["machines"]["m"]["advantage"] == 1


def taught_rows(is_good):
    rows, chance = tiny_rows(200), random.Random(0)
    votes = [list(CUES)[n % 3] if is_good else chance.choice(list(CUES)) for n in range(200)]
    splits = ["train"] * 6 + ["val"] * 30 + ["test"] * 4
    people = [row | {"split": split} for row, split in zip(rows, splits, strict=False)]
    return people, people + [row | {"votes": [], "gpt": vote} for row, vote in zip(rows[40:], votes[40:], strict=True)]


@pytest.mark.parametrize(
    "recipe",
    [{"recipe": "quick", "words": False}, {"approach": "soft", "lr": 0.005, "epochs": 12}],
    ids=["frozen", "tuned"],
)
def test_a_good_machine_helps_and_a_random_one_does_no_harm(model, recipe):
    def best(rows, out, **options):
        stance.train(rows, out, model=model, **OPTIONS, **recipe, **options)
        return json.loads(Path(out, "run.json").read_text())["best"]

    alone = best(taught_rows(True)[0], "alone")["val_loss"]
    good, bad = (best(taught_rows(is_good)[1], str(is_good), machines="gpt") for is_good in (True, False))
    assert good["machine_weight"] > 0 and good["val_loss"] < alone - 0.02 and bad["val_loss"] <= alone + 1e-6


def test_a_run_that_is_stopped_under_a_later_weight_ends_as_an_unbroken_one(model, run, monkeypatch):
    command = ["train", *tiny_flags(model, write_jsonl(Path("d.jsonl"), taught_rows(True)[1])), "--machines", "gpt"]
    run(*command, "--out", "whole")
    real, calls = loop.validation_loss, itertools.count()

    def interrupted(*arguments):
        if next(calls) in (2, 4):
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(loop, "validation_loss", interrupted)
    for status in (130, 130, 0):
        run(*command, status=status)
    for name in ("log.jsonl", "model.safetensors"):
        assert Path("ckpt", name).read_bytes() == Path("whole", name).read_bytes()


def test_a_student_has_seen_what_its_teacher_saw_and_is_not_taught_what_it_is_tested_on(model, checkpoint):
    list(stance.label(checkpoint, [{"query": r["query"], "text": r["text"]} for r in tiny_rows(80)], out="taught.csv"))
    people = tiny_rows(120)[60:]
    student = stance.train(people, "student", model=model, teacher="taught.csv", recipe="quick", **OPTIONS)
    marked = [row["seen"] for row in stance.label(student, tiny_rows(60))]
    assert marked == [row["seen"] for row in read_csv("taught.csv")][:60] and "yes" in marked
    list(
        stance.label(
            checkpoint, [{"query": r["query"], "text": r["text"]} for r in tiny_rows(160)[120:]], out="others.csv"
        )
    )
    student = stance.train(people, "second", model=model, teacher="others.csv", recipe="quick", words=False, **OPTIONS)
    assert [row["seen"] for row in stance.label(student, tiny_rows(60))] == marked

    record = json.loads(Path("student/run.json").read_text())
    marks = {mark for mark, _ in load_file("student/head.safetensors")["marks"].tolist()}
    tested = [Document("", row["query"], row["text"]) for row in people if row["id"] in record["splits"]["test"]]
    assert len(marks) > 60 and tested and not marks & set(map(mark_of, tested))


def test_a_column_of_labels_from_elsewhere_gives_shares_and_coefficients(warned):
    generator = np.random.default_rng(0)
    truth = generator.random(600) < 0.3
    said = np.where(truth ^ (generator.random(600) < 0.08), "Yes", "no")
    said[:30] = ""
    rows = pd.DataFrame({"text": [f"t{n}" for n in range(600)], "side": ["l", "r"] * 300, "label": said})
    with pytest.raises(InputError, match="--predicted COLUMN"):
        stance.shares(rows.rename(columns={"label": "predicted"}))
    assert [(item["label"], item["share"]) for item in stance.shares(rows, predicted="label")] == [
        ("no", None),
        ("yes", None),
    ]
    sheet = [
        row | {"vote1": "yes" if truth[int(row["text"][1:])] else "no"} for row in stance.draw(rows, 100, query="Toll?")
    ]
    _, yes = stance.shares(rows, predicted="label", checked=sheet)
    assert yes["documents"] == 600 and yes["interval"][0] < truth.mean() < yes["interval"][1] and yes["worth"] > 140
    assert (
        "30 rows have no label" in warned()
        and stance.regress(rows, "yes", "side", predicted="label", checked=sheet)[1]["worth"] > 140
    )
