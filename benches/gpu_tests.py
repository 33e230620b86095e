"""Runs the programs in tests/programs/ on a GPU, by themselves and under compute-sanitizer.

tests/suite/programs.rs describes their format. Output and errors are checked here. The counts of `# report:` are
left to that suite, since they follow from the plan and not from the GPU.
"""

import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from processes import run_until
from report import Report
from timing import ROOT, Tl

PROGRAMS = ROOT / "tests/programs"
# These reach the tensor cores. They also run without cuBLAS, which would take products from tl's own kernels.
TENSOR_CORES = "gpu/"
# With those, these have every form of kernel, and the copies that overlap kernels.
SANITIZED = [
    "fusion/rows",
    "ops/attention",
    "ops/convolutions",
    "ops/order",
    "ops/products",
    "ops/scatters_in_place",
    "placement/prefetch_hazards",
]
# Small programs, with each kind of comment and one that is left out.
REHEARSED = [
    "errors/index_out_of_range",
    "files/like",
    "grad/rows_without_elements",
    "placement/nesting",
    "placement/two_gpus",
]
REHEARSED_ON_TENSOR_CORES = "gpu/folded_heads"
# A program that hangs must not hold its thread for the whole part.
MAX_SECONDS = 120
# The details of more failures than this would only bury the other results.
MAX_PROBLEMS = 10


@dataclass(frozen=True)
class Case:
    name: str

    @property
    def path(self) -> Path:
        return PROGRAMS / f"{self.name}.tl"

    @property
    def source(self) -> str:
        return self.path.read_text(errors="replace")

    def marks(self, label: str) -> list[str]:
        return [mark.strip() for mark in re.findall(f"# {label}:(.*)", self.source)]

    def obstacle(self, gpus: int) -> str | None:
        """Why this cannot run on a machine with so many GPUs."""
        if any(setting.startswith("CUDA_SIM_") for setting in self.marks("environment")):
            return "sets a variable of the simulator"
        needed = 1 + max(map(int, re.findall(r"cuda[(:](\d+)", self.source)), default=0)
        return f"needs {needed} GPUs" if needed > gpus else None


def all_cases() -> list[Case]:
    paths = (path.relative_to(PROGRAMS).with_suffix("") for path in sorted(PROGRAMS.rglob("*.tl")))
    return [Case(str(path)) for path in paths if "lib" not in path.parts[:-1]]


def is_same_word(expected: str, found: str, tiny: float) -> bool:
    if expected == found:
        return True
    # Integers, infinities and NaN have to be the same text.
    are_floats = all(re.fullmatch(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", word) for word in (expected, found))
    return are_floats and math.isclose(float(expected), float(found), rel_tol=2e-4, abs_tol=tiny)


def first_difference(expected: str, found: str, tiny: float) -> str | None:
    if len(expected.splitlines()) != len(found.splitlines()):
        return f"it printed:\n{found}\nwhich is not {len(expected.splitlines())} lines"
    for number, lines in enumerate(zip(expected.splitlines(), found.splitlines(), strict=True), 1):
        a, b = (re.findall(r"[][{},]|[^][{},\s]+", line) for line in lines)
        if len(a) != len(b) or not all(is_same_word(x, y, tiny) for x, y in zip(a, b, strict=True)):
            return f"line {number}:\nexpected {lines[0]}\n   found {lines[1]}"
    return None


@dataclass(frozen=True)
class Trial:
    case: Case
    tl: Tl
    label: str = ""
    # The command that tl runs under.
    wrapper: Sequence[str] = ()

    def failure(self, deadline: float) -> str | None:
        case = self.case
        environment = {"TL_DEVICE": "cuda", "TL_GPU": "require", **self.tl.environment}
        environment |= dict(setting.split("=", 1) for setting in case.marks("environment"))
        command = [*self.wrapper, str(self.tl.binary), "run", case.path.name, *" ".join(case.marks("flags")).split()]
        with tempfile.TemporaryDirectory() as scratch:
            folder = case.path.parent
            if "save(" in case.source:
                folder = Path(shutil.copytree(folder, Path(scratch, "copy")))
            status, output, errors = run_until(
                min(deadline, time.monotonic() + MAX_SECONDS), command, folder, environment
            )
        if status is None:
            return "it ran out of time"
        if words := case.marks("fails"):
            # compute-sanitizer starts its own lines with these signs.
            title, _, shown = re.sub(r"(?m)^=========.*\n", "", errors).partition("\n")
            is_expected = all(word in title for word in words[0].split()) and "# fails:" in shown
            return None if (status, output) == (1, "") and is_expected else f"{output}{errors}status {status}"
        if status:
            return f"{output}{errors}status {status}"
        tiny = float(next(iter(case.marks("tiny")), 2e-5))
        return first_difference(case.path.with_suffix(".out").read_text(), output, tiny)


@dataclass
class Tests:
    tl: Tl
    report: Report
    gpus: int
    is_rehearsal: bool
    deadline: float

    def cancel(self) -> None:
        """No further program starts."""
        self.deadline = -math.inf

    def runnable(self, part: str, cases: list[Case]) -> list[Case]:
        obstacles = {case: case.obstacle(self.gpus) for case in cases}
        if left_out := [f"`{case.name}` ({why})" for case, why in obstacles.items() if why]:
            self.report.say(f"`{part}` leaves out {', '.join(left_out)}.")
        return [case for case, why in obstacles.items() if not why]

    def run(self, part: str, trials: list[Trial], threads: int) -> bool:
        start, failed = time.monotonic(), list[str]()

        def attempt(trial: Trial) -> str:
            if time.monotonic() >= self.deadline:
                return "not started"
            name, failure = f"{trial.case.name}{trial.label}", trial.failure(self.deadline)
            self.report.log(f"{part}: {name}: {'failed' if failure else 'passed'}")
            if failure:
                failed.append(name)
                self.report.problem(name, failure, is_shown=len(failed) <= MAX_PROBLEMS)
            return "failed" if failure else "passed"

        with ThreadPoolExecutor(threads) as pool:
            outcomes = list(pool.map(attempt, trials))
        counts = ", ".join(f"{outcomes.count(kind)} {kind}" for kind in sorted(set(outcomes), reverse=True))
        self.report.say(f"`{part}`: {counts}, in {time.monotonic() - start:.0f} s.")
        return set(outcomes) == {"passed"}

    def tensor_core_cases(self) -> list[Case]:
        cases = [case for case in all_cases() if case.name.startswith(TENSOR_CORES)]
        assert cases, f"tests/programs/{TENSOR_CORES} has no programs"
        return [Case(REHEARSED_ON_TENSOR_CORES)] if self.is_rehearsal else cases

    def programs(self) -> bool:
        cases = self.runnable("programs", [Case(name) for name in REHEARSED] if self.is_rehearsal else all_cases())
        own_kernels = self.runnable("programs", self.tensor_core_cases())
        trials = [Trial(case, self.tl.without_cublas(), " without cuBLAS") for case in own_kernels]
        trials += [Trial(case, self.tl) for case in cases]
        return self.run("programs", trials, max(1, len(os.sched_getaffinity(0)) * 3 // 4))

    def sanitizer(self) -> bool:
        others = [Case(name) for name in SANITIZED]
        cases = self.runnable("sanitizer", others) if not self.is_rehearsal else []
        assert all(case.path.is_file() for case in others), "a program of the sample has been renamed"
        trials = [Trial(case, self.tl.without_cublas()) for case in self.tensor_core_cases() + cases]
        folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
        # The simulator cannot run under compute-sanitizer, and makes the same checks itself.
        if not self.is_rehearsal:
            if not (sanitizer := shutil.which("compute-sanitizer", path=os.pathsep.join(folders))):
                self.report.say("`sanitizer` is left out, since compute-sanitizer was not found.")
                return True
            trials = [under(sanitizer, tool, trial) for tool in ("memcheck", "racecheck") for trial in trials]
        return self.run("sanitizer", trials, max(1, len(os.sched_getaffinity(0)) // 4))


def under(sanitizer: str, tool: str, trial: Trial) -> Trial:
    """Findings go to standard error, apart from the program's output. tl handles the driver's errors itself."""
    options = ["--tool", tool, "--error-exitcode", "99", "--log-file", "/dev/stderr", "--print-limit", "10"]
    options += ["--report-api-errors", "no"]
    return replace(trial, label=f" under {tool}", wrapper=[sanitizer, *options])
