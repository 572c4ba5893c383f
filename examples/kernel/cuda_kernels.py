"""RMSNorm followed by softmax, over each row on a GPU: as eager PyTorch, and as one Triton kernel."""

import torch
import triton
import triton.language as tl

EPSILON = 1e-6


def make(seed, rows, columns):
    options = {"generator": torch.Generator("cuda").manual_seed(seed), "device": "cuda"}
    return torch.randn(rows, columns, **options), torch.rand(columns, **options) + 0.5


def eager(x, weight):
    normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPSILON) * weight
    return torch.softmax(normed, -1)


@triton.jit
def _one_row(x, weight, out, columns, epsilon, width: tl.constexpr):
    start, places = tl.program_id(0) * columns, tl.arange(0, width)
    inside = places < columns
    row = tl.load(x + start + places, mask=inside, other=0.0)
    scale = tl.rsqrt(tl.sum(row * row) / columns + epsilon)
    normed = tl.where(inside, row * scale * tl.load(weight + places, mask=inside), -float("inf"))
    powers = tl.exp(normed - tl.max(normed))
    tl.store(out + start + places, powers / tl.sum(powers), mask=inside)


def fused(x, weight):
    out, (rows, columns) = torch.empty_like(x), x.shape
    _one_row[(rows,)](x, weight, out, columns, EPSILON, triton.next_power_of_2(columns))
    return out
