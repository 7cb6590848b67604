import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from stance import InputError
from stance.model.batching import micro_batches, pack
from stance.model.hardware import Hardware
from stance.model.pretrained import load_encoder
from stance.settings import Settings
from stance.training import loop
from stance.training.distributed import ONE_PROCESS
from stance.training.loop import add_gradient, fine_tune, initial_state, learning_rate, update_weights
from stance.training.perspectives import DocumentExample
from tests.helpers import CPU, FP32, gradient, random_examples, read_jsonl


def test_eight_rows_at_once_and_as_3_3_2_give_the_same_gradient(still_model):
    examples = random_examples([10] * 8)
    assert [part.stop for part in micro_batches([e.passage for e in examples], 30)] == [3, 6, 8]
    in_parts = gradient(still_model, examples, Hardware(CPU, "fp32", 30), steps=2)
    assert_close(in_parts, gradient(still_model, examples, FP32), atol=1e-6, rtol=1e-4)


def test_the_rate_warms_up_for_6_per_cent_then_decays():
    assert [learning_rate(step, 100, 1.0) for step in (0, 5, 6, 53, 99)] == pytest.approx([1 / 6, 1, 1, 0.5, 1 / 94])
    assert learning_rate(0, 1, 1.0) == 1


def test_the_loop_is_plain_adamw_with_clipping(still_model):
    examples, settings = random_examples([12, 30, 7, 19]), Settings(epochs=3, lr=1e-3)
    state, plain = initial_state(load_encoder(still_model, 3, 0), FP32), load_encoder(still_model, 3, 0)
    list(fine_tune(state, examples, [DocumentExample([examples[0].passage], examples[0].target, 3)], settings, FP32))
    optimizer, batch = torch.optim.AdamW(plain.parameters(), weight_decay=0), pack([e.passage for e in examples], CPU)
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
    real, seen = loop.update_weights, []

    def watched(state):
        before = state.model.pooler.weight.clone()
        stepped = real(state)
        seen.append(
            (stepped, not torch.equal(before, state.model.pooler.weight), state.optimizer.param_groups[0]["lr"])
        )
        return stepped

    monkeypatch.setattr(loop, "update_weights", watched)
    list(islice(fine_tune(state, examples, [], Settings(max_steps=50, lr=0.003), hardware), 2))
    skipped = len(seen) - 2
    assert skipped > 0 and seen == [(False, False, 0.001)] * skipped + [(True, True, 0.001), (True, True, 0.002)]
    assert state.scaler.get_scale() == (2.0 ** (24 - skipped) if precision == "fp16" else 1)
    assert all(moments["step"] == 2 for moments in state.optimizer.state.values())


def test_a_loss_that_stays_nan_stops_the_run_with_the_weights_unspoilt(model):
    state = initial_state(load_encoder(model, 3, 0), FP32)
    state.model.classifier.register_forward_hook(lambda *call: call[2] * torch.nan)
    with pytest.raises(InputError, match="stays NaN at step 1"):
        next(fine_tune(state, random_examples([9]), [], Settings(), FP32))
    assert all(parameter.isfinite().all() for parameter in state.model.parameters())


@pytest.mark.parametrize("approach", ["baseline", "multi", "soft", "disputed"])
def test_every_approach_learns_and_keeps_its_best_epoch(flags, tmp_path, run, approach):
    run("train", *flags, "--chunk", "--approach", approach, "--epochs", 20, "--lr", 0.005, "--out", tmp_path)
    log, record = read_jsonl(tmp_path / "log.jsonl"), json.loads((tmp_path / "run.json").read_text())
    assert len(log) == 20 and record["best"] == min(log, key=lambda line: line["val_loss"])
    assert json.loads(run("eval", tmp_path, "--split", "train", "--json").out)["accuracy"] > 0.8
    if approach in ("multi", "soft"):  # three votes each, so the mean per vote is the mean per document
        kept = json.loads(run("eval", tmp_path, "--split", "val", "--json", "--precision", "fp32").out)
        assert kept["cross_entropy"] == pytest.approx(record["best"]["val_loss"], abs=1e-5)


@pytest.mark.parametrize("loudness", [1e-3, 100.0])
def test_a_step_is_torchs_clipping_at_one_and_then_adamw(still_model, loudness):
    state, examples = initial_state(load_encoder(still_model, 3, 0), FP32), random_examples([12, 30])
    add_gradient(state.model, state, examples, FP32, ONE_PROCESS)
    gradient = torch.cat([p.grad.mul_(loudness).flatten() for p in state.model.parameters()])
    assert (gradient.norm() > 1) == (loudness > 1) and update_weights(state)
    first_moment = torch.cat([state.optimizer.state[p]["exp_avg"].flatten() for p in state.model.parameters()])
    assert_close(first_moment, 0.1 * gradient / max(1, gradient.norm()), atol=0, rtol=1e-4)


@pytest.mark.parametrize("has_dropout", [True, False])
def test_each_step_draws_its_own_dropout_unless_there_is_none(model, has_dropout):
    state = replace(initial_state(load_encoder(model, 3, 0).eval(), FP32), has_dropout=has_dropout)
    list(islice(fine_tune(state, random_examples([30]), [], Settings(max_steps=50, lr=1e-30), FP32), 3))
    assert len(set(state.losses)) == (3 if has_dropout else 1)
