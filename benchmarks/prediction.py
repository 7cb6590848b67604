"""Prediction on a CPU, on real chunks: stance against ONNX Runtime and transformers, taking turns in one process.

ONNX Runtime has MiniLM as Xenova publishes it. Other models are exported from transformers, and given to its own
optimiser and its dynamic quantisation. Each peer gets its better batch size, 1 or 8 sorted by length.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModel

from benchmarks.common import median_and_spread, parser_with_data
from benchmarks.peer import load_model
from stance.cli import tune_for_cpus
from stance.console import silenced
from stance.encoders.prepared import prepared
from stance.paper.hardware import Hardware, has_bf16
from stance.paper.inference import chunk_probabilities
from stance.paper.passages import Passage
from stance.paper.pretrained import load_encoder, model_folder, read_config
from stance.paper.sentences import Splitter
from stance.recipes.settings import Settings
from stance.runs.run import encode_corpus
from stance.tables.corpus import load_corpus

CPU, INPUTS = torch.device("cpu"), ["input_ids", "attention_mask", "token_type_ids"]
Contender = Callable[[], object]


def padded_batches(passages: list[Passage], size: int) -> list[dict[str, np.ndarray]]:
    batches, by_length = [], sorted(passages, key=lambda passage: len(passage.ids))
    for start in range(0, len(passages), size):
        batch = by_length[start : start + size]
        ids, mask, segments = np.zeros((3, len(batch), len(batch[-1].ids)), dtype=np.int64)
        for row, passage in enumerate(batch):
            ids[row, : len(passage.ids)], mask[row, : len(passage.ids)] = passage.ids, 1
            segments[row, passage.first_segment : len(passage.ids)] = 1
        batches.append(dict(zip(INPUTS, (ids, mask, segments), strict=True)))
    return batches


class Exportable(torch.nn.Module):
    def __init__(self, base: Path) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(base, attn_implementation="eager", add_pooling_layer=False)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, segments: torch.Tensor) -> torch.Tensor:
        x, bias = self.model.embeddings(ids, segments), (1.0 - mask[:, None, None, :].float()) * -10000.0
        return self.model.encoder(x, bias)[0]


def onnx_files(model: str, scratch: Path, example: dict[str, np.ndarray]) -> dict[str, str]:
    if model == "minilm":
        names = {"fp32": "model.onnx", "int8": "model_quantized.onnx"}
        return {key: hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}") for key, name in names.items()}
    base, plain = model_folder(model), str(scratch / "plain.onnx")
    files, config = {key: str(scratch / f"{key}.onnx") for key in ("fp32", "int8")}, read_config(base)
    axes, inputs = dict.fromkeys(INPUTS, {0: "batch", 1: "tokens"}), tuple(map(torch.tensor, example.values()))
    torch.onnx.export(
        Exportable(base).eval(), inputs, plain, input_names=INPUTS, dynamic_axes=axes, dynamo=False, opset_version=17
    )
    optimize_model(plain, "bert", config.heads, config.width, opt_level=0).save_model_to_file(files["fp32"])
    quantize_dynamic(files["fp32"], files["int8"], weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1})
    return files


def contenders(model: str, passages: list[Passage], scratch: Path) -> dict[str, Contender]:
    base, found = model_folder(model), dict[str, Contender]()
    encoder, documents = load_encoder(base, 2, 0), [[passage] for passage in passages]
    for precision, is_offered in {"fp32": True, "bf16": has_bf16(CPU)}.items():
        if is_offered:
            hardware = Hardware(CPU, precision)
            ready = prepared(encoder, hardware)
            found[f"stance {precision}"] = lambda m=ready, h=hardware: chunk_probabilities(m, documents, h)

    batches = {size: padded_batches(passages, size) for size in (1, 8)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    for precision, file in onnx_files(model, scratch, batches[8][0]).items():
        session = onnxruntime.InferenceSession(file, options)
        for size, inputs in batches.items():
            found[f"ONNX Runtime {precision}, by {size}"] = lambda s=session, i=inputs: [s.run(None, x) for x in i]

    theirs = load_model(str(base), 2).eval()

    def with_transformers(inputs: list[dict[str, np.ndarray]]) -> object:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            return [theirs(**{key: torch.tensor(value) for key, value in x.items()}).logits for x in inputs]

    if has_bf16(CPU):
        found |= {f"transformers bf16, by {size}": lambda i=i: with_transformers(i) for size, i in batches.items()}
    return found


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--chunks", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tune_for_cpus()
    settings = Settings(data=options.data, model=options.model, chunk=True)
    documents = load_corpus(settings).documents[: options.chunks]
    encoded = encode_corpus(documents, settings, Splitter("rules", "en")).passages.values()
    passages = [passage for chunks in encoded for passage in chunks][: options.chunks]
    tokens = sum(len(passage.ids) for passage in passages)

    with tempfile.TemporaryDirectory() as scratch, silenced(True):
        everyone = contenders(options.model, passages, Path(scratch))
        rates: dict[str, list[float]] = {name: [] for name in everyone}
        for _ in range(1 + options.rounds):  # the first warms up
            for name, contender in everyone.items():
                time.sleep(0.2)  # until the last one's threads stop spinning
                began = time.perf_counter()
                contender()
                rates[name].append(tokens / (time.perf_counter() - began))
    print(f"{options.model}, {tokens:,} tokens in {len(passages)} chunks, {torch.get_num_threads()} threads; tokens/s")
    best: dict[str, float] = {}
    for name, (_, *timed) in rates.items():
        print(f"  {name:28} {median_and_spread(timed)}")
        best[name.partition(",")[0]] = max(best.get(name.partition(",")[0], 0), statistics.median(timed))
    best["stance at its fastest"] = max(rate for name, rate in best.items() if name.startswith("stance"))
    for ours, theirs in [
        ("stance fp32", "ONNX Runtime fp32"),
        ("stance at its fastest", "ONNX Runtime int8"),
        ("stance bf16", "transformers bf16"),
    ]:
        if ours in best and theirs in best:
            print(f"{ours} is {best[ours] / best[theirs]:.2f} times as fast as {theirs}")


if __name__ == "__main__":
    main()
