"""The parts of `best` and `quick`, each against its plain form, and the recipes as a user meets them."""

import json
import math
import re
from itertools import islice

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import stance
from stance.encoders.deberta import Deberta
from stance.encoders.shortcuts import state_with_used_words
from stance.paper.bert import Layer
from stance.paper.documents import Document
from stance.paper.loop import fine_tune, initial_state
from stance.paper.passages import Tokenizer, encode_documents
from stance.paper.perspectives import Plan
from stance.paper.sentences import Splitter
from stance.recipes.settings import MULTILINGUAL, Settings
from tests.helpers import (
    FP32,
    assert_holds,
    gradient,
    load_encoder,
    random_examples,
    read_jsonl,
    snapshot,
    stop_after_first_epoch,
    tiny_flags,
    tiny_model,
    tiny_rows,
    write_jsonl,
)


@pytest.fixture(scope="module")
def best(tmp_path_factory, data):
    return [
        *tiny_flags(tiny_model(tmp_path_factory.mktemp("deberta"), "deberta-v2"), data),
        "--recipe",
        "best",
        "--lr",
        1e-3,
    ]


def record_of(folder):
    return json.loads((folder / "run.json").read_text())


def test_fine_tuning_starts_from_the_softened_layer_and_epoch_0_keeps_the_fitted_one(best, run, tmp_path, monkeypatch):
    monkeypatch.setattr("stance.runs.recipe.STEEPEST", 1e-6)
    logs = []
    for flag in ("--soften-head", "--no-soften-head"):
        run("train", *best, flag, "--lr", 1e-12, "--out", tmp_path / flag)
        logs.append([line["val_loss"] for line in read_jsonl(tmp_path / flag / "log.jsonl")])
    assert logs[0][0] == logs[1][0] and logs[0][1:] == pytest.approx([math.log(3)] * 2, abs=1e-4)
    assert logs[1][1] == pytest.approx(logs[1][2], abs=1e-4) != math.log(3)


@pytest.mark.parametrize("batch_by, steps", [("votes", 6), ("examples", 2), ("chunks", 2)])
def test_a_batch_is_counted_as_asked(flags, run, tmp_path, batch_by, steps):
    run("train", *flags, "--approach", "soft", "--epochs", 1, "--batch-by", batch_by, "--out", tmp_path)
    assert record_of(tmp_path)["steps"] == steps


def test_training_only_the_used_words_gives_the_whole_tables_weights_and_reads_every_word(model):
    examples, settings, found = random_examples([12, 9, 7]), Settings(batch_size=3, max_steps=99, lr=0.01), []
    for shortens in (True, False):
        encoder = load_encoder(model, 3, 0)
        every_word = torch.arange(len(encoder.word.weight))
        passages = [example.passage for example in examples]
        state = state_with_used_words(encoder, passages, FP32) if shortens else initial_state(encoder, FP32)
        assert (len(encoder.word.weight) <= 28) == shortens
        for _ in islice(fine_tune(state, Plan(settings, examples, []), FP32), 5):
            state.optimizer.load_state_dict(state.optimizer.state_dict())
        moments = state.optimizer.state_dict()["state"][0]
        found.append((encoder.word(every_word), encoder.state_dict()["word.weight"], moments))
    assert_close(*found, atol=1e-5, rtol=0)
    assert not torch.equal(found[0][0], load_encoder(model, 3, 0).word.weight)


def test_best_prints_its_flags_and_those_flags_are_all_that_it_is(best, run, tmp_path):
    printed = run("train", *best, "--out", tmp_path / "a").err
    spelt = re.search(r"--recipe best sets ((\S*\s)+?--freeze-lower-half)", printed)[1].split()
    assert "--no-dropout" in spelt and "--lr" not in spelt and "this is the paper's" not in printed
    run("train", *best, "--recipe", "paper", *spelt, "--out", tmp_path / "b")
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()
    assert [line["epoch"] for line in read_jsonl(tmp_path / "a/log.jsonl")] == [0, 1, 2]
    words = [load_encoder(folder, 3, 0).word.weight for folder in (best[1], tmp_path / "a")]
    assert torch.equal(*words)


@pytest.mark.parametrize("kind", ["bert", "deberta-v2", "modernbert"])
@pytest.mark.parametrize("freeze_words", [True, False])
def test_a_frozen_lower_half_stays_and_all_above_it_moves(data, run, tmp_path, kind, freeze_words):
    base, words = tiny_model(tmp_path / "base", kind), "--freeze-words" if freeze_words else "--no-freeze-words"
    run("train", *tiny_flags(base, data), "--freeze-lower-half", words, "--out", tmp_path / "out")
    before, after = load_encoder(base, 3, 42).state_dict(), load_encoder(tmp_path / "out", 3).state_dict()
    moved = {re.match(r"layers\.\d|\w+", name)[0] for name in before if not torch.equal(before[name], after[name])}
    upper = {"layers.2", "layers.3", "final_norm", "pooler_norm"} if kind == "modernbert" else {"layers.1"}
    assert moved == {*upper, "pooler", "classifier", *([] if freeze_words else ["word"])}


@pytest.mark.parametrize("recipe", ["best", "quick"])
def test_transformers_gives_our_probabilities_in_the_recorded_order_and_temperature(best, run, tmp_path, recipe):
    run("train", *best, "--recipe", recipe, "--no-words", "--out", tmp_path)
    record, query, text = record_of(tmp_path), "plan 1?", "The town is very good."
    assert record["text_first"] and record["temperature"] != 1
    logits = AutoModelForSequenceClassification.from_pretrained(tmp_path)(
        **AutoTokenizer.from_pretrained(tmp_path)(text, query, return_tensors="pt")
    ).logits
    found = stance.load(tmp_path).predict(query, text)
    assert list(found.probabilities.values()) == pytest.approx(
        (logits[0] / record["temperature"]).softmax(0).tolist(), abs=1e-5
    )
    assert found.chunks[0].probabilities == pytest.approx(found.probabilities)


def test_with_the_text_first_the_text_is_cut_and_never_the_query(model):
    tokenizer, settings = Tokenizer(model, text_first=True), Settings(max_length=16)
    [[passage]] = encode_documents(
        [Document("", "toll plan?", "good " * 40)], tokenizer, Splitter("rules", "en"), settings
    ).values()
    words = [tokenizer.backend.id_to_token(id) for id in passage.ids]
    assert words == ["[CLS]", *["good"] * 10, "[SEP]", "toll", "plan", "?", "[SEP]"] and passage.first_segment == 12


def test_quick_reads_each_passage_once_and_leaves_the_encoder_alone(best, run, tmp_path, monkeypatch):
    real, read = Deberta.embed, []
    monkeypatch.setattr(Deberta, "embed", lambda self, batch: read.extend(batch.lengths) or real(self, batch))
    run("train", *best, "--recipe", "quick", "--approach", "multi", "--max-length", 64, "--out", tmp_path)
    assert len(read) == 34 and record_of(tmp_path)["steps"] == 0
    before, after = (load_encoder(folder, 3, 0).layers.state_dict() for folder in (best[1], tmp_path))
    assert_close(before, after, atol=0, rtol=0)


@pytest.mark.parametrize("more", [["--no-fit-head"], ["--no-fit-head", "--pool-logits"], ["--recipe", "quick"]])
def test_the_recorded_loss_is_evals_and_calibration_never_raises_it(best, run, tmp_path, more):
    run("train", *best, *more, "--no-words", "--no-calibrate", "--out", tmp_path / "raw")
    run("train", *best, *more, "--no-words", "--out", tmp_path / "calibrated")
    raw, calibrated = (
        stance.evaluate(tmp_path / name, split="val", precision="fp32") for name in ("raw", "calibrated")
    )
    assert raw["cross_entropy"] == pytest.approx(record_of(tmp_path / "raw")["best"]["val_loss"], abs=1e-4)
    assert calibrated["f1"] == raw["f1"] and ("quick" in more or calibrated["cross_entropy"] <= raw["cross_entropy"])


def test_fine_tuning_that_does_harm_keeps_its_start(best, run, tmp_path):
    assert "holds epoch 0" in run("train", *best, "--lr", 5, "--out", tmp_path / "spoilt").out
    run("train", *best, "--no-fine-tune", "--out", tmp_path / "start")
    assert (tmp_path / "spoilt/model.safetensors").read_bytes() == (tmp_path / "start/model.safetensors").read_bytes()


@pytest.mark.parametrize("pooling", ["--pool-logits", "--no-pool-logits"])
def test_best_resumes_to_the_same_files(best, run, tmp_path, monkeypatch, pooling):
    best = [*best, pooling]
    command = ["train", *best, "--out", tmp_path / "broken"]
    stop_after_first_epoch(run, monkeypatch, command)
    assert "resuming after step 3" in run(*command).err
    run("train", *best, "--out", tmp_path / "whole")
    assert snapshot(tmp_path / "broken") == snapshot(tmp_path / "whole")


def test_balance_gives_a_rare_label_its_share_of_the_loss(model, run, tmp_path):
    rows = [{"text": f"plan {n}", "votes": ["common"] * 9 + ["rare"]} for n in range(20)]
    flags = [*tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", rows)), "--recipe", "quick", "--no-calibrate"]
    for name, share in (("--balance", 0.5), ("--no-balance", 0.1)):
        run("train", *flags, name, "--out", tmp_path / name)
        assert stance.load(tmp_path / name).predict("", "plan 3").probabilities["rare"] == pytest.approx(
            share, abs=0.01
        )


def test_a_study_takes_a_recipe_and_compares_before_the_temperature(best, run, tmp_path):
    command = ["study", *best, "--recipe", "quick", "--no-words", "--seed", 1, "--json", "--out"]
    found, raw = (json.loads(run(*command, tmp_path / name, name).out) for name in ("--calibrate", "--no-calibrate"))
    assert [(r["approach"], r["chunk"]) for r in found["runs"]] == [
        (a, True) for a in ("baseline", "baseline-matched", "soft")
    ]
    assert found["runs"][2]["metrics"]["cross_entropy"] != raw["runs"][2]["metrics"]["cross_entropy"]
    assert_holds(*([c for c in r["comparisons"] if c["metric"] != "entropy_correlation"] for r in (found, raw)))


def test_one_line_points_to_best_and_another_language_to_another_start(flags, run, refused, tmp_path, monkeypatch):
    assert run("train", *flags, "--out", tmp_path / "a").err.count("--recipe best") == 1
    assert "--fit-head" in refused("train", *flags, "--no-fine-tune", "--out", tmp_path / "b")
    result = run("train", *flags, "--language", "it", "--model", "deberta-nli", "--out", tmp_path / "a", status=2)
    assert f"deberta-nli knows English alone. For the language 'it', give --model {MULTILINGUAL}" in result.err


def test_a_weighted_example_weighs_more_even_alone_in_its_batch(still_model):
    [plain] = random_examples([12])
    (loss, _), (weighted, _) = (
        gradient(still_model, [e], FP32) for e in (plain, plain._replace(target=5 * plain.target))
    )
    assert weighted == pytest.approx(5 * loss)


def test_flags_that_do_nothing_or_unmatch_the_baseline_are_named(best, run, tmp_path):
    assert (
        "these do nothing: --epochs --batch-size --lr"
        in run("train", *best, "--recipe", "quick", "--out", tmp_path / "a").err
    )
    study = ["study", *best, "--approaches", "baseline-matched", "multi", "--seed", 1, "--out", tmp_path / "b"]
    assert "--batch-by votes levels them" in run(*study).err


def test_multi_and_soft_fit_the_same_last_layer(best, run, tmp_path):
    for approach in ("multi", "soft"):
        run("train", *best, "--recipe", "quick", "--approach", approach, "--out", tmp_path / approach)
    assert_close(*(load_encoder(tmp_path / name, 3).classifier.state_dict() for name in ("multi", "soft")))


def test_the_frozen_half_reads_each_passage_once_and_changes_no_loss(best, run, tmp_path, monkeypatch, each_processor):
    real, read = Layer.forward, []
    monkeypatch.setattr(Layer, "forward", lambda self, x, *a, **k: read.append(len(x)) or real(self, x, *a, **k))
    run("train", *best, "--out", tmp_path / "kept")
    with_kept = sum(read)
    monkeypatch.setattr("stance.runs.recipe.MOST_KEPT_BYTES", 0)
    run("train", *best, "--out", tmp_path / "plain")
    assert_holds(*(read_jsonl(tmp_path / name / "log.jsonl") for name in ("kept", "plain")), within=1e-4)
    assert with_kept < 0.8 * (sum(read) - with_kept)


@pytest.mark.parametrize("rate", [1e-4, 0.003, 0.03])
def test_best_is_never_behind_quick_on_validation(best, run, tmp_path, rate):
    for name in ("quick", "best"):
        run("train", *best, "--recipe", name, "--lr", rate, "--epochs", 6, "--out", tmp_path / name)
    quick, tuned = (stance.evaluate(tmp_path / name, split="val")["cross_entropy"] for name in ("quick", "best"))
    assert tuned <= quick + 1e-4


def test_fine_tuning_is_kept_where_it_gains(model, run, tmp_path):
    flags = tiny_flags(model, write_jsonl(tmp_path / "d.jsonl", tiny_rows(300)))
    for name in ("quick", "best"):
        more = ["--recipe", name, "--no-words", "--no-freeze-lower-half", "--no-freeze-words", "--epochs", 4]
        run("train", *flags, *more, "--out", tmp_path / name)
    quick, tuned = (stance.evaluate(tmp_path / name)["cross_entropy"] for name in ("quick", "best"))
    assert record_of(tmp_path / "best")["best"]["epoch"] > 0 and tuned < quick - 0.02
