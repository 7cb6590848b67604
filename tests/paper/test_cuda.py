import json

import pytest
import torch
from torch.testing import assert_close

from stance.paper.attention import Packed, attention
from stance.paper.hardware import Hardware
from stance.paper.loop import add_gradient, initial_state
from tests.helpers import (
    gradient,
    load_encoder,
    python,
    random_examples,
    random_passages,
    read_jsonl,
    tiny_flags,
    tiny_model,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU, CPU = torch.device("cuda", 0), torch.device("cpu")


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-4), ("bf16", 5e-2), ("fp16", 1e-2)])
@pytest.mark.parametrize("flash", [True, False])
@pytest.mark.parametrize("kind", ["bert", "deberta-v2", "modernbert"])
def test_the_gpu_gives_the_cpus_loss_and_gradient(tmp_path, monkeypatch, precision, tolerance, flash, kind):
    if not flash:
        monkeypatch.setattr(torch.backends.cuda, "can_use_flash_attention", lambda call: False)
    folder = tiny_model(tmp_path, kind, dropout=0.0, width=64, positions=512)
    examples = random_examples([5, 512, 130, 64, 2, 300])
    loss, expected = gradient(folder, examples, Hardware(CPU, "fp32"))
    gpu_loss, found = gradient(folder, examples, Hardware(GPU, precision, 600))
    assert gpu_loss == pytest.approx(loss, rel=tolerance)
    assert (found - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("queries", [140, 3])
def test_fused_dropout_has_its_rate_and_the_same_mask_going_back(dtype, queries):
    """With equal weights and one-hot values, the output is the mask itself."""
    batch = Packed(random_passages([64, 12, 64]), GPU)
    q, k = (torch.zeros(n, 16, 64, device=GPU, dtype=dtype) for n in (queries, 140))
    v = torch.eye(64, device=GPU, dtype=dtype)[batch.positions][:, None].repeat(1, 16, 1).requires_grad_()
    torch.manual_seed(0)
    out = attention(q, k, v, batch, 0.25)
    last = out[-64:] if queries == 140 else out[-1:]  # (queries, heads, keys)
    assert (last == 0).float().mean().item() == pytest.approx(0.25, abs=0.05)
    assert last.max().item() == pytest.approx(1 / 64 / 0.75, rel=0.01)
    out.sum().backward()
    assert_close(v.grad[-64:, :, 0].float(), last.float().sum(0).T, atol=1e-3, rtol=0.02)


@pytest.mark.parametrize("precision", ["bf16", "fp16", "fp32"])
def test_no_micro_batch_waits_for_the_gpu(model, precision):
    hardware, examples = Hardware(GPU, precision, 64), random_examples([30, 40, 20, 64])
    state = initial_state(load_encoder(model, 3, 0), hardware)
    add_gradient(state, examples, hardware)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = add_gradient(state, examples, hardware)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
def test_a_gpu_run_learns_and_scores_alike_on_the_cpu(run, flags, tmp_path, precision):
    recipe = ["--chunk", "--epochs", 20, "--lr", 0.005]  # as in the CPU's test that every approach learns
    run("train", *flags, *recipe, "--device", "cuda", "--precision", precision, "--out", tmp_path)
    assert json.loads(run("eval", tmp_path, "--split", "train", "--json").out)["accuracy"] > 0.8
    found = [
        json.loads(run("eval", tmp_path, "--json", "--device", d, "--precision", "fp32").out) for d in ("cuda", "cpu")
    ]
    assert found[0]["cross_entropy"] == pytest.approx(found[1]["cross_entropy"], abs=1e-4)


def test_without_dropout_a_gpu_run_follows_the_cpus(run, still_model, data, tmp_path):
    for device in ("cpu", "cuda"):
        run("train", *tiny_flags(still_model, data), "--chunk", "--device", device, "--out", tmp_path / device)
    expected = [pytest.approx(line, abs=2e-3) for line in read_jsonl(tmp_path / "cpu" / "log.jsonl")]
    assert read_jsonl(tmp_path / "cuda" / "log.jsonl") == expected


def test_a_run_killed_on_the_gpu_resumes_on_the_cpu_and_back(run, flags, tmp_path):
    command = ["train", *flags, "--epochs", 3, "--out", tmp_path]
    on_gpu = [*command, "--device", "cuda", "--precision", "fp16"]
    for sitting in (on_gpu, command):
        assert python("-m", "tests.faults", "SIGTERM", "step", 2, *sitting).returncode == 143
    assert "resuming after step 4" in run(*on_gpu).err
