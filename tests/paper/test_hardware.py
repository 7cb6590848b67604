from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from stance.paper import inference
from stance.paper.hardware import Hardware, choose_hardware
from stance.paper.inference import chunk_probabilities
from stance.recipes.settings import Settings
from tests.helpers import CPU, FP32, load_encoder, random_passages


@pytest.mark.parametrize(
    "cuda, native, expected",
    [(True, True, "bf16"), (True, False, "fp16"), (False, True, "bf16"), (False, False, "fp32")],
)
def test_auto_precision_is_what_the_hardware_really_has(monkeypatch, cuda, native, expected):
    for name, value in {"is_available": cuda, "current_device": 0, "device_count": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or native)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert choose_hardware(Settings(device="cuda" if cuda else "cpu")).precision == expected


@pytest.mark.parametrize(
    "name, amx, expected", [("Intel Xeon", False, "fp32"), ("Intel Xeon", True, "bf16"), ("AMD EPYC", False, "bf16")]
)
def test_an_intel_processor_needs_amx_for_auto_to_take_bf16(monkeypatch, name, amx, expected):
    features = {"cpu_name": name, "avx512_bf16": True, "amx_bf16": amx}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert choose_hardware(Settings(device="cpu")).precision == expected


def test_a_200_chunk_document_is_read_in_batches_within_the_budget(model, each_processor):
    encoder, sizes = load_encoder(model, 3, 0), []
    encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0].ids)))
    [found] = chunk_probabilities(encoder, [random_passages([50] * 200)], Hardware(CPU, "fp32", 256))
    assert found.shape == (200, 3) and max(sizes) == (256 if each_processor else 250)


def test_the_bar_is_not_half_full_when_the_short_half_is_read(model, monkeypatch):
    monkeypatch.setattr(inference, "progress_bar", progress_bar := MagicMock())
    chunk_probabilities(load_encoder(model, 3, 0), [random_passages([5, 5, 45, 45])], Hardware(CPU, "fp32", 50))
    updates = progress_bar.return_value.__enter__.return_value.update.call_args_list
    assert progress_bar.call_args.args[1] == 100 and [call.args[0] for call in updates] == [10, 45, 45]


def test_a_passage_that_repeats_is_read_once_and_each_keeps_its_place(model):
    encoder, sizes, passages = load_encoder(model, 3, 0), [], random_passages([30, 5, 12])
    alone = np.concatenate([chunk_probabilities(encoder, [[passage]], FP32)[0] for passage in passages])
    encoder.register_forward_pre_hook(lambda _, inputs: sizes.extend(inputs[0].lengths))
    assert chunk_probabilities(encoder, [passages * 3], FP32)[0] == pytest.approx(np.tile(alone, (3, 1)), abs=1e-6)
    assert sizes == [5, 12, 30]


@pytest.mark.parametrize(
    "wording",
    [
        "CUDA out of memory. Tried to allocate 2.00 GiB",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 4096 bytes. Error code 12",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 4096 bytes.",
    ],
    ids=["gpu", "unix", "windows"],
)
def test_a_failed_allocation_gets_advice_however_torch_words_it(checkpoint, refused, monkeypatch, wording):
    monkeypatch.setattr(inference, "Packed", MagicMock(side_effect=RuntimeError(wording)))
    assert "out of memory. Give a smaller --micro-batch-tokens" in refused("eval", checkpoint)
