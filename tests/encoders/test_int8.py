import json
import os
from dataclasses import replace

import numpy as np
import pytest
import torch

import stance
from stance.encoders import int8
from stance.encoders.prepared import prepared
from stance.paper.inference import chunk_probabilities
from stance.paper.passages import Tokenizer
from stance.prediction import labelled_file
from stance.prediction.labelling import Labeller
from tests.helpers import FP32, load_encoder, python, random_passages, tiny_model, tiny_rows

pytestmark = pytest.mark.skipif(not int8.IS_OFFERED, reason="int8 needs AVX2 and oneDNN")


def error_of(linear, sample, x):
    """For each token, as a share of the outputs' spread."""
    with torch.no_grad():
        expected = linear(x)
        return (int8.Int8Linear(linear, sample)(x) - expected).std(1) / expected.std(1)


def test_neither_a_large_channel_nor_a_large_token_coarsens_the_rest():
    torch.manual_seed(0)
    linear, (sample, x) = torch.nn.Linear(64, 48), torch.randn(2, 100, 64)
    linear.weight.data[:, 3] = 0
    sample[:, 3] += 500
    x[:, 3] += 500
    x[7] *= 1000
    assert error_of(linear, sample, x)[np.arange(100) != 7].max() < 0.03


def test_a_token_with_no_spread_and_a_row_of_zeros_stay_finite():
    linear = torch.nn.Linear(16, 8, bias=False).requires_grad_(False)
    linear.weight[2] = 0
    assert int8.Int8Linear(linear, torch.zeros(5, 16))(torch.zeros(1, 16)).tolist() == [[0] * 8]


def test_sums_are_not_clipped_on_a_processor_without_vnni():
    """Each pair of the largest bytes meets a pair of the largest weights."""
    script = """
import torch
from stance.encoders.int8 import Int8Linear
linear = torch.nn.Linear(64, 32).requires_grad_(False)
linear.weight.copy_(torch.tensor([1.0, -1.0]).repeat(16)[:, None])
x = torch.ones(40, 64)
x[:, 0] = 0
print(float((Int8Linear(linear, torch.cat([x + 1, -x - 1]).sign())(x) / linear(x) - 1).abs().max()))
"""
    assert float(python("-c", script, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}).stdout) < 0.02


@pytest.mark.parametrize("kind", ["bert", "roberta", "deberta-v2", "modernbert"])
@pytest.mark.parametrize("attention", ["fp32", "bf16"])
def test_probabilities_are_near_fp32s_and_hardly_depend_on_the_batch(tmp_path, kind, attention, monkeypatch):
    monkeypatch.setattr("stance.paper.hardware.fastest_precision", lambda device: attention)
    folder, hardware = tiny_model(tmp_path, kind, positions=300), replace(FP32, precision="int8")
    model, documents = load_encoder(folder, 3, 0), [[own] for own in random_passages([5, 12, 30, 33, 40, 260])]
    reader = int8.quantised(prepared(model, hardware), Tokenizer(folder))
    assert isinstance(reader.layers[0].down, int8.Int8Linear) and isinstance(model.layers[0].down, torch.nn.Linear)
    found = set()
    reader.layers[0].qkv.register_forward_hook(lambda own, x, y: found.add(y.dtype))

    together = np.concatenate(chunk_probabilities(reader, documents, hardware))
    assert found == {torch.bfloat16 if attention == "bf16" else torch.float32}
    assert together == pytest.approx(np.concatenate(chunk_probabilities(model, documents, FP32)), abs=0.01)
    alone = [chunk_probabilities(reader, [document], hardware)[0] for document in documents]
    assert np.concatenate(alone) == pytest.approx(together, abs=1e-4)


def test_modernberts_windows_give_the_same_bits_wherever_a_row_lies(tmp_path):
    """A real model's next rounding to eight bits would make much of the last one."""
    folder, hardware = tiny_model(tmp_path, "modernbert", positions=300), replace(FP32, precision="int8")
    reader = int8.quantised(prepared(load_encoder(folder, 3, 0), hardware), Tokenizer(folder))
    documents, attended = [[own] for own in random_passages([5, 12, 30, 33, 140])], []
    local = next(layer for layer in reader.layers if layer.is_local)
    local.attention_out.register_forward_pre_hook(lambda own, x: attended.append(x[0]))
    for batch in [documents, *([document] for document in documents)]:
        chunk_probabilities(reader, batch, hardware)
    alone = torch.cat([rows[: len(own.ids)] for rows, [own] in zip(attended[1:], documents, strict=True)])
    assert torch.equal(alone, attended[0][: len(alone)])


def test_predict_eval_and_explain_take_it(run, checkpoint, tmp_path):
    row = tiny_rows()[3]
    plain, narrow = (
        stance.load(checkpoint, device="cpu", precision=precision).predict(row["query"], row["text"]).probabilities
        for precision in ("fp32", "int8")
    )
    assert narrow != plain and narrow == pytest.approx(plain, abs=0.01)
    flags = ["--device", "cpu", "--precision", "int8", "--json"]
    assert json.loads(run("eval", checkpoint, *flags).out)["documents"]
    (tmp_path / "text.txt").write_text(row["text"])
    assert json.loads(run("explain", checkpoint, tmp_path / "text.txt", "--query", row["query"], *flags).out)


def test_label_resumes_to_the_same_file_and_mixes_no_precisions(run, refused, checkpoint, data, tmp_path, monkeypatch):
    command = ["label", checkpoint, data, "--device", "cpu", "--micro-batch-tokens", 64, "--out"]
    run(*command, tmp_path / "whole.csv", "--precision", "int8")
    label_block, blocks = Labeller.label_block, iter(range(3))

    def dying(self, pairs):
        if next(blocks, None) is None:
            raise KeyboardInterrupt
        return label_block(self, pairs)

    with monkeypatch.context() as patch:
        patch.setattr(Labeller, "label_block", dying)
        patch.setattr(labelled_file, "SYNC_EVERY_SECONDS", 0)
        run(*command, tmp_path / "out.csv", "--precision", "int8", status=130)
    assert "--precision was int8, now fp32" in refused(*command, tmp_path / "out.csv", "--precision", "fp32")
    assert "resuming after row" in run(*command, tmp_path / "out.csv", "--precision", "int8").err
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_training_another_device_and_another_processor_refuse_it(refused, checkpoint, model, data, monkeypatch):
    assert "--precision" in refused("train", "--model", model, "--data", data, "--precision", "int8")
    with pytest.raises(stance.InputError, match="precision"):
        stance.train(data, model=str(model), precision="int8")
    with pytest.raises(stance.InputError, match="is for a CPU, not for meta"):
        int8.quantised(load_encoder(model, 3, 0).to("meta"), Tokenizer(model))
    monkeypatch.setattr(int8, "IS_OFFERED", False)
    assert "AVX2" in refused("eval", checkpoint, "--device", "cpu", "--precision", "int8")
