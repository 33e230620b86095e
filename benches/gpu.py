"""Tests tl on a GPU, and times it beside PyTorch and torch.compile.

It needs the tl binary, this tree and PyTorch. The exit status is 1 if any part fails or runs out of time.
"""

import ctypes
import os
import platform
import signal
import sys
import tempfile
import time
import traceback
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from gpu_benchmarks import ROWS, Benchmarks, seconds_for
from gpu_rows.layers import pinned
from gpu_tests import Tests
from processes import Worker, WorkerError, run_until
from report import LOG, Report
from row import Setup
from timing import ROOT, Tl, best_of, options_for, parse, peer, three_digits

PARTS = ["doctor", "programs", "sanitizer", *ROWS]
# For describing the machine, and again for `tl doctor`.
OPENING_SECONDS = 45
# However many rows there are to time, the tests and torch.compile get this share of the limit.
MIN_PREPARING_SHARE = 0.4


def copy_rate(setup: Setup, source: torch.Tensor) -> float:
    """GB a second that arrive on the device."""
    copy = partial(torch.empty_like(source, device=setup.device).copy_, source, non_blocking=True)
    return float(source.nbytes / best_of(1, {"": peer(copy, setup.wait)})[""] / 1e9)


def describe_machine(setup: Setup, report: Report) -> Iterator[int]:
    """Gives the number of GPUs. The driver is asked, since PyTorch does not see the simulator's."""
    driver, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
    count, version = ctypes.c_int(), ctypes.c_int()
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGetCount(ctypes.byref(count))
        or driver.cuDeviceGetName(name, len(name), 0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    )
    assert not status, f"the CUDA driver returned the error {status}"
    cuda, cores = f"{version.value // 1000}.{version.value % 1000 // 10}", len(os.sched_getaffinity(0))
    report.say(f"{count.value} × {name.value.decode()}, with a driver for CUDA {cuda}, and {cores} cores.")
    tl = setup.tl.output_of([str(setup.tl.binary), "--version"]).strip()
    report.say(f"{tl}, Python {platform.python_version()}, PyTorch {torch.__version__}.")
    yield count.value
    elements = setup.size(1 << 26, 1 << 10)
    within = 2 * copy_rate(setup, torch.ones(4 * elements, device=setup.device))
    upload = copy_rate(setup, pinned(torch.ones(elements), setup.device))
    report.say(
        f"In PyTorch, a copy on the device reads and writes {three_digits(within)} GB/s, "
        f"and one from pinned memory uploads {three_digits(upload)} GB/s."
    )
    yield count.value


def doctor(tl: Tl, report: Report, deadline: float) -> bool:
    status, output, errors = run_until(deadline, [str(tl.binary), "doctor"], tl.folder, {})
    report.say(f"\n```text\n{output}{errors}```\n")
    return status == 0 or report.problem(f"`tl doctor` {'ran out of time' if status is None else 'failed'}")


def passes(name: str, part: Callable[[], bool], report: Report) -> bool:
    """A part's exception must not lose the other parts."""
    try:
        return part()
    except Exception:  # noqa: BLE001
        return report.problem(f"`{name}` failed", traceback.format_exc())


def failed_parts(options: Namespace, setup: Setup, report: Report, end: float) -> list[str]:
    def soon() -> float:
        return min(end, time.monotonic() + OPENING_SECONDS)

    failed, gpus = [], 1
    machine = Worker(describe_machine(setup, report), report.folder / LOG, end)
    try:
        gpus = machine.result(soon())
        machine.resume()
        machine.result(soon())
    except WorkerError as error:
        report.problem(f"describing the machine {error.args[0]}", error.args[1])
        failed.append("the machine's description")
    finally:
        machine.stop()
    # The doctor measures copies, so it runs alone.
    if "doctor" in options.parts and not passes("doctor", partial(doctor, setup.tl, report, soon()), report):
        failed.append("doctor")

    rows = [name for name in ROWS if name in options.parts]
    deadline = end - min(seconds_for(rows), (1 - MIN_PREPARING_SHARE) * options.limit)
    tests = Tests(setup.tl, report, gpus, setup.is_rehearsal, deadline)
    benchmarks = Benchmarks(setup, report, options.rounds, end)
    pool = ThreadPoolExecutor()
    try:
        # The workers are forked while this process has no other threads.
        for name in rows:
            benchmarks.start(name)
        parts = {"programs": tests.programs, "sanitizer": tests.sanitizer}
        running = {name: pool.submit(passes, name, parts[name], report) for name in parts if name in options.parts}
        pool.shutdown()
        failed += [name for name, outcome in running.items() if not outcome.result()]
        benchmarks.finish_preparing(deadline)
        benchmarks.time_each()
    finally:
        tests.cancel()
        benchmarks.stop()
    return failed + sorted(benchmarks.failed)


def main() -> None:
    start = time.monotonic()
    parser = options_for(__doc__, PARTS, rounds=2)
    parser.prog = "tests/on-gpu"
    parser.add_argument("--out", type=Path, default=ROOT / "target/on-gpu", help="the folder for the results")
    parser.add_argument("--limit", type=int, default=460, metavar="SECONDS", help="for the whole run (default: 460)")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="check this script at small sizes, under tests/cuda-sim/run, with PyTorch on the CPU",
    )
    options = parse(parser, PARTS)
    if options.limit < 1:
        parser.error("--limit must be at least 1")
    # The workers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    report = Report(options.out.resolve())
    report.clear()
    if options.rehearse:
        report.say("This is a rehearsal, whose figures say nothing of a GPU.")
        # One small GPU keeps `tl doctor` short.
        os.environ |= {"CUDA_SIM_GPUS": "1", "CUDA_SIM_MEMORY": "512M"}
        options.rounds = 1
        # Starting the tracer once saves each worker seconds. With a GPU, it would start CUDA before the forks.
        warnings.filterwarnings("ignore", "CUDA initialization")
        torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    with tempfile.TemporaryDirectory() as folder:
        tl = Tl(options.tl, ["--gpu", "require", "--device", "cuda"], Path(folder))
        setup = Setup(tl, "cpu" if options.rehearse else "cuda", options.rehearse)
        failed = failed_parts(options, setup, report, start + options.limit)
    outcome = f"There were problems with {', '.join(failed)}" if failed else "Every part passed"
    report.say(f"\n{outcome}. It took {time.monotonic() - start:.0f} s.")
    print(f"The results, profiles and log are in {options.out}.")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
