#!/usr/bin/env python3
"""Times GPT-2's greedy decoding on the CPU, in tl and in transformers, which take turns. Needs torch and transformers."""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parent.parent
PROMPT = range(1000, 1016)
NEW_TOKENS = 48
REPEATS = 3
ROUNDS = 3


def tl_seconds(binary: Path) -> float:
    work = f"generate(arange({PROMPT.start}, {PROMPT.stop}), {NEW_TOKENS})"
    source = (ROOT / "examples/gpt2.tl").read_text() + f"print(timeit(fn() => {work}, repeat={REPEATS}))\n"
    done = subprocess.run([binary, "run", "-", "--gpu", "off"], input=source, stdout=subprocess.PIPE, text=True, check=True)
    return float(done.stdout.split()[-1])


def median_seconds(work: Callable[[], object]) -> float:
    """After one warm-up, as tl's `timeit` does."""
    work()
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tl", type=Path, default=ROOT / "target/release/tl", help="the binary to time")
    binary = parser.parse_args().tl
    model, ids = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval(), torch.tensor([PROMPT])

    def generate() -> object:
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        return model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, pad_token_id=0, **lengths)

    rounds = [(tl_seconds(binary), median_seconds(generate)) for _ in range(ROUNDS)]
    ours, theirs = (min(seconds) for seconds in zip(*rounds, strict=True))
    print(f"tokens a second: tl {NEW_TOKENS / ours:.1f}, transformers {NEW_TOKENS / theirs:.1f}; ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
