"""A `quick` checkpoint as transformers and ONNX Runtime run it. Each gives the features that our head reads.

ONNX Runtime gets the exported model after its own optimiser, and then its dynamic quantisation, by channel.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor
from transformers import AttentionInterface, AutoModelForSequenceClassification

from benchmarks.speed.setting import padded
from stance.paper.passages import Passage

Peer = Callable[[list[Passage]], np.ndarray]  # a batch -> its features


class Features(torch.nn.Module):
    """As `features_of`, for a BERT or a DeBERTa. A plain loop over BERT's layers is what the optimiser recognises."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
        self.is_bert = self.model.config.model_type == "bert"
        self.eval()

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        base = self.model.base_model
        if self.is_bert:
            bias = (1.0 - attention_mask[:, None, None, :].float()) * -10000.0
            states = [base.embeddings(input_ids, token_type_ids)]
            for layer in base.encoder.layer:
                states.append(layer(states[-1], bias))
        else:
            states = base(input_ids, attention_mask, output_hidden_states=True).hidden_states
        last = (base if self.is_bert else self.model).pooler(states[-1]).float()
        shares, half = (attention_mask / attention_mask.sum(1, keepdim=True))[:, None], (len(states) + 1) // 2
        means = [(shares @ sum(part))[:, 0] if part else 0 * last for part in (states[1:half], states[half:-1])]
        return torch.cat([last, *means], 1)


def with_transformers(folder: Path, precision: str) -> Peer:
    model = Features(folder)

    def features(batch: list[Passage]) -> np.ndarray:
        with torch.inference_mode(), torch.autocast("cpu", enabled=precision == "bf16"):
            return model(*map(torch.from_numpy, padded(batch, True).values())).numpy()

    return features


def with_onnx_runtime(folder: Path, precision: str) -> Peer:
    files = {own: folder.with_name(f"{folder.name}-{own}.onnx") for own in ("fp32", "int8")}
    if not files["int8"].exists():
        export(folder, files["fp32"])
        more = {"per_channel": True, "op_types_to_quantize": ["MatMul", "Attention"]}
        quantize_dynamic(*files.values(), weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1}, **more)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(files[precision], options)

    def features(batch: list[Passage]) -> np.ndarray:
        inputs = padded(batch, True)
        return session.run(None, {own.name: inputs[own.name] for own in session.get_inputs()})[0]

    return features


def recognisable_attention(
    _: object, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scaling: float, **__: object
) -> Any:
    """The optimiser fuses attention only where the scores are divided, and transformers 5 multiplies them."""
    weights = (q @ k.transpose(2, 3) / (1 / scaling) + bias).softmax(-1)
    return (weights @ v).transpose(1, 2), None


def export(folder: Path, file: Path) -> None:
    model = Features(folder)
    if model.is_bert:
        AttentionInterface.register("recognisable", recognisable_attention)
        model.model.set_attn_implementation("recognisable")
    example = padded([Passage(np.arange(length), 3, 0, 0, 0) for length in (7, 9)], True)
    inputs, axes = tuple(map(torch.from_numpy, example.values())), dict.fromkeys(example, {0: "batch", 1: "tokens"})
    torch.onnx.export(model, inputs, file, input_names=[*example], dynamic_axes=axes, dynamo=False, opset_version=17)
    if model.is_bert:  # it has no fused attention for DeBERTa, and a session fuses the rest by itself
        shape = model.model.config.num_attention_heads, model.model.config.hidden_size
        optimised = optimize_model(str(file), "bert", *shape, opt_level=0)
        assert optimised.get_fused_operator_statistics()["Attention"], "ONNX Runtime would not be at its best"
        optimised.save_model_to_file(str(file))
