#!/usr/bin/env python3
"""Times tl beside its peers on the CPU, and prints the tables of docs/performance.md.

Needs Linux, rustc, a C++ compiler for torch.compile, and `pip install -r benches/requirements.txt`.
"""

import ctypes
import os
import statistics
import tempfile
from importlib.metadata import version
from pathlib import Path

# The peers keep the memory that they free, as tl does, or their rows would time page faults. These are M_MMAP_MAX,
# M_TRIM_THRESHOLD and M_ARENA_MAX, set before the peers are loaded.
for option, value in ((-4, 0), (-1, 2**31 - 1), (-8, 1)):
    ctypes.CDLL(None).mallopt(option, value)
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

import torch

import targets
from cpu_peers import more_peers
from jobs import JOB_ROWS
from operations import print_operations
from pretrained import PRETRAINED_ROWS
from row import Setup
from targets import Measured, Target
from timing import Tl, best_of, milliseconds, options_for, parse, peer, print_heading, print_row
from workloads import KERNEL_ROWS

ROWS = KERNEL_ROWS | JOB_ROWS | PRETRAINED_ROWS
PARTS = [*ROWS, "checkpoint", "start", "operations"]
PACKAGES = ["torch", "jax", "transformers", "onnxruntime"]


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), os.uname().machine)
    cores, simd = len(os.sched_getaffinity(0)), torch.backends.cpu.get_cpu_capability()
    return f"{model}, {cores} cores, {simd}; " + ", ".join(f"{name} {version(name)}" for name in PACKAGES) + "."


def measure(tl: Tl, rounds: int, name: str) -> Measured:
    row = ROWS[name](Setup(tl, "cpu"))
    if row.reference:
        row.check(row.results_of(tl))
    peers = row.peers | more_peers(name, row, tl.folder)
    contenders = {"tl": tl.contender(row.source)} | {who: peer(work) for who, work in peers.items()}
    return Measured(row.source, best_of(rounds, contenders))


def print_rows(tl: Tl, rounds: int, names: list[str]) -> list[Target]:
    """Prints the rows as they are measured, and gives their targets."""
    print_heading("Row", "tl, ms", "Peers, ms", "Ratio to the fastest", "Busy over one thread")
    ratios, slowdowns, found = {}, {}, list[Target]()
    for name in names:
        row = measure(tl, rounds, name)
        peers = sorted((seconds, who) for who, seconds in row.seconds.items() if who != "tl")
        ratios[name], slowdowns[name] = peers[0][0] / row.seconds["tl"], targets.busy_slowdown(tl, rounds, row.source)
        listed = ", ".join(f"{who} {milliseconds(seconds)}" for seconds, who in peers)
        print_row(f"`{name}`", milliseconds(row.seconds["tl"]), listed, f"{ratios[name]:.2f}", f"{slowdowns[name]:.2f}")
        if name in targets.OF_ROWS:
            found.extend(targets.OF_ROWS[name](tl, rounds, row))
    slowest, hindered = min(ratios, key=ratios.__getitem__), max(slowdowns, key=slowdowns.__getitem__)
    return [
        Target("geometric mean of the ratios", statistics.geometric_mean(ratios.values()), f"{len(names)} rows", 1.5),
        Target("least ratio", ratios[slowest], f"`{slowest}`", least=0.9),
        Target("greatest time on a busy machine over one thread's", slowdowns[hindered], f"`{hindered}`", most=1.25),
        *found,
    ]


def main() -> None:
    options = parse(options_for(__doc__, PARTS, rounds=3), PARTS)
    torch.manual_seed(0)
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        tl = Tl(options.tl, ["--gpu", "off", "--device", "cpu"], Path(folder))
        names = [name for name in options.parts if name in ROWS]
        found = print_rows(tl, options.rounds, names) if names else []
        if "checkpoint" in options.parts:
            found.extend(targets.checkpoint(tl, options.rounds))
        if "start" in options.parts:
            found.extend(targets.start(tl, options.rounds))
        if found:
            print_heading("Target", "Wanted", "Measured", "")
        for target in found:
            print_row(*target.cells())
        if "operations" in options.parts:
            print_operations(tl, options.rounds)


if __name__ == "__main__":
    main()
