import json

import numpy as np
import pytest

import stance
from stance.annotators import ballots_of
from stance.console import InputError
from stance.recipes.head import as_annotator
from stance.recipes.personal import PULLS, departures_under
from tests.helpers import (
    CUES,
    as_in_a_study,
    edit_json,
    snapshot,
    stop_after_first_epoch,
    tiny_flags,
    tiny_rows,
    voted,
    write_jsonl,
)


def people_rows():
    """`contrary` always says against, two others follow the cue word, and `rare` votes three times."""
    rows = []
    for number, row in enumerate(tiny_rows(90)):
        truth = list(CUES)[number % 3]
        votes = {"ann": truth, "bo": truth, "contrary": "against"}
        rows.append(row | {"votes": votes | ({"rare": "pro"} if number in (0, 1, 3) else {})})
    return rows


@pytest.fixture(scope="module")
def people(tmp_path_factory, model):
    return [*tiny_flags(model, write_jsonl(tmp_path_factory.mktemp("people") / "d.jsonl", people_rows())), "--chunk"]


@pytest.mark.parametrize("recipe", ["paper", "best", "quick"])
def test_personal_is_softs_model_and_predicts_single_votes_better(people, run, tmp_path, recipe):
    for approach in ("soft", "personal"):
        run("train", *people, "--recipe", recipe, "--epochs", 4, "--approach", approach, "--out", tmp_path / approach)
    assert (tmp_path / "soft/model.safetensors").read_bytes() == (tmp_path / "personal/model.safetensors").read_bytes()
    soft, personal = (stance.evaluate(tmp_path / approach) for approach in ("soft", "personal"))
    assert personal["cross_entropy"] == soft["cross_entropy"]
    assert personal["vote_cross_entropy"] < soft["vote_cross_entropy"] - 0.1
    assert personal["vote_accuracy"] > soft["vote_accuracy"]


def test_predict_answers_as_a_person_would_and_eval_agrees(people, run, refused, tmp_path, warned):
    run("train", *people, "--approach", "personal", "--out", tmp_path)
    model, pair = stance.load(tmp_path), ("plan 1?", "The toll is good.")
    assert {"ann", "bo", "contrary"} <= set(model.annotators) and model.predict(
        *pair, annotator="contrary"
    ).label == "against"
    with pytest.raises(InputError, match="does not know the annotator 'stranger'"):
        model.predict(*pair, annotator="stranger")

    found = stance.evaluate(
        model, [{"query": pair[0], "text": pair[1], "votes": {"contrary": "against", "stranger": "pro"}}]
    )
    chances = [model.predict(*pair, "contrary").probabilities["against"], model.predict(*pair).probabilities["pro"]]
    assert (
        found["vote_cross_entropy"] == pytest.approx(-np.log(chances).mean())
        and "1 of 2 votes are by nobody" in warned()
    )
    assert "each vote, for its annotator" in run("eval", tmp_path).out

    edit_json(tmp_path / "annotators.json", lambda stored: stored["ann"]["offset"].pop())
    assert "annotators.json is damaged" in refused("eval", tmp_path)
    (tmp_path / "annotators.json").unlink()
    assert stance.load(tmp_path).annotators == [] and stance.load(tmp_path).predict(*pair) == model.predict(*pair)
    assert not any(b"contrary" in content for content in snapshot(tmp_path).values())


@pytest.mark.parametrize("pull", PULLS)
def test_three_votes_move_an_annotator_far_less_than_many(pull):
    documents = [
        voted(str(n), "", "t", ("a", "b", "a")[: 2 + (n < 3)], voters=("many", "other", "few")[: 2 + (n < 3)])
        for n in range(2000)
    ]
    found = departures_under(pull, ballots_of(documents, ["a", "b"]), np.full((2000, 2), 0.5))
    few, many = (as_annotator(np.array([0.5, 0.5]), found[name])[0] - 0.5 for name in ("few", "many"))
    assert 0 < few < 0.3 and few < 0.6 * many


def test_without_ids_it_is_refused_with_the_flags_that_give_them(flags, refused, tmp_path):
    for command in (["train", "--approach", "personal"], ["study", "--approaches", "soft", "personal"]):
        message = refused(*command, *flags, "--out", tmp_path / "out")
        assert "--annotator-column" in message and "--columns-are-annotators" in message


def test_it_resumes_and_a_study_keeps_its_departures(people, run, tmp_path, monkeypatch):
    command = ["train", *people, "--approach", "personal", "--out"]
    run(*command, tmp_path / "whole")
    stop_after_first_epoch(run, monkeypatch, [*command, tmp_path / "broken"])
    run(*command, tmp_path / "broken")
    assert snapshot(tmp_path / "broken") == snapshot(tmp_path / "whole")

    study = ["study", *people, "--approaches", "soft", "personal", "--seed", 42, "--out", tmp_path / "study"]
    assert "Cross-entropy per vote" in run(*study).out
    again = json.loads(run(*study, "--json").out)
    assert again["runs"][1]["metrics"] | {"intervals": {}} == as_in_a_study(
        stance.evaluate(tmp_path / "whole", precision="fp32")
    )


def test_a_change_of_who_voted_makes_another_run_for_personal_alone(model, run, refused, tmp_path):
    data = write_jsonl(tmp_path / "d.jsonl", people_rows())
    commands = {
        a: ["train", *tiny_flags(model, data), "--approach", a, "--out", tmp_path / a] for a in ("soft", "personal")
    }
    for command in commands.values():
        run(*command)
    data.write_text(data.read_text().replace('"contrary"', '"someone"'))
    assert "finished already" in run(*commands["soft"]).err and "who gave which vote" in refused(*commands["personal"])
    assert "who gave which vote" in refused("eval", tmp_path / "personal")
