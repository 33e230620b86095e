#!/usr/bin/env python3
"""Times tl beside PyTorch on a GPU: the rows of cpu.py, training from host memory, and streamed weights.

Needs no Rust: copy the `tl` binary, benches/ and examples/, `pip install torch transformers`, and give --tl.
"""

import tempfile
from functools import partial
from pathlib import Path

import torch

from timing import Tl, best_of, milliseconds, options_for, parse, peer, print_heading, print_row
from transfers import print_streaming, print_training
from workloads import KERNELS, NEW_TOKENS, ROWS, SWEEPS, Row

PARTS = [*ROWS, "training", "streaming"]


def copy_rate(device: str, rounds: int) -> float:
    """The bytes that a copy within the device reads and writes in a second."""
    source = torch.ones(1 << 28, device=device)
    copy = peer(partial(torch.empty_like(source).copy_, source), torch.get_device_module(device).synchronize)
    return float(2 * source.nbytes / best_of(rounds, {"": copy})[""])


def least_bytes(name: str, row: Row) -> int:
    """One reading of the inputs and one writing of the results, for each time that the work goes over them."""
    if name in KERNELS:
        return sum(x.nbytes for x in [*row.inputs.values(), *row.results]) * (SWEEPS if name == "heat" else 1)
    return sum(x.nbytes for x in row.model.parameters()) * (NEW_TOKENS if name == "gpt2" else 1)


def print_rows(tl: Tl, device: str, rounds: int, names: list[str]) -> None:
    rate = copy_rate(device, rounds)
    print(
        f"\nEach time is followed by the row's least traffic in that time, as a share of {rate / 1e9:.0f} GB/s of copying."
    )
    print_heading("Row", "tl", "PyTorch", "torch.compile", "Ratio to the fastest")
    for name in names:
        row = ROWS[name](tl, device)
        row.check(tl)
        peers = list(row.peers.values())
        if name in ("minilm", "resnet18"):
            peers.append(partial(torch.compile(row.model, dynamic=False), *row.inputs.values()))
        turns = [tl.contender(row.source), *(peer(work, torch.get_device_module(device).synchronize) for work in peers)]
        ours, *theirs = best_of(rounds, {str(place): turn for place, turn in enumerate(turns)}).values()
        cells = [f"{milliseconds(t)} ms, {100 * least_bytes(name, row) / t / rate:.0f}%" for t in [ours, *theirs]]
        print_row(f"`{name}`", *[*cells, ""][:3], f"{min(theirs) / ours:.2f}")


def main() -> None:
    parser = options_for(__doc__, PARTS)
    parser.add_argument("--rehearse", action="store_true", help="check this script with the CPU in the GPU's place")
    options = parse(parser, PARTS)
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --rehearse runs without one")
    device, gpu, iterations, tokens = ("cpu", "off", 3, 3) if options.rehearse else ("cuda", "require", 32, NEW_TOKENS)
    torch.manual_seed(0)
    # tl computes f32 in f32.
    torch.backends.cudnn.allow_tf32 = False
    machine = "A rehearsal on the CPU, whose figures say nothing of a GPU" if options.rehearse else None
    print(f"{machine or torch.cuda.get_device_name()}; torch {torch.__version__}.")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        tl = Tl(options.tl, ["--gpu", gpu, "--device", "cuda"], Path(folder))
        if names := [name for name in options.parts if name in ROWS]:
            print_rows(tl, device, options.rounds, names)
        if "training" in options.parts:
            print_training(tl, device, options.rounds, iterations)
        if "streaming" in options.parts:
            print_streaming(tl, device, options.rounds, tokens)


if __name__ == "__main__":
    main()
