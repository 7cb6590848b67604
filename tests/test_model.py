import shutil

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import stance
from stance import kernels
from stance.batching import pack
from stance.config import Settings
from stance.data.documents import Document
from stance.hub import model_folder
from stance.passages import encode_documents
from stance.pretrained import load_encoder, their_tensors
from stance.sentences import Splitter
from stance.tokenizer import Tokenizer
from tests.helpers import random_passages, tiny_flags, tiny_model

CPU = torch.device("cpu")
KINDS = ["bert", "roberta", "xlm-roberta"]


def with_one_head(folder):
    """Their model, loaded by their code, and ours, sharing only the head's new weights."""
    ours = load_encoder(folder, 3, 0).eval()
    theirs = AutoModelForSequenceClassification.from_pretrained(folder, num_labels=3).eval()
    head = {k: v for k, v in their_tensors(ours.state_dict(), ours.shape.kind).items() if k.startswith("classifier.")}
    assert not theirs.load_state_dict(head, strict=False).unexpected_keys
    return ours, theirs


@pytest.mark.parametrize("name", ["bert", "roberta", "minilm"])
def test_real_models_give_transformers_logits_in_a_batch_of_mixed_lengths(name):
    folder = model_folder(name)
    query, texts = "Should the city toll its bridges?", ["No.", "Zoë's café pays €3 twice.", "Tolls mend roads. " * 200]
    ours, theirs = with_one_head(folder)
    documents = [Document("", query, text) for text in texts]
    passages = encode_documents(documents, Tokenizer(folder / "tokenizer.json"), Splitter("rules", "en"), Settings())
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer([query] * 3, texts, padding=True, truncation="only_second", max_length=512, return_tensors="pt")
    assert inputs["input_ids"].shape[1] == 512
    with torch.no_grad():
        logits, expected = ours(pack([p for [p] in passages], CPU)), theirs(**inputs).logits
    print(f"{name}: largest difference {(logits - expected).abs().max():.1e}")
    assert_close(logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_tiny_models_give_transformers_logits_and_gradients(kind, tmp_path):
    ours, theirs = with_one_head(tiny_model(tmp_path, kind))
    passages = random_passages([5, 64, 17, 4])
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(p.ids).long() for p in passages], True, 1)
    segments = (torch.arange(64) >= 3).long().expand(4, -1) * (kind == "bert")
    expected = theirs(input_ids=ids, attention_mask=(ids != 1).long(), token_type_ids=segments).logits
    logits = ours(pack(passages, CPU))
    assert_close(logits, expected, atol=1e-5, rtol=0)

    for output in (logits, expected):
        F.cross_entropy(output, torch.tensor([0, 1, 2, 1])).backward()
    gradients = their_tensors({name: p.grad for name, p in ours.named_parameters()}, kind)
    assert_close(gradients, {name: p.grad for name, p in theirs.named_parameters()}, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_dropout_stands_where_transformers_has_it(kind, tmp_path, monkeypatch):
    """With every mask all ones, dropout only scales, so its places and its rates decide the logits."""
    ours, theirs = with_one_head(tiny_model(tmp_path, kind))
    theirs.set_attn_implementation("eager")
    monkeypatch.setattr(kernels, "keep_mask", lambda x, rate: torch.ones_like(x))
    monkeypatch.setattr(F, "dropout", lambda x, p, *_, **__: x / (1 - p))
    [passage] = random_passages([20])
    segments = (torch.arange(20) >= 3).long()[None] * (kind == "bert")
    expected = theirs.train()(input_ids=torch.tensor(passage.ids).long()[None], token_type_ids=segments).logits
    assert_close(ours.train()(pack([passage], CPU)), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", [*KINDS, "minilm"])
def test_transformers_opens_a_checkpoint_and_gives_the_same_probabilities(kind, tmp_path, data, run):
    base = kind if kind == "minilm" else tiny_model(tmp_path / "base", kind)
    run("train", *tiny_flags(base, data), "--max-steps", 2, "--epochs", 1, "--lr", 1e-4, "--out", tmp_path / "ckpt")
    theirs, loading = AutoModelForSequenceClassification.from_pretrained(tmp_path / "ckpt", output_loading_info=True)
    assert not any(loading.values())
    query, text = "plan 1?", "The Town is very good. " * 20
    inputs = AutoTokenizer.from_pretrained(tmp_path / "ckpt")(
        query, text, truncation="only_second", return_tensors="pt"
    )
    expected = {theirs.config.id2label[k]: p for k, p in enumerate(theirs(**inputs).logits[0].softmax(0).tolist())}
    assert stance.load(tmp_path / "ckpt", device="cpu").predict(query, text).probabilities == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda t: t.pop("encoder.layer.1.output.dense.bias"), "lacks the tensor encoder.layer.1.output.dense.bias"),
        (lambda t: t.update({"encoder.layer.0.adapter.weight": torch.ones(1)}), "no place for.*adapter"),
        (lambda t: t.update({"embeddings.LayerNorm.bias": torch.ones(1)}), "of shape"),
    ],
)
def test_a_missing_unknown_or_misshapen_tensor_is_an_error(model, tmp_path, change, message):
    folder = shutil.copytree(model, tmp_path / "model")
    tensors = load_file(model / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(stance.InputError, match=message):
        load_encoder(folder, 3, 0)


def test_a_sequence_gives_the_same_logits_alone_and_in_a_batch(model):
    encoder, passages = load_encoder(model, 3, 0).eval(), random_passages([9, 2, 64, 30])
    assert_close(encoder(pack(passages, CPU)), torch.cat([encoder(pack([p], CPU)) for p in passages]))


def test_the_shortened_last_layer_equals_the_whole_one_at_first_tokens(model):
    layer, batch, x = (
        load_encoder(model, 3, 0).eval().layers[-1],
        pack(random_passages([9, 2, 30]), CPU),
        torch.randn(41, 16),
    )
    assert_close(layer(x, batch, first_only=True), layer(x, batch, first_only=False)[[0, 9, 11]])


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_keeps_its_rate_in_all_four_lanes_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    out = kernels.dropout(torch.ones(250_001, 4), rate)
    assert (out == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.004)
    assert out.mean().item() == pytest.approx(1, abs=0.004)
    assert_close(torch.corrcoef(out.T), torch.eye(4), atol=0.01, rtol=0)
    assert kernels.dropout(torch.ones(7, 3), rate).shape == (7, 3)


def test_attention_with_dropout_averages_to_attention_without():
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 6, 2, 8)
    draws = torch.stack([kernels.attend(q, k, v, 0.2) for _ in range(3000)])
    assert draws.std(0).min() > 0.01
    assert_close(draws.mean(0), kernels.attend(q, k, v, 0.0), atol=0.06, rtol=0)


@pytest.mark.parametrize("queries", [41, 3])
def test_padded_attention_equals_attention_sequence_by_sequence(queries):
    batch = pack(random_passages([9, 30, 2]), CPU)
    inputs = [torch.randn(n, 2, 8, requires_grad=True) for n in (queries, 41, 41)]
    padded, plain = kernels.padded_attention(*inputs, batch, 0.0), kernels.attention(*inputs, batch, 0.0)
    assert_close(padded, plain)
    assert_close(torch.autograd.grad(padded.square().sum(), inputs), torch.autograd.grad(plain.square().sum(), inputs))


@pytest.mark.parametrize("queries", [41, 3])
def test_torch_accepts_our_call_of_its_flash_kernel(queries, monkeypatch):
    """On the meta device, which checks arguments and shapes. test_cuda.py checks the values."""
    monkeypatch.setattr(kernels, "has_flash_attention", lambda device: True)
    batch = pack(random_passages([9, 30, 2]), torch.device("meta"))
    inputs = [torch.empty(n, 2, 8, device="meta", dtype=torch.bfloat16, requires_grad=True) for n in (queries, 41, 41)]
    out = kernels.fused_attention(*inputs, batch, 0.1)
    assert out.shape == (queries, 2, 8) and "FlashAttention" in out.grad_fn.name()
    assert [g.shape for g in torch.autograd.grad(out.sum(), inputs)] == [x.shape for x in inputs]


def test_the_convolution_is_for_amd_processors_with_avx512_alone():
    assert kernels.convolution_pays({"cpu_name": "AMD EPYC", "avx512_f": True})
    assert not kernels.convolution_pays({"cpu_name": "AMD EPYC", "avx512_f": False})
    assert not kernels.convolution_pays({"cpu_name": "Intel Xeon", "avx512_f": True})
    assert not kernels.convolution_pays({"cpu_name": "Apple M2"})


def test_the_convolution_is_the_same_linear_layer(monkeypatch):
    monkeypatch.setattr(kernels, "AS_CONVOLUTION", True)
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
