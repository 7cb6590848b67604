import numpy as np
import pytest
import torch

from stance.encoders.prepared import PackedLinear, prepared
from stance.paper import kernels
from stance.paper.hardware import Hardware
from stance.paper.inference import chunk_probabilities
from tests.helpers import CPU, FP32, load_encoder, random_passages, tiny_model


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("kind", ["bert", "deberta-v2", "modernbert"])
@pytest.mark.parametrize("precision, within", [("fp32", 1e-5), ("bf16", 0.01)])
def test_packed_weights_give_the_plain_models_probabilities(tmp_path, monkeypatch, kind, precision, within):
    if precision == "bf16" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bf16 on this processor, not even emulated")
    monkeypatch.setattr("stance.encoders.prepared.fastest_precision", lambda device: "bf16")
    monkeypatch.setattr(kernels, "PREFERS_ONEDNN", True)
    model, hardware = load_encoder(tiny_model(tmp_path, kind, positions=300), 3, 0), Hardware(CPU, precision)
    documents = [random_passages([5, 40]), random_passages([260])]
    expected, ready = np.concatenate(chunk_probabilities(model, documents, FP32)), prepared(model, hardware)
    assert np.concatenate(chunk_probabilities(ready, documents, hardware)) == pytest.approx(expected, abs=within)
    assert isinstance(ready.layers[0].up, PackedLinear) and isinstance(model.layers[0].up, kernels.Linear)
    assert ready.word.weight is model.word.weight
