"""What is particular to DeBERTa-v3 and ModernBERT, and what every kind must do."""

import json
import os
import shutil

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from stance.errors import InputError
from stance.model import deberta, modernbert
from stance.model.batching import pack
from stance.model.hardware import Hardware
from stance.model.kernels import padded_attention
from stance.model.modernbert import read_modernbert_config
from stance.model.pretrained import load_encoder, save_weights
from tests.helpers import (
    CPU,
    edit_json,
    gradient,
    random_examples,
    random_passages,
    snapshot,
    stop_after_first_epoch,
    tiny_flags,
    tiny_model,
)


@pytest.mark.parametrize("first_only", [False, True])
def test_debertas_attention_for_a_gpu_equals_that_by_sequence(first_only):
    batch = pack(random_passages([9, 40, 2, 21, 33, 9]), CPU)
    inputs = [torch.randn(n, 2, 8, requires_grad=True) for n in (6 if first_only else 114, 114, 114)]
    tables = [torch.randn(2, 11, 8, requires_grad=True) for _ in range(2)]
    far, found = (*tables, torch.randint(11, (40, 40))), []
    for form in (deberta.by_sequence, deberta.by_length):
        out = form(*inputs, far, batch, 0.0)
        found.append((out, torch.autograd.grad(out.square().sum(), inputs + tables)))
    assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["deberta-v2", "modernbert"])
def test_off_the_cpu_the_operations_do_not_grow_with_the_sequences(kind, tmp_path, monkeypatch):
    """On the meta device, which takes the GPU's way, and on which nothing can be read back."""

    class Count(torch.overrides.TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, _, arguments=(), options=None):
            self.calls += 1
            return function(*arguments, **options or {})

    monkeypatch.setattr(modernbert, "attention", padded_attention)
    model, counts = load_encoder(tiny_model(tmp_path, kind), 3, 0).to("meta").eval(), []
    for copies in (1, 20):
        batch = pack(random_passages([60, 40, 9] * copies), torch.device("meta"))
        with Count() as count:
            assert model(batch).shape == (3 * copies, 3)
        counts.append(count.calls)
    assert counts[0] == counts[1]


@pytest.mark.parametrize("by_products", [False, True])
def test_a_window_equals_whole_attention_under_its_mask_and_grows_with_the_length(by_products, monkeypatch):
    monkeypatch.setattr(modernbert, "products_pay", lambda q: by_products)
    batch = pack(random_passages([50, 3, 21]), CPU)
    q, k, v = inputs = torch.randn(3, 74, 2, 8, requires_grad=True)
    place = torch.arange(74)
    allowed = ((place[:, None] - place).abs() <= 8) & (batch.sequences[:, None] == batch.sequences)
    plain = F.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v)), allowed).transpose(0, 1)
    windowed = modernbert.window_attention(q, k, v, modernbert.window_mask(batch, 8), 0.0)
    assert_close(windowed, plain)
    assert_close(
        torch.autograd.grad(windowed.square().sum(), inputs), torch.autograd.grad(plain.square().sum(), inputs)
    )
    scores = [modernbert.window_mask(pack(random_passages([length]), CPU), 64).numel() for length in (1024, 4096)]
    assert scores[1] == 4 * scores[0]


def test_modernberts_settings_are_read_under_their_old_and_new_names(tmp_path):
    new = json.loads((tiny_model(tmp_path, "modernbert") / "config.json").read_text())
    new["rope_parameters"]["sliding_attention"]["rope_theta"] = 77.0
    new["layer_types"] = ["full_attention", "sliding_attention"] * 2
    old = {key: value for key, value in new.items() if key not in ("layer_types", "rope_parameters")}
    config = read_modernbert_config(old | {"global_attn_every_n_layers": 2, "local_rope_theta": 77.0})
    assert config == read_modernbert_config(new) and (config.local_base, config.is_local) == (77, [False, True] * 2)


@pytest.mark.parametrize("kind", ["deberta-v2", "modernbert", "distilbert", "camembert"])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_each_kind_trains_in_each_precision_and_resumes(kind, precision, data, run, tmp_path, monkeypatch):
    command = ["train", *tiny_flags(tiny_model(tmp_path / "base", kind), data), "--precision", precision, "--out"]
    run(*command, tmp_path / "whole")
    stop_after_first_epoch(run, monkeypatch, [*command, tmp_path / "broken"])
    assert "resuming after step 6" in run(*command, tmp_path / "broken").err
    assert snapshot(tmp_path / "broken") == snapshot(tmp_path / "whole")
    examples, still = random_examples([12, 64, 2, 19]), tiny_model(tmp_path / "still", kind, dropout=0.0)
    (_, exact), (_, mixed) = (gradient(still, examples, Hardware(CPU, p)) for p in ("fp32", precision))
    assert (mixed - exact).norm() / exact.norm() < 0.05


def test_an_old_head_with_as_many_labels_is_not_taken_for_the_users(tmp_path):
    folder = tiny_model(tmp_path, "deberta-v2")
    first = load_encoder(folder, 2, 0)
    nn.init.ones_(first.classifier.weight)
    save_weights(first, folder)
    again = load_encoder(folder, 2, 1)
    assert again.classifier.weight.abs().max() < 0.1 and torch.equal(again.pooler.weight, first.pooler.weight)


@pytest.mark.parametrize(
    "change, words",
    [
        ({"model_type": "longformer"}, "'longformer'.*DeBERTa-v3, ModernBERT"),
        ({"conv_kernel_size": 3}, "conv_kernel_size is 3"),
        ({"share_att_key": False}, "share_att_key"),
    ],
)
def test_a_kind_or_a_variant_that_we_lack_is_refused_by_name(tmp_path, change, words):
    edit_json(tiny_model(tmp_path, "deberta-v2") / "config.json", lambda config: config.update(change))
    with pytest.raises(InputError, match=words):
        load_encoder(tmp_path, 3, 0)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_bin_file_is_read_if_it_holds_tensors_alone(model, flags, checkpoint, run, refused, tmp_path):
    base, tensors = shutil.copytree(model, tmp_path / "base"), load_file(model / "model.safetensors")
    (base / "model.safetensors").unlink()
    command = ["train", *flags, "--chunk", "--model", base, "--out", tmp_path / "ckpt"]
    assert "has no model.safetensors or pytorch_model.bin" in refused(*command)
    for content in (tensors | {"trap": Trap(tmp_path / "sprung")}, tensors | {"epoch": 3}, list(tensors.values())):
        torch.save(content, base / "pytorch_model.bin")
        assert "holds more than tensors" in refused(*command)
    torch.save(tensors, base / "pytorch_model.bin")
    run(*command)
    assert (tmp_path / "ckpt/model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()
