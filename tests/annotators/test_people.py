"""Annotators and groups, on crowds whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import stance
from stance.annotators import ballots_of
from stance.annotators.people import group_leans
from stance.recipes.settings import Settings
from stance.tables.corpus import load_corpus
from tests.helpers import write_jsonl

LABELS = ["a", "b", "c"]
CAREFUL = 0.8 * np.eye(3) + 0.2 / 3


def crowd_rows(confusions, documents=300, each=5, seed=0):
    generator, rows, names = np.random.default_rng(seed), [], list(confusions)
    for number, truth in enumerate(generator.integers(3, size=documents)):
        people = generator.choice(names, each, replace=False)
        votes = {person: LABELS[generator.choice(3, p=confusions[person][truth])] for person in people}
        rows.append({"text": f"t{number}", "votes": votes})
    return rows


def test_agreement_and_lean_are_against_the_other_votes_on_the_same_documents():
    rows = [
        {"text": "one", "votes": {"ann": "a", "bo": "a", "cy": "b"}},
        {"text": "two", "votes": {"ann": "b", "bo": "a"}},
        {"text": "alone", "votes": {"ann": "a"}},
        {"text": "also alone", "votes": {"di": "b"}},
    ]
    found = stance.audit(rows)["annotators"]
    assert (found["ann"]["votes"], found["ann"]["agreement"]) == (3, 0.25)
    assert found["ann"]["shares"] == pytest.approx({"a": 2 / 3, "b": 1 / 3})
    assert found["ann"]["lean"] == {"a": -0.25, "b": 0.25} and found["cy"]["lean"] == {"a": -1, "b": 1}
    assert found["di"]["agreement"] is None and found["di"]["lean"] == {"a": None, "b": None}
    assert np.sum(found["bo"]["confusion"], 1) == pytest.approx([1, 1])


def test_a_persons_own_several_choices_are_not_the_others():
    rows = [{"text": "t", "votes": {"ann": ["a", "b"], "bo": "a"}}]
    assert stance.audit(rows, several_choices="each")["annotators"]["ann"]["agreement"] == 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_spammer_a_flipper_and_a_strict_annotator_are_told_apart(seed):
    odd = {
        "spammer": np.full((3, 3), 1 / 3),
        "flipper": CAREFUL[[2, 1, 0]],
        "strict": np.array([[0.95, 0.03, 0.02], [0.7, 0.27, 0.03], [0.2, 0.05, 0.75]]),
    }
    found = stance.audit(crowd_rows({f"p{n}": CAREFUL for n in range(9)} | odd, 500, seed=seed))["annotators"]
    remarks = {name: record["stands_out"] for name, record in found.items() if record["stands_out"]}
    assert {name: remark.split()[0] for name, remark in remarks.items()} == {
        "spammer": "erratic:", "flipper": "swaps", "strict": "leans",
    }  # fmt: skip
    assert "'a' and 'c'" in remarks["flipper"] and "leans to 'a'" in remarks["strict"]
    for name, confusion in odd.items():
        assert np.abs(found[name]["confusion"] - confusion).max() < 0.2
    assert found["p0"]["reliability"] > found["strict"]["reliability"] > found["spammer"]["reliability"]


def test_nobody_stands_out_of_a_like_minded_crowd_or_on_five_votes(run, tmp_path):
    rows = crowd_rows({f"p{n}": CAREFUL for n in range(200)}, 1500)
    for row in rows[:5]:
        row["votes"]["newcomer"] = next(label for label in LABELS if label not in list(row["votes"].values())[:2])
    shown = run("audit", write_jsonl(tmp_path / "d.jsonl", rows)).out
    assert "201 annotators" in shown and "Nobody stands out" in shown and "newcomer" not in shown
    assert "a perspective and not a fault" in shown and len(shown.splitlines()) < 40


@pytest.mark.parametrize("name, most", [("rte", 0.08), ("dog", 0.165)])
def test_the_consensus_is_near_the_experts_and_crowd_kits(shared, tmp_path, name, most):
    from crowdkit.aggregation import DawidSkene

    path = shared / f"data/crowd/{name}.csv"
    stance.audit(path, documents=tmp_path / "d.csv")
    gold = pd.read_csv(path.with_stem(f"{name}-gold"), index_col="text")["gold"]
    ours = pd.read_csv(tmp_path / "d.csv", index_col="text")["consensus"]
    theirs = DawidSkene(n_iter=100).fit_predict(pd.read_csv(path).set_axis(["task", "worker", "label"], axis=1))
    error, their_error = ((found[gold.index] != gold).mean() for found in (ours, theirs))
    print(f"{name}: error {error:.4f}, crowd-kit {their_error:.4f}")
    assert error <= most and abs(error - their_error) <= 0.01


def test_who_was_shown_what_does_not_pass_for_a_lean(tmp_path):
    rows = [{"text": f"t{n}", "votes": {f"{'xy'[n % 2]}{n % 6}": "ab"[n % 2], "z": "ab"[n % 2]}} for n in range(60)]
    (tmp_path / "p.csv").write_text("id,side\n" + "".join(f"{'xy'[n % 2]}{n},{'xy'[n % 2]}\n" for n in range(6)))
    found = stance.audit(rows, annotators=tmp_path / "p.csv", group_by="side")
    assert found["annotators"]["x0"]["shares"]["a"] == 1 and found["groups"]["x"]["lean"]["a"]["estimate"] == 0
    assert found["annotators_without_group"] == ["z"]


@pytest.fixture(scope="module")
def gwsd(shared):
    corpus = load_corpus(Settings(data=str(shared / "data/gwsd-people.jsonl")))
    return ballots_of(corpus.documents, corpus.labels)


@pytest.mark.parametrize("groups", [2, 5, 30])
def test_about_one_in_twenty_of_random_groups_intervals_excludes_zero(gwsd, groups):
    generator, excludes = np.random.default_rng(0), []
    for _ in range(600):
        group_of = generator.permutation(len(gwsd.names)) % groups
        lean, reach = group_leans(gwsd, group_of[gwsd.annotator] == 0)
        excludes += (np.abs(lean) > reach).tolist()
    print(f"{groups} groups: {np.mean(excludes):.3f}")
    assert 0.025 <= np.mean(excludes) <= 0.075


def test_the_parties_of_gwsd(shared):
    found = stance.audit(
        shared / "data/gwsd-people.jsonl", annotators=shared / "data/gwsd-annotators.csv", group_by="party"
    )
    for party, people, votes, leans in [
        ("democrat", 182, 7532, [-1.5, 0.2, 1.3]),
        ("independent", 115, 4666, [-0.6, -0.7, 1.3]),
        ("republican", 85, 3574, [3.9, 0.2, -4.1]),
    ]:
        group = found["groups"][party]
        assert (group["annotators"], group["votes"]) == (people, votes)
        assert [round(100 * lean["estimate"], 1) for lean in group["lean"].values()] == leans
        assert all(0.005 < lean["interval"][1] - lean["estimate"] < 0.035 for lean in group["lean"].values())
