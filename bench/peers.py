#!/usr/bin/env python3
"""Run `infer bench`, time what PyTorch offers on the same GPU, and print the ratios.

    go build -o infer ./cmd/infer && python3 bench/peers.py --infer ./infer [CASE...]
    python3 bench/peers.py --infer ./infer --random 30 --seed 1 [--family bf16]

A case is named as for `infer bench`: S1, S1/forward or gemm:96,640,7424. Compiling a
model (T, R and P) takes far longer than timing it, so name only the others for a short run.

--random draws so many shapes of each family (see shapes.py). It prints the fastest peer
of each, and then each family's geometric mean and worst ratio. A peer that cannot take
a shape is passed over, with a message, as long as another can.

A ratio is the peer's time over ours, so above 1 we are faster. Peers that do not come
with PyTorch are stated, not measured: see stated.py. The exit status is 1 if anything
failed, and the other rows are printed all the same. With TRANSDUCER_CUDA_PATH=ampere
our side runs on the Ampere path.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from shapes import FAMILIES, draw_cases
from stated import STATED, STATED_ON

# What measures the peers of a case, by its kind.
MODULES = {"S": "attention", "sdpa": "attention", "G": "products", "gemm": "products"}
MODULES |= dict.fromkeys("TRP", "compiled")


@dataclass
class Ours:
    case: str
    phase: str
    micros: float
    device: str

    @property
    def kind(self) -> str:
        """The letter of a named case, or what comes before a shape."""
        prefix, colon, _ = self.case.partition(":")
        return prefix.lower() if colon else prefix[0]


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
    if ours.kind not in MODULES:
        return
    try:  # only now, so that the stated rows need no PyTorch
        module = importlib.import_module(MODULES[ours.kind])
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
    print("{:<28} {:<9} {:>10}  {:<34} {:<9} {:>10} {:>7}".format(*cells), flush=True)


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


def summarise(family: str, ratios: list[tuple[float, str]], as_json: bool) -> None:
    mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
    worst, case = min(ratios)
    if as_json:
        line = {"family": family, "shapes": len(ratios), "geometric_mean": mean}
        print(json.dumps(line | {"worst": worst, "worst_case": case}))
    else:
        figures = f"geometric mean {mean:.2f}, worst {worst:.2f} at {case}"
        print(f"{family}, {len(ratios)} shapes: {figures}")


def compare_with_all(timings: list[Ours], as_json: bool) -> bool:
    """Print a row for each peer, and return whether all succeeded."""
    succeeded = True
    for ours in timings:
        for peer in peers_of(ours):
            report(ours, peer, as_json)
            succeeded &= peer.source != "failed"
    return succeeded


def compare_with_fastest(timings: list[Ours], as_json: bool) -> bool:
    """Print a row for each timing and a summary, and return whether each had a peer."""
    succeeded = True
    families: dict[str, list[tuple[float, str]]] = {}
    for ours in timings:
        peer = min(peers_of(ours), key=lambda peer: peer.micros or float("inf"))
        report(ours, peer, as_json)
        if peer.micros:
            ratios = families.setdefault(f"{ours.kind} {ours.phase}", [])
            ratios.append((peer.micros / ours.micros, ours.case))
        else:
            succeeded = False
    for family, ratios in families.items():
        summarise(family, ratios, as_json)
    return succeeded


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--infer", default="infer", help="the path of the command")
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.add_argument("--random", type=int, metavar="N", help="shapes of each family")
    parser.add_argument("--seed", type=int, default=0, help="of the shapes")
    parser.add_argument(
        "--family", action="append", choices=FAMILIES, help="may repeat; all by default"
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all by default")
    arguments = parser.parse_args()
    if arguments.random is None:
        if arguments.family:
            parser.error("--family needs --random")
    elif arguments.random < 1 or arguments.cases:
        parser.error("--random takes a positive number, and no CASE beside it")
    else:
        for family in dict.fromkeys(arguments.family or FAMILIES):
            arguments.cases += draw_cases(family, arguments.random, arguments.seed)
    return arguments


def main() -> int:
    arguments = parse_arguments()
    try:
        timings, succeeded = run_infer(arguments.infer, arguments.cases)
    except OSError as error:
        complain(f"{error}; build the command and give its path with --infer")
        return 1
    if timings and not arguments.json:
        print(f"Measured on {timings[0].device}. Stated times are from {STATED_ON}.")
        print_row("case", "pass", "ours, µs", "peer", "source", "peer, µs", "ratio")
    compare = compare_with_fastest if arguments.random else compare_with_all
    succeeded &= compare(timings, arguments.json)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
