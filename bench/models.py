"""The models of `infer bench` in plain PyTorch, on histories padded on the right."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from timing import jagged
from torch import Tensor, nn
from torch.nn import functional

MAX_LEN, USERS, NEGATIVES, DROPOUT, TEMPERATURE = 200, 128, 128, 0.2, 0.05
POSITIONS, TIME_BUCKETS = MAX_LEN + 11, 129


@dataclass
class Size:
    items: int
    dim: int
    blocks: int
    heads: int


SMALL, LARGE = Size(3952, 50, 8, 2), Size(131262, 256, 16, 8)


def norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=1e-6)


def attend(vqk: list[Tensor], heads: int, score: Callable[[Tensor], Tensor]) -> Tensor:
    """Causal pointwise attention, before its divisor. score takes the products q·k."""
    v, q, k = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in vqk)
    weights = functional.silu(score(q @ k.mT)).tril()
    return (weights @ v).transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.uvqk = nn.Linear(size.dim, 4 * size.dim, bias=False)
        self.output = nn.Linear(size.dim, size.dim)
        self.position = nn.Parameter(0.02 * torch.randn(MAX_LEN))
        self.time = nn.Parameter(0.02 * torch.randn(TIME_BUCKETS))

    def forward(self, x: Tensor, distance: Tensor, buckets: Tensor) -> Tensor:
        u, *vqk = functional.silu(self.uvqk(norm(x))).chunk(4, dim=-1)
        bias = (self.position[distance] + self.time[buckets]).unsqueeze(1)
        attended = attend(vqk, self.heads, lambda dots: dots + bias) / POSITIONS
        gated = functional.dropout(u * norm(attended), DROPOUT, self.training)
        return x + self.output(gated)


class HSTU(nn.Module):
    """The paper's model. Its inputs have one event more than MAX_LEN: the next."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.items = nn.Parameter(0.02 * torch.randn(size.items, size.dim))
        self.positions = nn.Parameter(0.02 * torch.randn(MAX_LEN, size.dim))
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.blocks))

    def embed(self, items: Tensor, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = functional.embedding(items[:, :-1], self.items) * self.items.shape[1] ** 0.5
        x = functional.dropout(x + self.positions, DROPOUT, self.training)
        places = torch.arange(MAX_LEN, device=items.device)
        gaps = (times[:, 1:, None] - times[:, None, :-1]).abs().clamp(min=1)
        buckets = (gaps.log() / 0.301).long().clamp(max=TIME_BUCKETS - 1)
        return x, (places[:, None] - places).clamp(min=0), buckets

    def forward(self, items: Tensor, times: Tensor, rows: Tensor) -> Tensor:
        """Return the unit vectors of some rows of the flattened batch."""
        x, distance, buckets = self.embed(items, times)
        for block in self.blocks:
            x = block(x, distance, buckets)
        return functional.normalize(x.flatten(0, 1)[rows])

    def loss(self, users: Tensor, positives: Tensor) -> Tensor:
        shape = (len(users), NEGATIVES)
        negatives = torch.randint(len(self.items), shape, device=users.device)
        table = functional.normalize(self.items)
        rows = functional.embedding(torch.cat([positives, negatives], 1), table)
        logits = (rows @ users[:, :, None]).squeeze(2) / TEMPERATURE
        logits[:, 1:].masked_fill_(negatives == positives, -5e4)
        return -logits.log_softmax(1)[:, 0].mean()


def events(size: Size, users: int) -> tuple[Tensor, Tensor]:
    """Return items and times, with gaps log-uniform from 1 s to 30 days."""
    gaps = (30 * 86400) ** torch.rand(users, MAX_LEN + 1)
    return torch.randint(size.items, gaps.shape), gaps.long().cumsum(1)


class Training:
    """Steps of AdamW on one batch."""

    def __init__(self, size: Size, **optimizer: bool) -> None:
        self.model, (self.items, self.times) = HSTU(size), events(size, USERS)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), **optimizer)
        live = torch.arange(MAX_LEN) < torch.tensor(jagged(USERS, MAX_LEN))[:, None]
        self.rows = live.flatten().nonzero().squeeze(1)
        self.positives = self.items[:, 1:][live, None]

    def loss(self) -> Tensor:
        users = self.model(self.items, self.times, self.rows)
        return self.model.loss(users, self.positives)

    def update(self, loss: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()


class Requests:
    """The ten best items that each user has not seen."""

    def __init__(self, size: Size, lengths: list[int], dtype: torch.dtype) -> None:
        self.model = HSTU(size).to(dtype).eval().requires_grad_(False)
        self.table = functional.normalize(self.model.items)
        self.items, self.times = events(size, len(lengths))
        last = torch.tensor(lengths) - 1
        self.rows = torch.arange(len(lengths)) * MAX_LEN + last
        self.seen = self.items.gather(1, torch.arange(MAX_LEN).minimum(last[:, None]))

    def top(self) -> Tensor:
        scores = self.model(self.items, self.times, self.rows) @ self.table.T
        return scores.scatter_(1, self.seen, -torch.inf).topk(10).values


class STU(nn.Module):
    """Meta's production layer, without dropout."""

    def __init__(self, dim: int, heads: int, divisor: int) -> None:
        super().__init__()
        self.heads, self.alpha, self.divisor = heads, (dim / heads) ** -0.5, divisor
        self.input_norm, self.output_norm = (nn.LayerNorm(dim, 1e-6) for _ in range(2))
        self.uvqk = nn.Linear(dim, 4 * dim)
        self.output = nn.Linear(3 * dim, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        u, *vqk = self.uvqk(self.input_norm(x)).chunk(4, dim=-1)
        a = attend(vqk, self.heads, lambda dots: self.alpha * dots) / self.divisor
        u = functional.silu(u)
        return x + self.output(torch.cat([u, a, u * self.output_norm(a)], -1))
