import json
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from stance import InputError, training
from stance.batching import epoch_batches, micro_batches
from stance.config import Settings
from stance.data.documents import Document
from stance.hardware import Hardware, choose_hardware
from stance.perspectives import targets, training_examples
from stance.predict import chunk_probabilities, pool_chunks
from stance.pretrained import load_encoder
from stance.training import initial_state, learning_rate, train, validation_steps
from tests.helpers import gradient, random_examples, random_passages, read_jsonl

CPU, LABELS = torch.device("cpu"), ["against", "neutral", "pro"]
FP32 = Hardware(CPU, "fp32")
CLEAR, TIED = Document("1", "q", "a", ("pro", "neutral", "pro")), Document("2", "q", "b", ("pro", "against"))


@pytest.mark.parametrize(
    "approach, clear, tied",
    [
        ("baseline", [[0, 0, 1]], []),
        ("multi", [[0, 1, 0], [0, 0, 1], [0, 0, 1]], [[1, 0, 0], [0, 0, 1]]),
        ("soft", [[0, 1, 2]], [[1, 0, 1]]),
        ("disputed", [[0, 0, 1]], [[1, 0, 0], [0, 0, 1]]),
    ],
)
def test_each_approach_makes_its_targets(approach, clear, tied):
    found = [[t.tolist() for t in targets(d, LABELS, Settings(approach=approach))] for d in (CLEAR, TIED)]
    assert found == [clear, tied]


def test_the_seed_breaks_a_tie_among_the_top_labels():
    chosen = {
        targets(TIED, LABELS, Settings(approach="baseline", break_ties=True, seed=s))[0].argmax() for s in range(20)
    }
    assert chosen == {0, 2}


def test_soft_has_the_loss_and_gradient_of_multi(still_model):
    passages = random_passages([20, 9, 31])
    soft, multi = (
        training_examples([CLEAR, TIED], [passages[:2], passages[2:]], LABELS, Settings(approach=approach))
        for approach in ("soft", "multi")
    )
    assert (len(soft), len(multi)) == (3, 8)
    assert_close(gradient(still_model, soft, FP32), gradient(still_model, multi, FP32), atol=1e-6, rtol=1e-4)


def test_eight_rows_at_once_and_as_3_3_2_give_the_same_gradient(still_model):
    examples = random_examples([10] * 8)
    assert [part.stop for part in micro_batches([e.passage for e in examples], 30)] == [3, 6, 8]
    in_parts = gradient(still_model, examples, Hardware(CPU, "fp32", 30), steps=2)
    assert_close(in_parts, gradient(still_model, examples, FP32), atol=1e-6, rtol=1e-4)


def test_batches_count_votes_and_hold_each_example_once():
    votes = np.full(100, 3)
    batches = epoch_batches(votes, 32, seed=1, epoch=0)
    assert sorted(np.concatenate(batches)) == list(range(100))
    assert len(batches) == len(epoch_batches(np.ones(300), 32, 1, 0)) == 10
    assert {len(batch) for batch in batches[:-1]} == {10, 11}
    assert batches[0].tolist() != epoch_batches(votes, 32, 1, 1)[0].tolist()
    assert [len(batch) for batch in epoch_batches(np.full(3, 50), 32, 1, 0)] == [1, 1, 1]


def test_the_rate_warms_up_for_6_per_cent_then_decays():
    assert [learning_rate(step, 100, 1.0) for step in (0, 5, 6, 53, 99)] == pytest.approx([1 / 6, 1, 1, 0.5, 1 / 94])
    assert learning_rate(0, 1, 1.0) == 1


@pytest.mark.parametrize(
    "max_steps, expected", [(None, [3, 6, 9, 12]), (10, [2, 5, 7, 10]), (2, [1, 2]), (40, [10, 20, 30, 40])]
)
def test_validation_comes_at_even_intervals(max_steps, expected):
    assert validation_steps(random_examples([5] * 6), Settings(batch_size=6, max_steps=max_steps)) == expected


def test_the_loop_is_plain_adamw_with_clipping(still_model):
    from stance.batching import pack

    examples, settings = random_examples([12, 30, 7, 19]), Settings(epochs=3, lr=1e-3)
    state, plain = initial_state(load_encoder(still_model, 3, 0), FP32), load_encoder(still_model, 3, 0)
    list(train(state, examples, [([examples[0].passage], examples[0].target)], settings, FP32))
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
    real, seen = training.update_weights, []

    def watched(state):
        before = state.model.pooler.weight.clone()
        stepped = real(state)
        seen.append(
            (stepped, not torch.equal(before, state.model.pooler.weight), state.optimizer.param_groups[0]["lr"])
        )
        return stepped

    monkeypatch.setattr(training, "update_weights", watched)
    list(islice(train(state, examples, [], Settings(max_steps=50, lr=0.003), hardware), 2))
    skipped = len(seen) - 2
    assert skipped > 0 and seen == [(False, False, 0.001)] * skipped + [(True, True, 0.001), (True, True, 0.002)]
    assert state.scaler.get_scale() == (2.0 ** (24 - skipped) if precision == "fp16" else 1)
    assert all(moments["step"] == 2 for moments in state.optimizer.state.values())


def test_a_loss_that_stays_nan_stops_the_run_with_the_weights_unspoilt(model):
    state = initial_state(load_encoder(model, 3, 0), FP32)
    state.model.classifier.register_forward_hook(lambda *call: call[2] * torch.nan)
    with pytest.raises(InputError, match="stays NaN at step 1"):
        next(train(state, random_examples([9]), [], Settings(), FP32))
    assert all(parameter.isfinite().all() for parameter in state.model.parameters())


@pytest.mark.parametrize(
    "cuda, native, expected",
    [(True, True, "bf16"), (True, False, "fp16"), (False, True, "bf16"), (False, False, "fp32")],
)
def test_auto_precision_is_what_the_hardware_really_has(monkeypatch, cuda, native, expected):
    for name, value in {"is_available": cuda, "current_device": 0, "device_count": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or native)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert choose_hardware(Settings(device="cuda" if cuda else "cpu")).precision == expected


@pytest.mark.parametrize("approach", ["baseline", "multi", "soft", "disputed"])
def test_every_approach_learns_and_keeps_its_best_epoch(flags, tmp_path, run, approach):
    run("train", *flags, "--chunk", "--approach", approach, "--epochs", 20, "--lr", 0.005, "--out", tmp_path)
    log, record = read_jsonl(tmp_path / "log.jsonl"), json.loads((tmp_path / "run.json").read_text())
    assert len(log) == 20 and record["best"] == min(log, key=lambda line: line["val_loss"])
    assert json.loads(run("eval", tmp_path, "--split", "train", "--json").out)["accuracy"] > 0.8
    if approach in ("multi", "soft"):  # three votes each, so the mean per vote is the mean per document
        kept = json.loads(run("eval", tmp_path, "--split", "val", "--json", "--precision", "fp32").out)
        assert kept["cross_entropy"] == pytest.approx(record["best"]["val_loss"], abs=1e-5)


def test_a_200_chunk_document_is_read_in_batches_within_the_budget(model):
    encoder, sizes = load_encoder(model, 3, 0), []
    encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0].ids)))
    [found] = chunk_probabilities(encoder, [random_passages([50] * 200)], Hardware(CPU, "fp32", 256))
    assert found.shape == (200, 3) and max(sizes) == 250


def test_chunks_are_pooled_by_length_or_by_vote_in_any_order():
    chunks, passages = np.array([[0.1, 0.9], [0.6, 0.4], [0.7, 0.3]]), random_passages([60, 20, 20])
    mean = pool_chunks(chunks, passages, ["a", "b"])
    assert (mean.label, mean.confidence) == ("b", pytest.approx(0.8))
    assert mean.probabilities == pytest.approx({"a": 0.32, "b": 0.68})
    assert pool_chunks(chunks, passages, ["a", "b"], "vote").label == "a"
    for order in ([0, 1], [1, 0]):  # one chunk each: the higher mean wins, not the first chunk or the first label
        assert pool_chunks(chunks[order], [passages[i] for i in order], ["a", "b"], "vote").label == "b"
