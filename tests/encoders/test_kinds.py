"""What is particular to DeBERTa-v3 and ModernBERT, and what every kind must do."""

import json
import os
import shutil
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stance.console import InputError
from stance.encoders import modernbert
from stance.paper import kernels
from stance.paper.attention import Packed
from stance.paper.hardware import Hardware
from stance.paper.loop import vote_loss
from stance.paper.pretrained import save_weights
from tests.helpers import (
    CPU,
    FP32,
    edit_json,
    gradient,
    load_encoder,
    random_examples,
    random_passages,
    snapshot,
    stop_after_first_epoch,
    tiny_flags,
    tiny_model,
)

KINDS = ["bert", "roberta", "distilbert", "deberta-v2", "modernbert"]


class Operations(TorchDispatchMode):
    """Each one's name, and its tensors' shapes, devices and number formats."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        result = function(*arguments, **options or {})
        self.calls.append((str(function), [x for x in tree_leaves((arguments, result)) if torch.is_tensor(x)], options))
        return result


@pytest.mark.parametrize("kind", KINDS)
def test_filler_groups_and_convolutions_change_no_gradient(kind, tmp_path, monkeypatch):
    folder, examples = tiny_model(tmp_path, kind, dropout=0.0, positions=300), random_examples([12, 250, 2, 19, 130, 7])
    monkeypatch.setattr(kernels, "PREFERS_ONEDNN", False)
    alone = gradient(folder, examples, Hardware(CPU, "fp32", 1))
    monkeypatch.setattr(kernels, "PREFERS_ONEDNN", True)
    assert_close(gradient(folder, examples, FP32), alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "modernbert"])
def test_in_bf16_plain_products_or_torchs_kernel_give_fp32s_gradient(kind, each_processor, tmp_path):
    folder, examples = tiny_model(tmp_path, kind, dropout=0.0, positions=300), random_examples([250, 130, 70])
    _, exact = gradient(folder, examples, FP32)
    with Operations() as seen:
        _, mixed = gradient(folder, examples, Hardware(CPU, "bf16"))
    assert any(name.startswith("aten.bmm") for name, _, _ in seen.calls) == each_processor
    assert (mixed - exact).norm() / exact.norm() < 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_on_sentences_takes_few_operations_of_few_shapes(kind, tmp_path):
    model, generator, shapes, counts = (
        load_encoder(tiny_model(tmp_path, kind), 3, 0).eval(),
        np.random.default_rng(0),
        [],
        set(),
    )
    for number in range(30):
        with Hardware(CPU, "bf16").autocast(), Operations() as seen:
            model(Packed(random_passages([64, *generator.integers(20, 60, 29 + number % 3)]), CPU))
        shapes += [(name, *(x.shape for x in tensors)) for name, tensors, _ in seen.calls if "mm" in name]
        counts.add(len(seen.calls))
    assert max(counts) < 500 and len(set(shapes)) < 45


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["flash", "groups", "mps"])
def test_off_the_cpu_every_tensor_is_on_the_device_and_none_is_float64(kind, way, tmp_path, monkeypatch):
    """On the meta device, which takes a GPU's way, and on which nothing can be read back."""
    monkeypatch.setattr(torch.backends.cuda, "can_use_flash_attention", lambda call: way == "flash")
    monkeypatch.setattr(torch.Tensor, "is_mps", way == "mps")
    if way == "mps":
        monkeypatch.delattr(F, "scaled_dot_product_attention")
    monkeypatch.setattr("stance.paper.attention.compiles_each_shape", lambda device, in_attention: way == "mps")
    model, counts = load_encoder(tiny_model(tmp_path, kind, positions=300), 3, 0), []
    model.to("meta", torch.float32 if way == "mps" else torch.bfloat16)
    for copies in (2, 20):
        model.zero_grad()
        batch = Packed(random_passages([260, 140, 9] * copies), torch.device("meta"))
        with Operations() as seen:
            vote_loss(model(batch), torch.ones(3 * copies, 3, device="meta")).backward()
        for name, tensors, _ in seen.calls:
            assert "_to_copy" in name or len({x.device for x in tensors if x.ndim}) <= 1, name
            assert not any(x.is_meta and x.dtype == torch.float64 for x in tensors), name
        counts.append(len(seen.calls))
    windows = {options.get("window_size_left") for name, _, options in seen.calls if "flash_attention_forward" in name}
    assert counts[0] == counts[1] and (8 in windows) == (kind == "modernbert" and way == "flash")
    assert bool(windows) == (way == "flash" and kind != "deberta-v2")


@pytest.mark.parametrize("by_products", [False, True])
def test_a_window_equals_whole_attention_under_its_mask_and_grows_with_the_length(
    by_products, each_processor, monkeypatch
):
    monkeypatch.setattr("stance.paper.attention.fused_attention_pays", lambda q, rate: not by_products)
    batch = Packed(random_passages([50, 3, 21]), CPU)
    torch.manual_seed(0)
    q, k, v = inputs = torch.randn(3, len(batch.ids), 2, 8, requires_grad=True)
    place = torch.arange(len(batch.ids))
    allowed = ((place[:, None] - place).abs() <= 8) & (
        modernbert.sequence_of(batch)[:, None] == modernbert.sequence_of(batch)
    )
    plain = F.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v)), allowed).transpose(0, 1)
    windowed = modernbert.window_attention(q, k, v, modernbert.window_mask(batch, 8), 0.0)
    assert_close(windowed, plain)
    assert_close(
        torch.autograd.grad(windowed.square().sum(), inputs), torch.autograd.grad(plain.square().sum(), inputs)
    )
    with torch.no_grad():
        nearby = batch.groups.attend(partial(modernbert.attend_nearby, reach=8, rate=0.0), q, k, v)
    assert_close(nearby[:74], plain[:74])
    scores = [modernbert.window_mask(Packed(random_passages([length]), CPU), 64).numel() for length in (1024, 4096)]
    assert scores[1] == 4 * scores[0]


def test_modernberts_settings_are_read_under_their_old_and_new_names(tmp_path):
    new = json.loads((tiny_model(tmp_path, "modernbert") / "config.json").read_text())
    new["rope_parameters"]["sliding_attention"]["rope_theta"] = 77.0
    new["layer_types"] = ["full_attention", "sliding_attention"] * 2
    old = {key: value for key, value in new.items() if key not in ("layer_types", "rope_parameters")}
    for config in (new, old | {"global_attn_every_n_layers": 2, "local_rope_theta": 77.0}):
        (tmp_path / "config.json").write_text(json.dumps(config))
        layers = load_encoder(tmp_path, 3, 0).layers
        assert [(layer.is_local, layer.base) for layer in layers] == [(False, 160_000), (True, 77)] * 2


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
        ({"model_type": "longformer"}, "'longformer'.*DebertaV2, ModernBert"),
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
