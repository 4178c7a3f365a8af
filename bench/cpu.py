#!/usr/bin/env python3
"""Time the CPU back end beside plain PyTorch in f32, on the same number of threads.

    go build -o infer ./cmd/infer && python3 bench/cpu.py --infer ./infer [CASE...]

A ratio is PyTorch's time over ours, so above 1 we are faster.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

# The small model of `infer bench`.
ITEMS, DIM, BLOCKS, HEADS, MAX_LEN = 3952, 50, 8, 2, 200
USERS, NEGATIVES, DROPOUT, TEMPERATURE = 128, 128, 0.2, 0.05
POSITIONS, TIME_BUCKETS = MAX_LEN + 11, 129

Work = Callable[[], object]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.uvqk = nn.Linear(DIM, 4 * DIM, bias=False)
        self.output = nn.Linear(DIM, DIM)
        self.position = nn.Parameter(0.02 * torch.randn(MAX_LEN))
        self.time = nn.Parameter(0.02 * torch.randn(TIME_BUCKETS))

    def forward(self, x: Tensor, distance: Tensor, buckets: Tensor) -> Tensor:
        u, *vqk = functional.silu(self.uvqk(norm(x))).chunk(4, dim=-1)
        v, q, k = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in vqk)
        bias = self.position[distance] + self.time[buckets]
        weights = functional.silu(q @ k.mT + bias.unsqueeze(1)).tril()
        attended = (weights @ v / POSITIONS).transpose(1, 2).flatten(2)
        gated = functional.dropout(u * norm(attended), DROPOUT, self.training)
        return x + self.output(gated)


class HSTU(nn.Module):
    """The paper's model, on histories that are padded on the right."""

    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Parameter(0.02 * torch.randn(ITEMS, DIM))
        self.positions = nn.Parameter(0.02 * torch.randn(MAX_LEN, DIM))
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))

    def forward(self, items: Tensor, times: Tensor) -> Tensor:
        x = functional.embedding(items, self.items) * DIM**0.5 + self.positions
        x = functional.dropout(x, DROPOUT, self.training)
        places = torch.arange(MAX_LEN)
        distance = (places[:, None] - places).clamp(min=0)
        gaps = (times[:, 1:, None] - times[:, None, :-1]).abs().clamp(min=1)
        buckets = (gaps.log() / 0.301).long().clamp(max=TIME_BUCKETS - 1)
        for block in self.blocks:
            x = block(x, distance, buckets)
        return functional.normalize(x, dim=-1)


def norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, (DIM,), eps=1e-6)


def events(users: int) -> tuple[Tensor, Tensor]:
    """Return items and times, with gaps log-uniform from 1 s to 30 days."""
    gaps = (30 * 86400) ** torch.rand(users, MAX_LEN + 1)
    return torch.randint(ITEMS, gaps.shape), gaps.long().cumsum(1)


def training_step() -> Work:
    model, (items, times) = HSTU(), events(USERS)
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = 1 + torch.arange(USERS) * 7919 % MAX_LEN
    live = torch.arange(MAX_LEN) < lengths[:, None]

    def step() -> float:
        users, positives = model(items[:, :-1], times)[live], items[:, 1:][live, None]
        negatives = torch.randint(ITEMS, (len(users), NEGATIVES))
        table = functional.normalize(model.items)
        rows = functional.embedding(torch.cat([positives, negatives], 1), table)
        logits = (rows @ users[:, :, None]).squeeze(2) / TEMPERATURE
        logits[:, 1:].masked_fill_(negatives == positives, -5e4)
        loss = -logits.log_softmax(1)[:, 0].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def request() -> Work:
    model, (items, times) = HSTU().eval(), events(1)
    table, history = functional.normalize(model.items.detach()), items[:, :-1]

    @torch.inference_mode()
    def top() -> object:
        scores = table @ model(history, times)[0, -1]
        scores[history[0]] = -torch.inf
        return scores.topk(10)

    return top


def product(m: int, n: int, k: int) -> Work:
    a, b = torch.randn(m, k), torch.randn(n, k)
    return partial(torch.mm, a, b.t(), out=torch.empty(m, n))


PEERS: dict[str, Callable[[], Work]] = {
    "C1": partial(product, 1024, 1024, 1024),
    "C2": partial(product, 4096, 1024, 256),
    "T1": training_step,
    "R1/small": request,
}


def median_micros(work: Work) -> float:
    """As in `infer bench`: of 30 runs, or of as few as 3 that add up to 10 seconds."""
    work()
    seconds: list[float] = []
    while len(seconds) < 3 or len(seconds) < 30 and sum(seconds) < 10:
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--infer", default="infer", help="the path of the command")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("cases", nargs="*", choices=[*PEERS, []], help="default: all")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    environment = os.environ | {"GOMAXPROCS": str(arguments.threads)}
    print(f"{'case':<9}{'ours, µs':>12}{'PyTorch, µs':>14}{'ratio':>7}  device")
    for case in arguments.cases or PEERS:
        command = [arguments.infer, "bench", "--json", "--device", "cpu", case]
        line = json.loads(subprocess.check_output(command, env=environment))
        ours, peer = line["micros"], median_micros(PEERS[case]())
        row = f"{case:<9}{ours:>12.0f}{peer:>14.0f}{peer / ours:>7.2f}"
        print(f"{row}  {line['device']}", flush=True)


if __name__ == "__main__":
    main()
