#!/usr/bin/env python3
"""Run `infer bench`, time what PyTorch offers on the same GPU, and print the ratios.

    go build -o infer ./cmd/infer && python3 bench/peers.py --infer ./infer [CASE...]

A case is named as for `infer bench`: S1, or S1/forward. Compiling a model (T, R and P)
takes far longer than timing it, so name only the others for a short run.

A ratio is the peer's time over ours, so above 1 we are faster. Peers that do not come
with PyTorch are stated, not measured: see stated.py. The exit status is 1 if anything
failed, and the other rows are printed all the same. With TRANSDUCER_CUDA_PATH=ampere
our side runs on the Ampere path.
"""

import argparse
import importlib
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from stated import STATED, STATED_ON

# What measures the peers of a case, by its letter.
MODULES = {"S": "attention", "G": "products"} | dict.fromkeys("TRP", "compiled")


@dataclass
class Ours:
    case: str
    phase: str
    micros: float
    device: str


@dataclass
class Peer:
    name: str
    source: str  # "measured", "stated" or "failed"
    micros: float | None = None


def complain(message: str) -> None:
    print(f"peers: {message}", file=sys.stderr)


def run_infer(infer: str, cases: list[str]) -> tuple[list[Ours], bool]:
    """Return our timings and whether all succeeded. It ends before PyTorch starts."""
    command = [infer, "bench", "--json", "--device", "cuda", *cases]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    timings = [Ours(x["case"], x["pass"], x["micros"], x["device"]) for x in lines]
    return timings, done.returncode == 0


def measured_peers(ours: Ours) -> Iterator[Peer]:
    if ours.case[0] not in MODULES:
        return
    try:  # only now, so that the stated rows need no PyTorch
        module = importlib.import_module(MODULES[ours.case[0]])
    except ImportError as error:
        complain(f"{ours.case} {ours.phase}: {error}")
        yield Peer("PyTorch", "failed")
        return
    for name, measure in module.peers(ours.case, ours.phase).items():
        try:
            yield Peer(name, "measured", measure())
        except Exception as error:  # noqa: BLE001 - PyTorch refuses with many types
            complain(f"{ours.case} {name}: {error}")
            yield Peer(name, "failed")


def peers_of(ours: Ours) -> list[Peer]:
    stated = STATED.get((ours.case, ours.phase), {})
    return [
        *measured_peers(ours),
        *(Peer(name, "stated", micros) for name, micros in stated.items()),
    ]


def print_row(*cells: str) -> None:
    print("{:<5} {:<9} {:>10}  {:<34} {:<9} {:>10} {:>7}".format(*cells), flush=True)


def report(ours: Ours, peer: Peer, as_json: bool) -> None:
    ratio = peer.micros / ours.micros if peer.micros else None
    if as_json:
        line = {"case": ours.case, "pass": ours.phase, "micros": ours.micros}
        line |= {"device": ours.device, "peer": asdict(peer), "ratio": ratio}
        print(json.dumps(line), flush=True)
        return
    figures = (f"{peer.micros:.1f}", f"{ratio:.2f}") if ratio else ("-", "-")
    print_row(
        ours.case, ours.phase, f"{ours.micros:.1f}", peer.name, peer.source, *figures
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--infer", default="infer", help="the path of the command")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all by default")
    arguments = parser.parse_args()
    try:
        timings, succeeded = run_infer(arguments.infer, arguments.cases)
    except OSError as error:
        complain(f"{error}; build the command and give its path with --infer")
        return 1
    if timings and not arguments.json:
        print(f"Measured on {timings[0].device}. Stated times are from {STATED_ON}.")
        print_row("case", "pass", "ours, µs", "peer", "source", "peer, µs", "ratio")
    for ours in timings:
        for peer in peers_of(ours):
            report(ours, peer, arguments.json)
            succeeded &= peer.source != "failed"
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
