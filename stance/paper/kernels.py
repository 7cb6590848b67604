"""Speed tricks. A student can skip this file: each computes what a plain line would, and has a test against that line.

docs/performance.md says what each is worth.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# On AMD's processors with AVX-512, MKL's matrix products are slow, and oneDNN's are not.
CPU = torch.cpu.get_capabilities()
PREFERS_ONEDNN = (
    "AMD" in str(CPU.get("cpu_name")) and bool(CPU.get("avx512_f")) and torch.backends.mkldnn.is_available()
)

# glibc hands a large block back to the system when it is freed, and the next layer faults it in again, page by page.
# It keeps twice the largest that it has seen, counting those under 32 MB: so show it one.
torch.empty(31 << 20, dtype=torch.uint8)


class Linear(nn.Linear):
    """y = x W^T + b. torch gives oneDNN an fp32 product only as a 1 x 1 convolution, which is the same sum."""

    def forward(self, x: Tensor) -> Tensor:
        in_fp32_on_cpu = x.is_cpu and not torch.is_autocast_enabled("cpu")
        if not (PREFERS_ONEDNN and in_fp32_on_cpu and len(x) >= 64):
            return super().forward(x)
        image = x[None, :, None, :].permute(0, 3, 1, 2)  # (1, C, T, 1), a view of the same memory
        return F.conv2d(image, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).flatten(0, 2)


class Embedding(nn.Embedding):
    """A table of vectors. On a CPU, a micro-batch adds only its own rows to the gradient, not a table of zeros."""

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.weight, sparse=ids.is_cpu and self.weight.grad is not None)


class Dropout(nn.Dropout):
    """In training, zero each value with probability p, and scale the rest up so that the mean stays."""

    @property
    def rate(self) -> float:
        return self.p if self.training else 0.0

    def forward(self, x: Tensor) -> Tensor:
        if self.rate and x.is_cpu:
            return (x * keep_mask(x, self.rate)).div_(1 - self.rate)
        return super().forward(x)


def keep_mask(x: Tensor, rate: float) -> Tensor:
    """1 with probability 1 - rate, to within 2^-17, else 0. A CPU draws slowly, so one draw serves four values."""
    if not x.is_cpu:
        return torch.rand(x.shape, device=x.device) >= rate
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    numbers = draws.view(torch.int16)[: x.numel()].view(x.shape)  # uniform in [-2^15, 2^15)
    keep = numbers >= round(rate * 2**16) - 2**15
    return keep.view(torch.uint8)  # faster to multiply by than bool


def compiles_each_shape(device: torch.device, in_attention: bool) -> bool:
    """oneDNN compiles a kernel for each new shape, but has attention only in 16 bits. MPS keeps a graph for each."""
    if device.type == "cpu":
        return (PREFERS_ONEDNN and not in_attention) or torch.is_autocast_enabled("cpu")
    return device.type == "mps"


def prefers_products(q: Tensor) -> bool:
    """On MPS, torch's fused attention can be wrong in silence. On AMD processors, it leaves bf16 instructions idle."""
    return q.is_mps or (PREFERS_ONEDNN and q.is_cpu and q.dtype == torch.bfloat16)


def fused_attention_pays(q: Tensor, rate: float) -> bool:
    """Over plain products, for (B, H, L, D). On a CPU, dropout sends it down a slow path."""
    if not q.is_cpu:
        return not prefers_products(q)
    suits_products = 64 <= q.shape[-2] <= 512 or not q.requires_grad  # training keeps the (L, L) weights
    return not (rate > 0 or (prefers_products(q) and suits_products))


def suits_flash(q: Tensor, rate: float) -> bool:
    """For (T, H, D). torch knows which GPUs have the kernel, AMD's too. Only its own caller pads D to eights."""
    if q.is_cpu or q.shape[-1] % 8:
        return False
    heads = q.transpose(0, 1)[None]
    call = torch.backends.cuda.SDPAParams(heads, heads, heads, None, rate, False, False)
    return torch.backends.cuda.can_use_flash_attention(call)


def flash_attention(
    q: Tensor, k: Tensor, v: Tensor, bounds: Tensor, longest: int, rate: float, reach: int | None = None
) -> Tensor:
    """One call with no padding. This is the kernel behind torch's `varlen_attn`, which offers no dropout."""
    query_bounds, longest_query = bounds, longest
    if len(q) < len(k):
        query_bounds, longest_query = torch.arange(len(q) + 1, dtype=torch.int32, device=q.device), 1
    window = {"window_size_left": reach, "window_size_right": reach}
    return torch.ops.aten._flash_attention_forward(
        q, k, v, query_bounds, bounds, longest_query, longest, rate, False, False, **window
    )[0]
