"""Shapes drawn at random, named as `infer bench` takes them."""

import math
import random
from collections.abc import Callable
from functools import partial


def log_uniform(draw: random.Random, least: int, most: int, step: int = 1) -> int:
    size = math.exp(draw.uniform(math.log(least), math.log(most)))
    return round(size / step) * step


def product(phase: str, draw: random.Random) -> str:
    m = log_uniform(draw, 16, 65_536, 16)
    n, k = (log_uniform(draw, 256, 12_288, 128) for _ in range(2))
    return f"gemm:{m},{n},{k}/{phase}"


def attention(draw: random.Random) -> str:
    length = log_uniform(draw, 128, 16_384, 64)
    tokens = log_uniform(draw, max(length, 4096), 131_072)
    batch = min(math.ceil(tokens / length), 131_072 // length)
    heads, size = log_uniform(draw, 1, 32), draw.choice([32, 64, 128, 256])
    return f"sdpa:{batch},{length},{heads},{size}" + draw.choice(["", ",causal"])


FAMILIES: dict[str, Callable[[random.Random], str]] = {
    "bf16": partial(product, "bf16"),
    "row": partial(product, "row"),
    "block": partial(product, "block"),
    "sdpa": attention,
}


def draw_cases(family: str, count: int, seed: int) -> list[str]:
    """A family's shapes depend on the seed alone, and a longer list only adds to them."""
    draw = random.Random(f"{family} {seed}")
    return [FAMILIES[family](draw) for _ in range(count)]
