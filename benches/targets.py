"""The CPU's targets that are not a ratio to a row's fastest peer: limits of the machine, memory, halves and start-up."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from cpu_peers import CLONE
from jobs import SOURCE
from row import edited
from timing import ROOT, Contender, Tl, best_of, milliseconds, seconds_of, timed
from trees import load, save
from workloads import GPT2, KERNELS, NEW_TOKENS, gpt2_source

# A child starts with its parent's peak of memory, so a small parent stands between.
PEAK_KIB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
FIRST_TOKEN = f"""
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer, model = AutoTokenizer.from_pretrained("{GPT2}"), AutoModelForCausalLM.from_pretrained("{GPT2}")
ids = tokenizer("The fastest way to move data to a GPU is", return_tensors="pt")
print(tokenizer.decode(model.generate(**ids, max_new_tokens=1, do_sample=False, pad_token_id=0)[0, -1]))
"""


@dataclass
class Target:
    what: str
    measured: float
    detail: str
    least: float | None = None
    most: float | None = None

    def cells(self) -> list[str]:
        wanted = f"at least {self.least:g}" if self.most is None else f"at most {self.most:g}"
        is_met = self.measured >= (self.least or 0) and (self.most is None or self.measured <= self.most)
        figure = f"{self.measured:.0f}" if self.measured >= 20 else f"{self.measured:.2f}"
        return [self.what, wanted, figure if is_met else f"**{figure}, missed**", self.detail]


@dataclass
class Measured:
    """A row's source for tl, and each contender's seconds."""

    source: str
    seconds: Mapping[str, float]


def at_the_limit(tl: Tl, limit: str, amount: int) -> Contender:
    """The time for `amount` operations or bytes at a limit of the machine, which drifts and so takes turns too."""
    binary = str(tl.folder / "limits")
    tl.output_of(["rustc", "-O", "--edition", "2024", str(ROOT / "benches/limits.rs"), "-o", binary])

    def turn() -> float:
        billions = dict(line.split()[:2] for line in tl.output_of([binary]).splitlines())
        return amount / float(billions[limit]) / 1e9

    return turn


def peak_bytes(tl: Tl, source: str) -> int:
    command = tl.command(timed(source, 1))
    return int(tl.output_of([sys.executable, "-S", "-c", PEAK_KIB, *command]).split()[-1]) * 1024


def windows(tl: Tl, _rounds: int, row: Measured) -> Iterator[Target]:
    clone, view = row.seconds[CLONE], row.seconds["PyTorch"]
    detail = f"PyTorch takes {milliseconds(clone)} ms on the clone, and {milliseconds(view)} ms on the view"
    yield Target("`windows`: times as fast as PyTorch on its 2 GB clone", clone / row.seconds["tl"], detail, least=3)
    yield Target("`windows`: peak resident memory, MB", peak_bytes(tl, row.source) / 1e6, "", most=200)


def square_product(tl: Tl, rounds: int, row: Measured) -> Iterator[Target]:
    operations = 2 * KERNELS["square_product"][0]["a"][0] ** 3
    best = best_of(rounds, {"tl": tl.contender(row.source), "peak": at_the_limit(tl, "fma_peak", operations)})
    reached, peak = (operations / best[who] / 1e9 for who in ("tl", "peak"))
    detail = f"{reached:.0f} of {peak:.0f} GFLOP/s"
    yield Target("`square_product`: % of the FMA peak", 100 * reached / peak, detail, least=85)


def with_half_weights(source: str, file: str) -> str:
    edits = {
        'f"{repo}/model.safetensors"': f'"{file}"',
        "x @ p.weight": "x @ p.weight.float()",
        "w.wte.weight @": "w.wte.weight.float() @",
    }
    return edited(source, edits)


def gpt2(tl: Tl, rounds: int, row: Measured) -> Iterator[Target]:
    stored = load(Path(hf_hub_download(GPT2, "model.safetensors")))
    # The file also has each layer's causal mask. A step reads all the matrices, but one row of the positions.
    weights = {name: x for name, x in stored.items() if x.ndim <= 2}
    matrices = {name: x for name, x in weights.items() if x.ndim == 2 and name != "wpe.weight"}
    variants = {"f32": lambda source: source}
    for name, dtype in {"bf16": torch.bfloat16, "f16": torch.float16}.items():
        halves = {key: x.to(dtype) for key, x in matrices.items()}
        save(weights | halves, tl.folder / f"{name}.safetensors")
        variants[name] = partial(with_half_weights, file=f"{name}.safetensors")
    runs = [(name, tokens) for name in variants for tokens in (1, NEW_TOKENS)]
    turns = {f"{name} {n}": tl.contender(variants[name](gpt2_source(n))) for name, n in runs}
    read = sum(x.nbytes for x in matrices.values())
    best = best_of(rounds, {"reading": at_the_limit(tl, "read_bandwidth", read), **turns})
    # The first token comes with the prompt, and is not a step of decoding.
    step = {name: (best[f"{name} {NEW_TOKENS}"] - best[f"{name} 1"]) / (NEW_TOKENS - 1) for name in variants}

    ours, theirs = row.seconds["tl"], row.seconds["transformers"]
    detail = f"{NEW_TOKENS / ours:.0f} and {NEW_TOKENS / theirs:.0f} tokens a second"
    yield Target("`gpt2`: times as fast as transformers", theirs / ours, detail, least=2.5)
    reached, limit = read / step["f32"] / 1e9, read / best["reading"] / 1e9
    detail = f"{reached:.0f} of {limit:.0f} GB/s"
    yield Target("`gpt2`: % of the read bandwidth while decoding", 100 * reached / limit, detail, least=75)
    peak, size = peak_bytes(tl, row.source), sum(x.nbytes for x in weights.values())
    detail = f"{peak / 1e6:.0f} MB for {size / 1e6:.0f} MB"
    yield Target("`gpt2`: peak resident memory over the weights", peak / size, detail, most=1.15)
    for name in ("bf16", "f16"):
        detail = f"{milliseconds(step[name])} and {milliseconds(step['f32'])} ms a token"
        yield Target(
            f"`gpt2`: decoding with {name} weights, times as fast", step["f32"] / step[name], detail, least=1.6
        )


def checkpoint(tl: Tl, rounds: int) -> Iterator[Target]:
    """The gradient of a transformer of 12 layers, with `checkpoint` around each layer and without."""
    layer = "{qkv: randn(256, 768), out: randn(256, 256), up: randn(256, 1024), down: randn(1024, 256)}"
    inputs = f"let x, layers = randn(8, 256, 256), tree_map(fn(w) => w * 0.05, [{layer} for _ in range(12)])\n"
    wraps = {"with": "checkpoint", "without": "fn(f) => f"}
    sources = {how: f"{SOURCE}{inputs}fn work() => deep_transformer({wrap}, x, layers)" for how, wrap in wraps.items()}
    seconds = best_of(rounds, {how: tl.contender(source) for how, source in sources.items()})
    peaks = {how: peak_bytes(tl, source) / 1e6 for how, source in sources.items()}
    detail = f"{peaks['with']:.0f} and {peaks['without']:.0f} MB"
    yield Target("`checkpoint`: peak memory over that without", peaks["with"] / peaks["without"], detail, most=0.5)
    detail = f"{milliseconds(seconds['with'])} and {milliseconds(seconds['without'])} ms"
    yield Target("`checkpoint`: time over that without", seconds["with"] / seconds["without"], detail, most=1.4)


def start(tl: Tl, rounds: int) -> Iterator[Target]:
    """Whole processes, with their files in the page cache."""
    hf_hub_download(GPT2, "model.safetensors")
    programs = [
        ("a one-line program", "print(ones(3).sum())", [], "import torch; print(torch.ones(3).sum())", 100),
        ("GPT-2's first token", (ROOT / "examples/gpt2.tl").read_text(), ["tokens=1"], FIRST_TOKEN, 10),
    ]
    for what, source, values, python, least in programs:
        commands = {"tl": tl.command(source, values), "Python": [sys.executable, "-c", python]}
        # This fills the caches, after which the peer need not ask the Hub.
        for command in commands.values():
            tl.output_of(command)
        commands["Python"] = ["env", "HF_HUB_OFFLINE=1", *commands["Python"]]
        turns = {who: partial(seconds_of, partial(tl.output_of, command)) for who, command in commands.items()}
        best = best_of(rounds, turns)
        detail = f"{milliseconds(best['tl'])} and {milliseconds(best['Python'])} ms"
        yield Target(f"{what}: times sooner than in Python", best["Python"] / best["tl"], detail, least=least)


def busy_slowdown(tl: Tl, rounds: int, source: str) -> float:
    """tl's time on two cores, of which another process keeps one busy, over its time with one thread."""
    cores = os.sched_getaffinity(0)
    pair = sorted(cores)[:2]
    on_two = tl.contender(source, ["--threads", "2"])

    def beside_another() -> float:
        spin = f"import os\nos.sched_setaffinity(0, [{pair[0]}])\nwhile os.getppid() == {os.getpid()}: pass"
        with subprocess.Popen([sys.executable, "-S", "-c", spin]) as other:
            try:
                return on_two()
            finally:
                other.kill()

    os.sched_setaffinity(0, pair)
    try:
        best = best_of(rounds, {"alone": tl.contender(source, ["--threads", "1"]), "busy": beside_another})
    finally:
        os.sched_setaffinity(0, cores)
    return best["busy"] / best["alone"]


OF_ROWS = {"windows": windows, "square_product": square_product, "gpt2": gpt2}
