"""The two ways in which `infer bench` takes a time, and its check of a result."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

RUNS = 30
PATIENCE_MICROS = 300_000  # after which a slow kernel has run often enough
FLUSH_BYTES = 256 << 20
PAUSE_CYCLES = 2_000_000  # about 1 ms, in which the host queues the kernels

Result = TypeVar("Result")


def kernel_micros(work: Callable[[], Result]) -> tuple[float, Result]:
    """Return the median time by device events with a cold cache, and the last result."""
    flush = torch.empty(FLUSH_BYTES, device="cuda", dtype=torch.uint8)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    micros: list[float] = []
    result = work()
    while len(micros) < 3 or len(micros) < RUNS and sum(micros) < PATIENCE_MICROS:
        del result  # so that the allocator hands out the same memory
        flush.zero_()
        torch.cuda._sleep(PAUSE_CYCLES)
        start.record()
        result = work()
        end.record()
        end.synchronize()
        micros.append(start.elapsed_time(end) * 1000)
    return float(statistics.median(micros)), result


def wall_micros(work: Callable[[], object]) -> float:
    """Return the median of 30 runs, or of as few as 3 that add up to 10 seconds."""
    work()
    seconds: list[float] = []
    while len(seconds) < 3 or len(seconds) < RUNS and sum(seconds) < 10:
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6


def check(name: str, got: Tensor, want: Tensor, tolerance: float) -> None:
    """Raise if got is further from want than this share of its largest value."""
    got, want = got.detach().double(), want.detach().double()
    error = float((got - want).abs().max() / want.abs().max())
    if not error <= tolerance:
        raise ArithmeticError(f"{name} is off by {error:.3g} of its largest value")


def jagged(sequences: int, longest: int) -> list[int]:
    return [1 + i * 7919 % longest for i in range(sequences)]
