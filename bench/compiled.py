"""The models in bf16 under torch.compile, each one CUDA graph without host copies.

A block is compiled once and serves the whole stack, which keeps compiling short.
"""

from collections.abc import Callable
from functools import partial

import torch
from models import HSTU, LARGE, MAX_LEN, SMALL, STU, Requests, Size, Training
from timing import check, jagged, wall_micros
from torch import Tensor, nn

TOLERANCE = 0.05  # between the compiled model and the plain one, both in bf16
STATIC = {"fullgraph": True, "dynamic": False}


def compile_model(model: HSTU) -> None:
    for block in model.blocks:
        block.compile(**STATIC)
    for part in ("embed", "loss"):
        setattr(model, part, torch.compile(getattr(model, part), **STATIC))


def replay_micros(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    """Return the median time of the captured work, and what its last replay gave."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # capture needs its warm-up off the default stream
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        result = work()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return wall_micros(replay), result


def training_step(size: Size) -> float:
    with torch.device("cuda"):
        training = Training(size, fused=True, capturable=True)
    with torch.no_grad():
        first = float(training.loss())
    compile_model(training.model)

    def step() -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = training.loss()
        return training.update(loss)

    micros, last = replay_micros(step)
    if not last < first:
        raise ArithmeticError(f"the loss went from {first} to {float(last)}")
    return micros


def requests(size: Size, lengths: list[int]) -> float:
    with torch.device("cuda"):
        batch = Requests(size, lengths, torch.bfloat16)
    want = batch.top()
    compile_model(batch.model)
    micros, scores = replay_micros(batch.top)
    check("a best score", scores, want, TOLERANCE)
    return micros


def stu_stack(backward: bool, dim: int = 512, longest: int = 2048) -> float:
    """PyTorch has no jagged pointwise attention, so it pads four groups by length."""
    lengths = sorted(jagged(128, longest))
    with torch.device("cuda"):
        stack = nn.Sequential(*(STU(dim, 4, longest) for _ in range(5))).bfloat16()
        # Rounded up, so that the rows of the scores stay aligned.
        shapes = [(32, -(-length // 16) * 16, dim) for length in lengths[31::32]]
        groups = [torch.randn(shape).bfloat16().requires_grad_() for shape in shapes]

    def run(x: Tensor) -> Tensor:
        with torch.set_grad_enabled(backward):
            out = stack(x)
        if not backward:
            return out
        return torch.autograd.grad(out, [x, *stack.parameters()], x.detach())[0]

    want = run(groups[0])
    for layer in stack:
        layer.compile(**STATIC)
    micros, got = replay_micros(lambda: [run(x) for x in reversed(groups)][-1])
    check("the shortest group", got, want, TOLERANCE)
    return micros


CASES: dict[tuple[str, str], Callable[[], float]] = {
    ("T1", "step"): partial(training_step, SMALL),
    ("T2", "step"): partial(training_step, LARGE),
    ("R1", "small"): partial(requests, SMALL, [MAX_LEN]),
    ("R1", "large"): partial(requests, LARGE, [MAX_LEN]),
    ("R2", "small"): partial(requests, SMALL, jagged(1024, MAX_LEN)),
    ("R2", "large"): partial(requests, LARGE, jagged(1024, MAX_LEN)),
    ("P1", "forward"): partial(stu_stack, backward=False),
    ("P1", "step"): partial(stu_stack, backward=True),
}


def measure(case: Callable[[], float]) -> float:
    torch.manual_seed(0)
    torch.compiler.reset()  # or the cases together pass the limit on recompiling
    torch.cuda.empty_cache()
    return case()


def peers(case: str, phase: str) -> dict[str, Callable[[], float]]:
    if (case, phase) not in CASES:
        return {}
    return {"compiled PyTorch, no host copies": partial(measure, CASES[case, phase])}
