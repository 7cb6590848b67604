import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from stance.encoders.kinds import KINDS
from stance.paper.attention import Packed
from stance.paper.documents import Document
from stance.paper.passages import Tokenizer, encode_documents
from stance.paper.pretrained import model_folder, their_tensors
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from tests.helpers import CPU, load_encoder, random_passages, tiny_model


def with_one_head(folder):
    """Their model, loaded by their code, and ours, sharing only the weights that the folder lacks."""
    ours = load_encoder(folder, 3, 0).eval()
    theirs, loading = AutoModelForSequenceClassification.from_pretrained(
        folder, num_labels=3, dtype=torch.float32, ignore_mismatched_sizes=True, output_loading_info=True
    )
    new = {*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])}
    assert 2 <= len(new) <= 4
    tensors = their_tensors(ours.state_dict(), ours.config["kind"])
    theirs.load_state_dict({key: tensors[key] for key in new}, strict=False)
    return ours, theirs.eval()


def segment_ids(kind, length, rows):
    return {"token_type_ids": (torch.arange(length) >= 3).long().expand(rows, -1)} if kind == "bert" else {}


@pytest.mark.parametrize(
    "name", ["bert", "roberta", "minilm", "distilbert/distilbert-base-uncased", "deberta-nli", "modernbert"]
)
def test_real_models_give_transformers_logits_in_a_batch_of_mixed_lengths(name):
    folder, longest = model_folder(name), 700 if name == "modernbert" else 512
    query, texts = "Should the city toll its bridges?", ["No.", "Zoë's café pays €3 twice.", "Tolls mend roads. " * 200]
    ours, theirs = with_one_head(folder)
    documents = [Document(text, query, text) for text in texts]
    passages = encode_documents(documents, Tokenizer(folder), Splitter("rules", "en"), Settings(max_length=longest))
    tokenizer = AutoTokenizer.from_pretrained(folder, **({"pad_token": "[PAD]"} if name == "modernbert" else {}))
    inputs = tokenizer(
        [query] * 3, texts, padding=True, truncation="only_second", max_length=longest, return_tensors="pt"
    )
    assert inputs["input_ids"].shape[1] == longest
    with torch.no_grad():
        logits, expected = ours(Packed([p for [p] in passages.values()], CPU)), theirs(**inputs).logits
    print(f"{name}: largest difference {(logits - expected).abs().max():.1e}")
    assert_close(logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_tiny_models_give_transformers_logits_and_gradients(kind, tmp_path, each_processor):
    ours, theirs = with_one_head(tiny_model(tmp_path, kind))
    passages = random_passages([5, 64, 17, 4])
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(p.ids).long() for p in passages], True, 1)
    expected = theirs(input_ids=ids, attention_mask=(ids != 1).long(), **segment_ids(kind, 64, 4)).logits
    logits = ours(Packed(passages, CPU))
    assert_close(logits, expected, atol=1e-5, rtol=0)

    for output in (logits, expected):
        F.cross_entropy(output, torch.tensor([0, 1, 2, 1])).backward()
    gradients = their_tensors({name: p.grad for name, p in ours.named_parameters()}, KINDS[kind])
    assert_close(gradients, {name: p.grad for name, p in theirs.named_parameters()}, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_dropout_stands_where_transformers_has_it(kind, tmp_path, monkeypatch):
    """With every mask all ones, dropout only scales, so its places and its rates decide the logits."""
    ours, theirs = with_one_head(tiny_model(tmp_path, kind))
    theirs.set_attn_implementation("eager")
    real = F.scaled_dot_product_attention
    monkeypatch.setattr(
        F, "scaled_dot_product_attention", lambda q, k, v, mask=None, p=0: real(q, k, v, mask) / (1 - p)
    )
    for module in ("kernels", "attention"):
        monkeypatch.setattr(f"stance.paper.{module}.keep_mask", lambda x, rate: torch.ones_like(x))
    monkeypatch.setattr(F, "dropout", lambda x, p, training=True, *_, **__: x / (1 - p * training))
    [passage] = random_passages([20])
    expected = theirs.train()(input_ids=torch.tensor(passage.ids).long()[None], **segment_ids(kind, 20, 1)).logits
    assert_close(ours.train()(Packed([passage], CPU)), expected, atol=1e-5, rtol=0)


def test_a_sequence_gives_the_same_logits_alone_and_in_a_batch(model):
    encoder, passages = load_encoder(model, 3, 0).eval(), random_passages([9, 2, 64, 30])
    assert_close(encoder(Packed(passages, CPU)), torch.cat([encoder(Packed([p], CPU)) for p in passages]))


def test_the_shortened_last_layer_equals_the_whole_one_at_first_tokens(model, each_processor):
    layer, batch = load_encoder(model, 3, 0).eval().layers[-1], Packed(random_passages([9, 2, 30]), CPU)
    x = torch.randn(len(batch.ids), 16)
    assert_close(layer(x, batch, first_only=True), layer(x, batch, first_only=False)[[0, 9, 11]])
