"""RMSNorm followed by softmax, over each row: as eager PyTorch, and as the one kernel of fused.c."""

import ctypes
from pathlib import Path

import torch

EPSILON = 1e-6
_kernel = ctypes.CDLL(str(Path(__file__).with_name("libfused.so"))).fused
_kernel.argtypes = [*[ctypes.c_void_p] * 3, *[ctypes.c_long] * 3, ctypes.c_float]
_kernel.restype = None


def make(seed, rows, columns):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, columns, generator=generator), torch.rand(columns, generator=generator) + 0.5


def eager(x, weight):
    normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPSILON) * weight
    return torch.softmax(normed, -1)


def fused(x, weight, block):
    out = torch.empty_like(x)
    _kernel(x.data_ptr(), weight.data_ptr(), out.data_ptr(), *x.shape, block, EPSILON)
    return out
