#!/usr/bin/env python3
"""Time the CPU back end beside plain PyTorch in f32, on the same number of threads.

    go build -o infer ./cmd/infer && python3 bench/cpu.py --infer ./infer [CASE...]

A ratio is PyTorch's time over ours, so above 1 we are faster.
"""

import argparse
import json
import os
import subprocess
from collections.abc import Callable
from functools import partial

import torch
from models import MAX_LEN, SMALL, Requests, Training
from timing import wall_micros

Work = Callable[[], object]


def training_step() -> Work:
    training = Training(SMALL)
    return lambda: training.update(training.loss())


def request() -> Work:
    return torch.inference_mode()(Requests(SMALL, [MAX_LEN], torch.float32).top)


def product(m: int, n: int, k: int) -> Work:
    a, b = torch.randn(m, k), torch.randn(n, k)
    return partial(torch.mm, a, b.t(), out=torch.empty(m, n))


PEERS: dict[str, Callable[[], Work]] = {
    "C1": partial(product, 1024, 1024, 1024),
    "C2": partial(product, 4096, 1024, 256),
    "T1": training_step,
    "R1/small": request,
}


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
        ours, peer = line["micros"], wall_micros(PEERS[case]())
        row = f"{case:<9}{ours:>12.0f}{peer:>14.0f}{peer / ours:>7.2f}"
        print(f"{row}  {line['device']}", flush=True)


if __name__ == "__main__":
    main()
