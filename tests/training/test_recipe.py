"""The parts of `best` and `quick`, each against its plain form, and the recipes as a user meets them."""

import json
import math
import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import stance
from stance.model.batching import pack
from stance.model.deberta import Deberta, DebertaLayer
from stance.model.hardware import Hardware
from stance.model.pretrained import load_encoder
from stance.numerics import softmax
from stance.paper.documents import Document
from stance.runs.editions import MULTILINGUAL
from stance.settings import Settings
from stance.text.passages import encode_documents
from stance.text.sentences import Splitter
from stance.text.tokenizer import Tokenizer
from stance.training import loop
from stance.training.batches import epochs
from stance.training.distributed import ONE_PROCESS
from stance.training.head import logistic_regressions, soften_head
from stance.training.loop import fine_tune, initial_state
from stance.training.perspectives import DocumentExample
from stance.training.pooled import add_pooled_gradient
from stance.training.shortcuts import UsedWords
from tests.helpers import (
    CPU,
    FP32,
    assert_holds,
    gradient,
    random_examples,
    random_passages,
    read_jsonl,
    snapshot,
    stop_after_first_epoch,
    tiny_flags,
    tiny_model,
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


def test_the_fitted_layer_is_scikit_learns_on_standardised_features():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(80, 6)) * [1, 2, 3, 1, 2, 3] + 5
    votes = generator.multinomial(4, softmax(x[:, :3]))
    weight, bias = next(logistic_regressions(torch.tensor(x), torch.tensor(votes).double(), [0.3]))
    standard = (x - x.mean(0)) / x.std(0)
    theirs = LogisticRegression(C=0.3, tol=1e-9).fit(
        np.repeat(standard, 3, 0), np.tile([0, 1, 2], 80), votes.ravel() / 4
    )
    assert softmax(x @ weight.numpy().T + bias.numpy()) == pytest.approx(theirs.predict_proba(standard), abs=1e-3)


@pytest.mark.parametrize("row_length, factor", [(80.0, 1 / 16), (2.0, 1.0)])
def test_only_a_steep_last_layer_is_softened_and_its_logits_shrink_together(still_model, row_length, factor):
    model, batch = load_encoder(still_model, 3, 0), pack(random_passages([9, 14]), CPU)
    rows = row_length * F.normalize(model.classifier.weight)
    model.classifier.load_state_dict({"weight": rows, "bias": torch.tensor([3.0, 0.0, -1.0])})
    before = model(batch)
    soften_head(model)
    assert_close(model(batch), factor * before)


def test_fine_tuning_starts_from_the_softened_layer_and_epoch_0_keeps_the_fitted_one(best, run, tmp_path, monkeypatch):
    monkeypatch.setattr("stance.training.head.STEEPEST", 1e-6)
    logs = []
    for flag in ("--soften-head", "--no-soften-head"):
        run("train", *best, flag, "--lr", 1e-12, "--out", tmp_path / flag)
        logs.append([line["val_loss"] for line in read_jsonl(tmp_path / flag / "log.jsonl")])
    fitted = logs[1][0]
    assert fitted != pytest.approx(math.log(3), abs=1e-3)
    assert logs == [pytest.approx([fitted, math.log(3), math.log(3)], abs=1e-4), pytest.approx([fitted] * 3, abs=1e-4)]


@pytest.mark.parametrize("batch_by, documents", [("chunks", 2), ("votes", 4), ("examples", 12)])
def test_a_batch_of_whole_documents_is_counted_as_asked(batch_by, documents):
    examples = [DocumentExample(random_passages([5] * 6), np.ones(3), 3)] * 24
    batches = next(epochs(examples, Settings(batch_size=12, batch_by=batch_by)))
    assert {len(batch) for batch in batches} == {documents}


@pytest.mark.parametrize("budget", [None, 45, 1])
def test_the_pooled_gradient_is_that_of_each_documents_mean_logits_within_any_budget(
    still_model, budget, each_processor
):
    passages, hardware = random_passages([20, 9, 31, 12, 30, 7]), Hardware(CPU, "fp32", budget)
    documents = [passages[:3], passages[3:4], passages[4:]]
    examples = [
        DocumentExample(chunks, e.target, 3) for chunks, e in zip(documents, random_examples([5] * 3), strict=True)
    ]
    state, plain, sizes = initial_state(load_encoder(still_model, 3, 0), hardware), load_encoder(still_model, 3, 0), []
    state.model.register_forward_pre_hook(lambda _, inputs: sizes.append(sum(inputs[0].lengths)))
    loss = add_pooled_gradient(state.model, state, examples, hardware, ONE_PROCESS)

    means = [sum(p.tokens * plain(pack([p], CPU)) for p in d) / sum(p.tokens for p in d) for d in documents]
    expected = F.cross_entropy(torch.cat(means), torch.tensor(np.stack([e.target / 3 for e in examples])))
    expected.backward()
    assert_close(loss, expected.detach())
    assert_close(*([p.grad for p in model.parameters()] for model in (state.model, plain)), atol=1e-6, rtol=1e-3)
    assert max(sizes) == {None: 109, 45: 37, 1: 31}[budget]


def test_training_only_the_used_words_gives_the_whole_tables_weights_and_reads_every_word(model):
    examples, settings, found = random_examples([12, 9, 7]), Settings(batch_size=3, max_steps=99, lr=0.01), []
    for shortens in (True, False):
        encoder = load_encoder(model, 3, 0)
        every_word = torch.arange(len(encoder.word.weight))
        if shortens:
            encoder.word = UsedWords(encoder.word.weight, [example.passage for example in examples])
            assert len(encoder.word.weight) <= 28
        list(islice(fine_tune(initial_state(encoder, FP32), examples, [], settings, FP32), 5))
        found.append((encoder.word(every_word), encoder.state_dict()["word.weight"]))
    assert_close(*found, atol=1e-5, rtol=0)
    assert not torch.equal(found[0][0], load_encoder(model, 3, 0).word.weight)


def test_best_prints_its_flags_and_those_flags_are_all_that_it_is(best, run, tmp_path):
    printed = run("train", *best, "--out", tmp_path / "a").err
    spelt = re.search(r"--recipe best sets ((\S*\s)+?--freeze-lower-half)", printed)[1].split()
    assert "--no-dropout" in spelt and "--lr" not in spelt and "this was the paper's" not in printed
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


@pytest.mark.parametrize("recipe, format", [("best", 3), ("quick", 2)])
def test_transformers_gives_our_probabilities_in_the_recorded_order_and_temperature(
    best, run, tmp_path, recipe, format
):
    run("train", *best, "--recipe", recipe, "--no-words", "--out", tmp_path)
    record, query, text = record_of(tmp_path), "plan 1?", "The town is very good."
    assert record["format"] == format and record["text_first"] and record["temperature"] != 1
    logits = AutoModelForSequenceClassification.from_pretrained(tmp_path)(
        **AutoTokenizer.from_pretrained(tmp_path)(text, query, return_tensors="pt")
    ).logits
    found = stance.load(tmp_path).predict(query, text)
    assert list(found.probabilities.values()) == pytest.approx(
        (logits[0] / record["temperature"]).softmax(0).tolist(), abs=1e-5
    )
    assert found.chunks[0].probabilities == pytest.approx(found.probabilities)


def test_with_the_text_first_the_text_is_cut_and_never_the_query(model):
    tokenizer, settings = Tokenizer(model / "tokenizer.json"), Settings(text_first=True, max_length=16)
    [[passage]] = encode_documents(
        [Document("", "toll plan?", "good " * 40)], tokenizer, Splitter("rules", "en"), settings
    )
    words = [tokenizer.backend.id_to_token(id) for id in passage.ids]
    assert words == ["[CLS]", *["good"] * 10, "[SEP]", "toll", "plan", "?", "[SEP]"] and passage.first_segment == 12


def test_quick_reads_each_passage_once_and_leaves_the_encoder_alone(best, run, tmp_path, monkeypatch):
    real, read = Deberta.summaries, []
    monkeypatch.setattr(Deberta, "summaries", lambda self, batch: read.extend(batch.lengths) or real(self, batch))
    run("train", *best, "--recipe", "quick", "--approach", "multi", "--max-length", 64, "--out", tmp_path)
    assert len(read) == 34 and record_of(tmp_path)["steps"] == 0
    before, after = (load_encoder(folder, 3, 0).layers.state_dict() for folder in (best[1], tmp_path))
    assert_close(before, after, atol=0, rtol=0)


@pytest.mark.parametrize("more", [[], ["--pool-logits"], ["--recipe", "quick"]])
def test_the_recorded_loss_is_evals_and_calibration_never_raises_it(best, run, tmp_path, more):
    run("train", *best, *more, "--no-words", "--no-calibrate", "--out", tmp_path / "raw")
    run("train", *best, *more, "--no-words", "--out", tmp_path / "calibrated")
    raw, calibrated = (
        stance.evaluate(tmp_path / name, split="val", precision="fp32") for name in ("raw", "calibrated")
    )
    assert raw["cross_entropy"] == pytest.approx(record_of(tmp_path / "raw")["best"]["val_loss"], abs=1e-4)
    assert calibrated["cross_entropy"] <= raw["cross_entropy"] and calibrated["f1"] == raw["f1"]


def test_fine_tuning_that_does_harm_keeps_its_start(best, run, tmp_path):
    assert "holds epoch 0" in run("train", *best, "--lr", 5, "--out", tmp_path / "spoilt").out
    run("train", *best, "--no-fine-tune", "--out", tmp_path / "start")
    assert (tmp_path / "spoilt/model.safetensors").read_bytes() == (tmp_path / "start/model.safetensors").read_bytes()


@pytest.mark.parametrize("pooling", ["--pool-logits", "--no-pool-logits"])
def test_best_resumes_from_its_fitted_layer_and_from_an_epoch(best, run, tmp_path, monkeypatch, pooling):
    best = [*best, pooling]
    command = ["train", *best, "--out", tmp_path / "broken"]
    with monkeypatch.context() as patch:
        patch.setattr(loop, "validation_loss", lambda *_: math.nan)
        assert "the last good state is kept" in run(*command, status=2).err
    with monkeypatch.context() as patch:
        patch.setattr("stance.runs.fitting.fit_head", None)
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
    assert record_of_study(tmp_path / "--calibrate")["format"] == 2


def record_of_study(folder):
    return json.loads((folder / "study.json").read_text())


def test_one_line_points_to_best_and_another_language_to_another_start(flags, run, refused, tmp_path, monkeypatch):
    assert run("train", *flags, "--out", tmp_path / "a").err.count("--recipe best") == 1
    assert record_of(tmp_path / "a")["format"] == 1
    assert "--fit-head" in refused("train", *flags, "--no-fine-tune", "--out", tmp_path / "b")
    result = run(
        "train",
        "--data",
        tmp_path / "none.csv",
        "--recipe",
        "best",
        "--language",
        "it",
        "--model",
        "deberta-nli",
        "--out",
        tmp_path / "b",
        status=2,
    )
    assert f"deberta-nli knows English alone. For the language 'it', give --model {MULTILINGUAL}" in result.err


def test_a_weighted_example_weighs_more_even_alone_in_its_batch(still_model):
    [plain] = random_examples([12])
    (loss, _), (weighted, _) = (
        gradient(still_model, [e], FP32) for e in (plain, replace(plain, target=5 * plain.target))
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
    real, read = DebertaLayer.forward, []
    monkeypatch.setattr(DebertaLayer, "forward", lambda self, x, *a, **k: read.append(len(x)) or real(self, x, *a, **k))
    run("train", *best, "--out", tmp_path / "kept")
    with_kept = sum(read)
    monkeypatch.setattr("stance.training.frozen_half.MOST_KEPT_BYTES", 0)
    run("train", *best, "--out", tmp_path / "plain")
    assert_holds(*(read_jsonl(tmp_path / name / "log.jsonl") for name in ("kept", "plain")), within=1e-4)
    assert with_kept < 0.75 * (sum(read) - with_kept)
