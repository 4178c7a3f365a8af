"""PyTorch's matrix products, timed and checked as `infer bench` does its own."""

from collections.abc import Callable
from functools import partial

import torch
from timing import check, kernel_micros
from torch import Tensor

# M, N and K of C[M,N] = A[M,K]·B[N,K]ᵀ.
SHAPES = {
    "G1": (4096, 4096, 7168),
    "G2": (4096, 7168, 2048),
    "G3": (32768, 2048, 512),
    "G4": (32768, 512, 1536),
    "G5": (128, 4096, 7168),
}
# Of the largest value. Fast accumulation loses more than bf16 does, but a scale in the
# wrong place is far beyond this.
TOLERANCE = 0.03

Product = Callable[[], Tensor]
# From A and B: the call to time, and the values that it multiplies.
Prepare = Callable[[Tensor, Tensor], tuple[Product, Tensor, Tensor]]


def quantize(x: Tensor, rows: int, cols: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the codes, a scale for each block of rows by cols, and their product."""
    blocks = x.float().view(x.shape[0] // rows, rows, x.shape[1] // cols, cols)
    scales = blocks.abs().amax(dim=(1, 3), keepdim=True).clamp(min=1e-4) / 448
    codes = (blocks * scales.reciprocal()).to(torch.float8_e4m3fn)
    values = codes.float() * scales
    return codes.view(x.shape), scales.squeeze(3).squeeze(1), values.view(x.shape)


def padded(scales: Tensor) -> Tensor:
    """Lay out the scales of 128x128 blocks for cuBLASLt, with rows a multiple of 4 apart.

    PyTorch passes it only their address, and refuses any strides but dense ones.
    """
    stored = torch.nn.functional.pad(scales, (0, -scales.shape[1] % 4)).contiguous()
    return stored.as_strided(scales.shape, (scales.shape[1], 1))


def bf16(a: Tensor, b: Tensor) -> tuple[Product, Tensor, Tensor]:
    return partial(torch.mm, a, b.t()), a, b


def fp8(
    a: Tensor, b: Tensor, row_wise: bool, fast_accumulation: bool = False
) -> tuple[Product, Tensor, Tensor]:
    cols = a.shape[1] if row_wise else 128
    a_codes, a_scales, a_values = quantize(a, 1, cols)
    b_codes, b_scales, b_values = quantize(b, 1 if row_wise else 128, cols)
    if not row_wise:
        a_scales = a_scales.t().contiguous().t()  # cuBLASLt wants them M-major
        b_scales = padded(b_scales)
    product = partial(
        torch._scaled_mm,
        a_codes,
        b_codes.t(),
        scale_a=a_scales,
        scale_b=b_scales.t(),
        out_dtype=torch.bfloat16,
        use_fast_accum=fast_accumulation,
    )
    return product, a_values, b_values


# By the pass of `infer bench` that they compare with.
PEERS: dict[str, dict[str, Prepare]] = {
    "bf16": {"cuBLAS": bf16},
    "block": {"_scaled_mm, blocks (cuBLASLt)": partial(fp8, row_wise=False)},
    "row": {
        "_scaled_mm, rows": partial(fp8, row_wise=True),
        "_scaled_mm, rows, use_fast_accum": partial(
            fp8, row_wise=True, fast_accumulation=True
        ),
    },
}


def shape_of(case: str) -> tuple[int, ...]:
    return SHAPES.get(case) or tuple(map(int, case.partition(":")[2].split(",")))


def measure(case: str, prepare: Prepare) -> float:
    """Return the median time in µs, or raise if the last result is wrong."""
    m, n, k = shape_of(case)
    torch.manual_seed(0)
    normal = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    product, a, b = prepare(normal(m, k), normal(n, k) / k**0.5)
    micros, result = kernel_micros(product)
    sampled = slice(None, None, max(m // 61, 1))
    want = a[sampled].double() @ b.double().t()
    check("the result", result[sampled], want, TOLERANCE)
    return micros


def peers(case: str, phase: str) -> dict[str, Callable[[], float]]:
    return {name: partial(measure, case, way) for name, way in PEERS[phase].items()}
