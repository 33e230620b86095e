"""Times rows on a GPU, each in a process of its own.

torch.compile needs minutes of CPU time, so all the rows are prepared at once. Then each is timed alone.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import torch

from gpu_rows.gpt2 import gpt2_row, gpt2_training_row, streaming_row
from gpu_rows.host_training import host_training_row
from gpu_rows.llama import llama_row
from gpu_rows.minilm import minilm_row
from gpu_rows.resnet import resnet18_row, resnet50_training_row
from gpu_rows.tensor_cores import attention_backward_row, attention_forward_row, product_row
from processes import Worker, WorkerError, seconds_until
from report import LOG, PROFILES, Report
from row import COMPILED, EAGER, Row, Setup
from timing import Work, best_of, milliseconds, peer, three_digits
from workloads import KERNEL_ROWS

# The seconds that are set aside to check and time a row are a guess. Those that cost most to lose come first.
MODEL_ROWS: dict[str, tuple[Callable[[Setup], Row], int]] = {
    "gpt2_training": (gpt2_training_row, 30),
    "llama_decoding": (llama_row, 30),
    "resnet50_training": (resnet50_training_row, 30),
    "attention_forward": (attention_forward_row, 8),
    "attention_backward": (attention_backward_row, 8),
    "bf16_product": (product_row, 12),
    "host_training": (host_training_row, 25),
    "streaming": (streaming_row, 25),
    "gpt2": (gpt2_row, 12),
    "minilm": (minilm_row, 8),
    "resnet18": (resnet18_row, 8),
}
ROWS = MODEL_ROWS | {name: (make, 5) for name, make in KERNEL_ROWS.items()}
# For preparing again the rows whose torch.compile failed.
RESTART_SECONDS = 30
PROFILED_REPEATS = 2


def seconds_for(names: list[str]) -> int:
    return sum(ROWS[name][1] for name in names)


def measure(name: str, setup: Setup, report: Report, rounds: int, with_compile: bool) -> Iterator[bool]:
    """Prepares a row, pauses, and then checks and times it. The last value says whether all its results agree."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    # The other rows need cores too.
    torch.set_num_threads(setup.size(4, 1))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "8" if name in MODEL_ROWS else "1")
    # tl computes f32 in f32.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    start = time.monotonic()
    row = ROWS[name][0](setup)
    if not with_compile:
        row.peers.pop(COMPILED, None)
    if COMPILED in row.peers:
        row.peers[COMPILED]()
    setup.wait()
    torch.cuda.empty_cache()
    report.log(f"{name}: prepared in {time.monotonic() - start:.0f} s")
    yield True

    def agrees(label: str, results: Work) -> bool:
        try:
            row.check(results())
        except AssertionError as error:
            return report.problem(f"{label} gives other results", str(error))
        return True

    peers_agree = [agrees(f"{who} on `{name}`", work) for who, work in row.peers.items()]
    # tl takes the memory that is free.
    torch.cuda.empty_cache()
    ways = {f"`{name}`": setup.tl.with_flags(*row.flags)} | {f"`{name}`, {how}": tl for how, tl in row.variants.items()}
    ways_agree = {label: agrees(label, partial(row.results_of, tl)) for label, tl in ways.items()}
    if name in MODEL_ROWS:
        for label, tl in ways.items():
            profile = tl.profile(row.source, PROFILED_REPEATS)
            report.append(PROFILES, f"== {label}: setting up, and {PROFILED_REPEATS + 1} calls of `work`\n{profile}")
    contenders = {label: tl.contender(row.source) for label, tl in ways.items()}
    best = best_of(rounds, contenders | {who: peer(work, setup.wait) for who, work in row.peers.items()})
    amount, unit = row.amount
    for label in ways:
        times = {who: f"{milliseconds(best[who])} ({best[who] / best[label]:.2f})" for who in row.peers}
        main = [times.pop(who, "") for who in (EAGER, COMPILED)]
        remarks = [f"{who} {cell}" for who, cell in times.items()] + (
            [] if ways_agree[label] else ["**wrong results**"]
        )
        report.row(
            label, milliseconds(best[label]), f"{three_digits(amount / best[label])} {unit}", *main, ", ".join(remarks)
        )
    yield all([*peers_agree, *ways_agree.values()])


@dataclass
class Benchmarks:
    setup: Setup
    report: Report
    rounds: int
    # When the whole run has to end.
    end: float
    workers: dict[str, Worker] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)

    def start(self, name: str, with_compile: bool = True) -> None:
        tl = replace(self.setup.tl, folder=self.setup.tl.folder / name)
        tl.folder.mkdir(exist_ok=True)
        steps = measure(name, replace(self.setup, tl=tl), self.report, self.rounds, with_compile)
        self.workers[name] = Worker(steps, self.report.folder / LOG, self.end)

    def result(self, name: str, doing: str, deadline: float) -> bool:
        try:
            is_good = bool(self.workers[name].result(deadline))
        except WorkerError as error:
            summary, details = error.args
            is_good = self.report.problem(f"`{name}` {summary} while {doing}", details)
            del self.workers[name]
        if not is_good:
            self.failed.add(name)
        return is_good

    def finish_preparing(self, deadline: float) -> None:
        """A row that is not ready by then starts again without torch.compile, so that its other figures are kept."""
        names = list(self.workers)
        late = [name for name in names if not self.result(name, "being prepared with torch.compile", deadline)]
        for name in late:
            self.start(name, with_compile=False)
        deadline = min(self.end, time.monotonic() + RESTART_SECONDS)
        for name in late:
            self.result(name, "being prepared without torch.compile", deadline)

    def time_each(self) -> None:
        names = [name for name in ROWS if name in self.workers]
        if names:
            self.report.heading("Row", "tl, ms", "tl's rate", f"{EAGER}, ms (over tl's)", f"{COMPILED}, likewise", "")
        for place, name in enumerate(names):
            # A row may take about twice its share of the time that is left.
            own, later, start = 2 * seconds_for([name]), seconds_for(names[place + 1 :]), time.monotonic()
            worker = self.workers[name]
            worker.resume()
            self.result(name, "being checked and timed", start + seconds_until(self.end) * own / (own + later))
            worker.stop()
            self.report.log(f"{name}: checked and timed in {time.monotonic() - start:.0f} s")

    def stop(self) -> None:
        for worker in self.workers.values():
            worker.stop()
