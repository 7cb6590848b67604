import json
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import stance
from stance import InputError
from stance.paper import loop
from stance.paper.attention import Packed
from stance.paper.experiment import run_experiment
from stance.paper.hardware import Hardware
from stance.paper.loop import epochs, fine_tune, initial_state, learning_rate, validation_steps
from stance.paper.perspectives import Plan
from stance.recipes.settings import Settings
from stance.tables.corpus import load_corpus
from tests.helpers import CPU, FP32, gradient, load_encoder, random_examples, read_jsonl


def test_eight_rows_at_once_and_as_3_3_2_give_the_same_gradient(still_model):
    examples = random_examples([10] * 8)
    assert [part.stop for part in Hardware(CPU, "fp32", 30).micro_batches({}, [e.passage for e in examples])] == [
        3,
        6,
        8,
    ]
    in_parts = gradient(still_model, examples, Hardware(CPU, "fp32", 30), steps=2)
    assert_close(in_parts, gradient(still_model, examples, FP32), atol=1e-6, rtol=1e-4)


def test_the_rate_warms_up_for_6_per_cent_then_decays():
    assert [learning_rate(step, 100, 1.0) for step in (0, 5, 6, 53, 99)] == pytest.approx([1 / 6, 1, 1, 0.5, 1 / 94])
    assert learning_rate(0, 1, 1.0) == 1


def test_the_loop_is_plain_adamw_with_clipping(still_model):
    examples, settings = random_examples([12, 30, 7, 19]), Settings(epochs=3, lr=1e-3)
    state, plain = initial_state(load_encoder(still_model, 3, 0), FP32), load_encoder(still_model, 3, 0)
    list(fine_tune(state, Plan(settings, examples, [([examples[0].passage], examples[0].target)]), FP32))
    optimizer, batch = torch.optim.AdamW(plain.parameters(), weight_decay=0), Packed([e.passage for e in examples], CPU)
    for rate in (1e-3, 1e-3, 5e-4):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            plain(batch), torch.tensor(np.stack([e.target / 3 for e in examples]))
        ).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
        optimizer.step()
    assert_close(state.model(batch), plain(batch), atol=1e-5, rtol=0)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_gives_nearly_the_fp32_gradient(still_model, precision):
    examples = random_examples([12, 64, 2, 19])
    (_, exact), (_, mixed) = (gradient(still_model, examples, Hardware(CPU, p)) for p in ("fp32", precision))
    assert 0 < (mixed - exact).norm() / exact.norm() < 0.05


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_skipped_step_moves_neither_the_weights_nor_the_schedule(model, precision, monkeypatch):
    hardware, examples = Hardware(CPU, precision), random_examples([12, 30])
    state = initial_state(load_encoder(model, 3, 0), hardware)
    if precision == "fp16":
        state.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)  # a real overflow
    else:
        spoil = iter([torch.inf])
        state.model.classifier.bias.register_hook(lambda grad: grad + next(spoil, 0))
    real, seen = loop.add_gradient, []

    def watched(*arguments):
        seen.append((state.model.pooler.weight.sum().item(), state.optimizer.param_groups[0]["lr"]))
        return real(*arguments)

    monkeypatch.setattr(loop, "add_gradient", watched)
    list(islice(fine_tune(state, Plan(Settings(max_steps=50, lr=0.003), examples, []), hardware), 2))
    skipped = len(seen) - 2
    assert skipped > 0 and seen[:-1] == [(seen[0][0], 0.001)] * (skipped + 1)
    assert seen[-1][0] != seen[0][0] and seen[-1][1] == 0.002
    assert state.scaler.get_scale() == (2.0 ** (24 - skipped) if precision == "fp16" else 1)
    assert all(moments["step"] == 2 for moments in state.optimizer.state.values())


def test_a_loss_that_stays_nan_stops_the_run_with_the_weights_unspoilt(model):
    state = initial_state(load_encoder(model, 3, 0), FP32)
    state.model.classifier.register_forward_hook(lambda *call: call[2] * torch.nan)
    with pytest.raises(InputError, match="stays NaN at step 1"):
        next(fine_tune(state, Plan(Settings(), random_examples([9]), []), FP32))
    assert all(parameter.isfinite().all() for parameter in state.model.parameters())


@pytest.mark.parametrize("approach", ["baseline", "multi", "soft", "disputed"])
def test_every_approach_learns_and_keeps_its_best_epoch(flags, tmp_path, run, approach):
    steps = ["--epochs", 20, "--lr", 0.005, "--batch-size", 16 if approach in ("multi", "soft") else 8]
    run("train", *flags, "--chunk", "--approach", approach, *steps, "--out", tmp_path)
    log, record = read_jsonl(tmp_path / "log.jsonl"), json.loads((tmp_path / "run.json").read_text())
    assert len(log) == 20 and record["best"] == min(log, key=lambda line: line["val_loss"])
    assert json.loads(run("eval", tmp_path, "--split", "train", "--json").out)["accuracy"] > 0.8
    if approach in ("multi", "soft"):  # three votes each, so the mean per vote is the mean per document
        kept = json.loads(run("eval", tmp_path, "--split", "val", "--json", "--precision", "fp32").out)
        assert kept["cross_entropy"] == pytest.approx(record["best"]["val_loss"], abs=1e-5)


@pytest.mark.parametrize("loudness", [1e-3, 100.0])
def test_a_step_is_torchs_clipping_at_one_and_then_adamw(still_model, loudness):
    state, examples = initial_state(load_encoder(still_model, 3, 0), FP32), random_examples([12, 30])
    examples = [example._replace(target=loudness * example.target) for example in examples]
    _, whole = gradient(still_model, examples, FP32)
    assert (whole.norm() > 1) == (loudness > 1)
    next(fine_tune(state, Plan(Settings(max_steps=50), examples, []), FP32))
    first_moment = torch.cat([state.optimizer.state[p]["exp_avg"].flatten() for p in state.model.parameters()])
    assert_close(first_moment, 0.1 * whole / max(1, whole.norm()), atol=1e-7 * min(1, loudness), rtol=1e-4)


@pytest.mark.parametrize("has_dropout", [True, False])
def test_each_step_draws_its_own_dropout_unless_there_is_none(model, has_dropout):
    state = initial_state(load_encoder(model, 3, 0).train(has_dropout), FP32)
    list(islice(fine_tune(state, Plan(Settings(max_steps=50, lr=1e-30), random_examples([30]), []), FP32), 3))
    assert len(set(state.losses)) == (3 if has_dropout else 1)


def test_batches_count_votes_and_hold_each_example_once():
    def first_epochs(count, size):
        examples = [
            example._replace(votes=number, size=size) for number, example in enumerate(random_examples([2] * count))
        ]
        return [
            [[example.votes for example in batch] for batch in own]
            for own in islice(epochs(Plan(Settings(), examples, [])), 2)
        ]

    batches, later = first_epochs(100, 3)
    assert sorted(sum(batches, [])) == list(range(100)) and batches[0] != later[0]
    assert len(batches) == len(first_epochs(300, 1)[0]) == 10 and {len(batch) for batch in batches[:-1]} == {10, 11}
    assert [len(batch) for batch in first_epochs(3, 50)[0]] == [1, 1, 1]


@pytest.mark.parametrize(
    "max_steps, expected", [(None, [3, 6, 9, 12]), (10, [2, 5, 7, 10]), (2, [1, 2]), (40, [10, 20, 30, 40])]
)
def test_validation_comes_at_even_intervals(max_steps, expected):
    assert validation_steps(Plan(Settings(batch_size=6, max_steps=max_steps), random_examples([5] * 6), [])) == expected


def test_the_papers_one_function_gives_the_commands_weights_and_scores(model, data, checkpoint, tmp_path):
    settings = Settings(model=str(model), chunk=True, max_length=32, batch_size=16, epochs=2, lr=0.01, splitter="rules")
    row = run_experiment(load_corpus(Settings(data=str(data))).documents, settings, FP32, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()
    scores = stance.evaluate(checkpoint, device="cpu", precision="fp32")
    assert row == pytest.approx({key: scores[key] for key in row}, abs=1e-5)
