import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import stance
from stance.encoders.kinds import KINDS
from tests.helpers import edit_json, load_encoder, tiny_flags, tiny_model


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


@pytest.mark.parametrize("kind", ["bert", "roberta", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"])
def test_segment_ids_are_the_tokenizers_whatever_the_models_kind(kind, tmp_path, data, run):
    base = kind if "/" in kind else tiny_model(tmp_path / "base", kind, template="roberta", segments=2)
    out = tmp_path / "ckpt"
    run("train", *tiny_flags(base, data), "--max-steps", 1, "--lr", 1e-5, "--out", out)
    theirs, inputs = (
        AutoModelForSequenceClassification.from_pretrained(out),
        AutoTokenizer.from_pretrained(out)("plan 1?", "Good.", return_tensors="pt"),
    )

    def difference():
        ours = list(stance.load(out).predict("plan 1?", "Good.").probabilities.values())
        return (theirs(**inputs).logits[0].softmax(0) - torch.tensor(ours)).abs().max()

    assert difference() < 2e-6
    edit_json(out / "run.json", lambda record: record.update(format=1))  # as 1.0.0 wrote it, with a second segment
    assert difference() > 1e-5
    inputs["token_type_ids"][0, inputs.sequence_ids().index(1) :] = 1
    assert difference() < 2e-6
