import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from stance.paper import kernels
from stance.paper.attention import Packed, attend, attention, like_lengths
from tests.helpers import CPU, random_passages


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_its_rate_in_all_four_lanes_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    out = kernels.Dropout(rate)(torch.ones(250_001, 4))
    assert (out == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.004)
    assert out.mean().item() == pytest.approx(1, abs=0.004)
    assert_close(torch.corrcoef(out.T), torch.eye(4), atol=0.01, rtol=0)
    assert kernels.Dropout(rate)(torch.ones(7, 3)).shape == (7, 3)


def test_attention_with_dropout_averages_to_attention_without():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 6, 8)
    draws = torch.stack([attend(q, k, v, None, 0.2) for _ in range(3000)])
    assert draws.std(0).min() > 0.01
    assert_close(draws.mean(0), attend(q, k, v, None, 0.0), atol=0.06, rtol=0)


def equation(q, k, v, rate):
    return kernels.Dropout(rate)((q @ k.mT / q.shape[-1] ** 0.5).softmax(-1)) @ v


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_the_cpus_attention_equals_the_equation_under_the_same_mask(rate):
    inputs, found = [torch.randn(1, 2, 9, 8, requires_grad=True) for _ in range(3)], []
    for form in (equation, lambda q, k, v, rate: attend(q, k, v, None, rate)):
        torch.manual_seed(0)
        out = form(*inputs, rate)
        found.append((out, torch.autograd.grad(out.square().sum(), inputs)))
    assert_close(*found)


@pytest.mark.parametrize("length, training", [(70, True), (9, False), (520, False)])
def test_attention_by_products_equals_the_equation(length, training, monkeypatch):
    monkeypatch.setattr(kernels, "prefers_products", lambda q: True)
    monkeypatch.delattr(F, "scaled_dot_product_attention")
    torch.manual_seed(0)
    inputs = torch.randn(3, 5, length, 8, requires_grad=training)
    assert_close(attend(*inputs, None, 0.0), equation(*inputs, 0.0))


def test_training_without_dropout_keeps_no_weights_of_a_long_sequence(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_products", lambda q: True)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        attend(*torch.randn(3, 1, 2, 520, 8, requires_grad=True), None, 0.0)
    assert max(kept) < 520 * 520


@pytest.mark.parametrize("lengths", [[9, 30, 2], [9, 300, 2, 120, 100, 9, 500, 31], [400, 500], [7]], ids=str)
@pytest.mark.parametrize("first_only, few_shapes", [(False, False), (True, False), (False, True), (True, True)])
def test_attention_in_groups_equals_attention_sequence_by_sequence(lengths, first_only, few_shapes, monkeypatch):
    monkeypatch.setattr(kernels, "PREFERS_ONEDNN", few_shapes)
    batch, size = Packed(random_passages(lengths), CPU), sum(lengths)
    q, k, v = inputs = [
        torch.randn(n, 2, 8, requires_grad=True)
        for n in (len(lengths) if first_only else len(batch.ids), *[len(batch.ids)] * 2)
    ]
    parts = zip(
        q[:size].split(1 if first_only else lengths), k[:size].split(lengths), v[:size].split(lengths), strict=True
    )
    plain = torch.cat([equation(*(x.transpose(0, 1) for x in part), 0.0).transpose(0, 1) for part in parts])
    grouped = attention(q, k, v, batch, 0.0)[:size]
    assert_close(grouped, plain)
    assert_close(*(torch.autograd.grad(out.square().sum(), inputs) for out in (grouped, plain)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("in_bf16", [False, True])
def test_a_prediction_is_padded_as_it_would_be_alone(in_bf16):
    """Other padding rounds otherwise, which int8 magnifies."""
    passages = random_passages([9, 10, 10, 16, 17, 40, 90, 100, 128, 130, 192, 193, 200, 200])
    with torch.no_grad(), torch.autocast("cpu", enabled=in_bf16):
        groups = like_lengths(Packed(passages, CPU))
        alone = [like_lengths(Packed([passage], CPU))[0][1] for passage in passages]
    assert {number: length for members, length in groups for number in members} == dict(enumerate(alone))
    assert len(groups) == len(set(alone))


@pytest.mark.parametrize("queries", [41, 3])
def test_torch_accepts_our_call_of_its_flash_kernel(queries, monkeypatch):
    """On the meta device, which checks arguments and shapes. test_cuda.py checks the values."""
    monkeypatch.setattr(
        torch.backends.cuda, "can_use_flash_attention", lambda call: call.query.shape == (1, 2, queries, 8)
    )
    batch = Packed(random_passages([9, 30, 2]), torch.device("meta"))
    inputs = [torch.empty(n, 2, 8, device="meta", dtype=torch.bfloat16, requires_grad=True) for n in (queries, 41, 41)]
    out = attention(*inputs, batch, 0.1)
    assert out.shape == (queries, 2, 8) and "FlashAttention" in out.grad_fn.name()
    assert [g.shape for g in torch.autograd.grad(out.sum(), inputs)] == [x.shape for x in inputs]


def test_the_convolution_is_the_same_linear_layer(monkeypatch):
    monkeypatch.setattr(kernels, "PREFERS_ONEDNN", True)
    layer, x = kernels.Linear(24, 40), torch.randn(100, 24, requires_grad=True)
    fast, plain = layer(x), F.linear(x, layer.weight, layer.bias)
    assert type(fast.grad_fn) is not type(plain.grad_fn)
    inputs = [x, *layer.parameters()]
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in (fast, plain)), atol=1e-4, rtol=1e-4)


def test_adding_only_used_rows_gives_the_dense_gradient():
    table, ids = kernels.Embedding(10, 4), torch.tensor([3, 3, 7])
    table(ids).square().sum().backward()
    once = table.weight.grad.clone()
    table(ids).square().sum().backward()
    assert_close(table.weight.grad, 2 * once)
