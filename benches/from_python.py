#!/usr/bin/env python3
"""Times calls of tl from Python, beside PyTorch and torch.compile.

Needs what cpu.py does, and the package: `pip install .`.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

import numpy as np
import tl_lang
import torch

from pretrained import PRETRAINED_ROWS
from row import Setup
from timing import Contender, Tl, Work, best_of, milliseconds, options_for, parse, peer, print_heading, print_row
from workloads import KERNEL_ROWS, KERNELS

ROWS = KERNEL_ROWS | PRETRAINED_ROWS
PARTS = ["call", "start", "growth", "turns", *ROWS]
SMALL = "fn f(x) => x * 2 + 1"

# Each prints the seconds from its `start` on. PyTorch's own import is not counted.
IMPORT = "import numpy\nstart = clock()\nimport tl_lang"
FIRST_CALL = f"import numpy\nstart = clock()\nimport tl_lang\ntl_lang.loads({SMALL!r}).f(numpy.ones(8))"
FIRST_COMPILE = "import torch\nstart = clock()\ntorch.compile(lambda x: x * 2 + 1)(torch.ones(8))"


def many(work: Work, count: int) -> Contender:
    """For work that is too short to time alone."""
    work()
    return lambda: min(timeit.repeat(work, number=count, repeat=5)) / count


def print_calls(rounds: int) -> None:
    def eager(x: torch.Tensor) -> torch.Tensor:
        return x * 2 + 1

    f, compiled, x = tl_lang.loads(SMALL).f, torch.compile(eager), torch.ones(8)
    tracked = torch.ones(8, requires_grad=True)
    print_heading("A call on 8 elements", "tl, µs", "torch.compile, µs", "Ratio")
    rows: dict[str, tuple[Work, Work]] = {
        "NumPy": (partial(f, x.numpy()), partial(compiled, x)),
        "PyTorch": (partial(f, x), partial(compiled, x)),
        "PyTorch, forward and backward": (lambda: f(tracked).backward(x), lambda: compiled(tracked).backward(x)),
    }
    for name, works in rows.items():
        ours, theirs = best_of(rounds, {str(at): many(work, 2000) for at, work in enumerate(works)}).values()
        print_row(name, f"{ours * 1e6:.1f}", f"{theirs * 1e6:.1f}", f"{theirs / ours:.2f}")


def print_start(rounds: int) -> None:
    def fresh(source: str, is_cached: bool = True) -> float:
        program = f"from time import perf_counter as clock\n{source}\nprint(clock() - start)"
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({} if is_cached else {"TORCHINDUCTOR_CACHE_DIR": empty})
            return float(subprocess.check_output([sys.executable, "-c", program], env=environment))

    contenders: dict[str, Contender] = {
        "`import tl_lang`, after NumPy": partial(fresh, IMPORT),
        "that, `loads` and the first call": partial(fresh, FIRST_CALL),
        "torch.compile's first call, with an empty cache": partial(fresh, FIRST_COMPILE, is_cached=False),
        "the same from its cache": partial(fresh, FIRST_COMPILE),
    }
    seconds = best_of(rounds, contenders)
    print_heading("In a new process", "ms", "Ratio to tl's first call")
    for name, taken in seconds.items():
        print_row(name, milliseconds(taken), f"{taken / seconds['that, `loads` and the first call']:.1f}")


def print_growth() -> None:
    f = tl_lang.loads("fn f(p, k, name) => {y: p.x * k, same: p.x, name}").f
    tensors = [make(size) for make in (np.ones, torch.ones) for size in range(2, 9)]

    def kilobytes_after(count: int) -> int:
        for number in range(count):
            f({"x": tensors[number % len(tensors)]}, number, str(number))
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024

    before = kilobytes_after(10_000)
    print_heading("Calls with changing sizes, ints and strings", "Growth of the process, KiB", "Compilations")
    print_row("1,000,000", str(kilobytes_after(1_000_000) - before), str(f.compilations))


def print_turns(rounds: int) -> None:
    """A worker that spun after a call would hold up the PyTorch operation that follows."""
    x, a = torch.randn(1 << 18), torch.randn(256, 256)
    print_heading("A PyTorch product right after a call", "µs", "Ratio")

    def after(threads: int | None) -> Contender:
        f = tl_lang.loads("fn f(x) => x.exp()", threads=threads).f
        return lambda: statistics.median(timeit.repeat(lambda: a @ a, partial(f, x), number=1, repeat=300))

    seconds = best_of(rounds, {"tl has no workers": after(1), "tl uses every core": after(None)})
    for name, taken in seconds.items():
        print_row(name, f"{taken * 1e6:.0f}", f"{taken / seconds['tl has no workers']:.2f}")


def print_rows(tl: Tl, rounds: int, names: list[str]) -> None:
    """A kernel gets PyTorch's tensors as its arguments."""
    print_heading("Row", "From Python, ms", "`tl run`, ms", "Ratio")
    for name in names:
        row = ROWS[name](Setup(tl, "cpu"))
        with contextlib.chdir(tl.folder):
            module = tl_lang.loads(row.source, gpu="off", device="cpu")
        work = partial(getattr(module, name), row.inputs) if name in KERNELS else module.work
        results = work()
        tensors = [torch.as_tensor(x) for x in (results if isinstance(results, list) else [results])]
        row.check(tensors[: len(row.wanted)])
        ours, theirs = best_of(rounds, {"Python": peer(work), "tl run": tl.contender(row.source)}).values()
        print_row(f"`{name}`", milliseconds(ours), milliseconds(theirs), f"{ours / theirs:.2f}")


def main() -> None:
    options = parse(options_for(__doc__, PARTS, rounds=3), PARTS)
    torch.manual_seed(0)
    if "call" in options.parts:
        print_calls(options.rounds)
    if "start" in options.parts:
        print_start(options.rounds)
    if "growth" in options.parts:
        print_growth()
    if "turns" in options.parts:
        print_turns(options.rounds)
    if names := [name for name in options.parts if name in ROWS]:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            print_rows(Tl(options.tl, ["--gpu", "off", "--device", "cpu"], Path(folder)), options.rounds, names)


if __name__ == "__main__":
    main()
