"""PyTorch's softmax attention, timed and checked as `infer bench` does its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import torch
from timing import check, jagged, kernel_micros
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

TOLERANCE = 0.03  # a few roundings in bf16; a wrong mask or scale is far beyond it


@dataclass
class Shape:
    lengths: list[int]
    heads: int
    size: int
    causal: bool = True


SHAPES = {
    "S1": Shape([4096] * 4, 16, 128),
    "S2": Shape([4096] * 4, 16, 128, causal=False),
    "S3": Shape([1024] * 16, 32, 64),
    "S4": Shape(jagged(1024, 200), 4, 64),
}

# From q, k and v of [tokens, heads, size] to the output in the same layout.
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
# The call to time, and the lengths of the sequences that it takes.
Prepare = Callable[[Shape], tuple[Attend, list[int]]]


def dense(shape: Shape, backend: SDPBackend) -> tuple[Attend, list[int]]:
    """Give every sequence the longest one's length."""
    count, longest = len(shape.lengths), max(shape.lengths)

    def attend(*qkv: Tensor) -> Tensor:
        q, k, v = (x.unflatten(0, (count, longest)).transpose(1, 2) for x in qkv)
        with sdpa_kernel(backend):
            out = scaled_dot_product_attention(q, k, v, is_causal=shape.causal)
        return out.transpose(1, 2).flatten(0, 1)

    return attend, [longest] * count


def packed(shape: Shape, flash: bool) -> tuple[Attend, list[int]]:
    """Call the operators behind nested tensors, which take offsets."""
    ends = [0, *accumulate(shape.lengths)]
    offsets = torch.tensor(ends, device="cuda", dtype=torch.int32)
    batch = (offsets, offsets, max(shape.lengths), max(shape.lengths))

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if flash:
            forward = torch.ops.aten._flash_attention_forward
            return forward(q, k, v, *batch, 0.0, shape.causal, False)[0]
        forward = torch.ops.aten._efficient_attention_forward
        q, k, v = (x.unsqueeze(0) for x in (q, k, v))
        return forward(q, k, v, None, *batch, 0.0, int(shape.causal), True)[0].squeeze(
            0
        )

    return attend, shape.lengths


def measure(shape: Shape, backward: bool, prepare: Prepare) -> float:
    """Return the median time in µs, or raise if the last result is wrong."""
    torch.manual_seed(0)
    attend, lengths = prepare(shape)
    rows = (sum(lengths), shape.heads, shape.size)
    normal = partial(torch.randn, rows, device="cuda", dtype=torch.bfloat16)
    qkv, d_out = [normal(requires_grad=True) for _ in range(3)], normal()
    work: Callable[[], tuple[Tensor, ...]] = lambda: (attend(*qkv),)
    if backward:
        work = partial(torch.autograd.grad, work(), qkv, d_out, retain_graph=True)
    micros, results = kernel_micros(work)

    checked = (slice(-lengths[-1], None), -1)  # the last sequence's last head
    exact = [x.detach()[checked].double().requires_grad_() for x in qkv]
    wanted: tuple[Tensor, ...] = (plain(shape.causal, *exact),)
    if backward:
        wanted = torch.autograd.grad(wanted, exact, d_out[checked].double())
    for got, want in zip(results, wanted, strict=True):
        check("a gradient" if backward else "the output", got[checked], want, TOLERANCE)
    return micros


def plain(causal: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.T / q.shape[1] ** 0.5
    if causal:
        scores = scores + torch.full_like(scores, -torch.inf).triu(1)
    return scores.softmax(1) @ v


def shape_of(case: str) -> Shape:
    if case in SHAPES:
        return SHAPES[case]
    fields = case.partition(":")[2].split(",")
    batch, length, heads, size = map(int, fields[:4])
    return Shape([length] * batch, heads, size, causal=len(fields) > 4)


def peers(case: str, phase: str) -> dict[str, Callable[[], float]]:
    shape, cudnn = shape_of(case), partial(dense, backend=SDPBackend.CUDNN_ATTENTION)
    ways: dict[str, Prepare] = {
        "cuDNN": cudnn,
        "FlashAttention-2": partial(dense, backend=SDPBackend.FLASH_ATTENTION),
        "memory-efficient": partial(dense, backend=SDPBackend.EFFICIENT_ATTENTION),
    }
    if len(set(shape.lengths)) > 1:
        ways = {
            "cuDNN, padded": cudnn,
            "FlashAttention-2": partial(packed, flash=True),
            "memory-efficient": partial(packed, flash=False),
        }
    backward = phase == "backward"
    return {name: partial(measure, shape, backward, way) for name, way in ways.items()}
