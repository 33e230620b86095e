"""Runs tl and its peers in turns, and prints Markdown tables."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Work = Callable[[], object]
# Takes one turn, and gives its seconds.
Contender = Callable[[], float]

# A turn repeats its work for about this long, within these counts.
TURN_SECONDS = 0.15
MIN_REPEATS, MAX_REPEATS = 2, 15
# Long enough for the last contender's threads to stop spinning.
PAUSE_SECONDS = 0.1


def repeats_for(seconds: float) -> int:
    return max(MIN_REPEATS, min(MAX_REPEATS, math.ceil(TURN_SECONDS / seconds)))


def seconds_of(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peer(work: Work, wait: Work = lambda: None) -> Contender:
    """The median after a warm-up, as tl's `timeit` gives. `wait` returns once the device has done the work."""

    def finished() -> object:
        return work(), wait()

    def turn() -> float:
        return statistics.median(seconds_of(finished) for _ in range(repeats_for(seconds_of(finished))))

    # The first call may compile.
    finished()
    return turn


def timed(source: str, repeats: int) -> str:
    return f"{source}\nprint(timeit(work, repeat={repeats}))\n"


@dataclass(frozen=True)
class Tl:
    """The binary, the flags of its runs, the folder that they run in, and what they add to the environment."""

    binary: Path
    flags: Sequence[str]
    folder: Path
    environment: Mapping[str, str] = field(default_factory=dict)

    def with_flags(self, *flags: str) -> "Tl":
        return replace(self, flags=[*self.flags, *flags])

    def without_cublas(self) -> "Tl":
        """tl's own kernels then take every product."""
        return replace(self, environment={**self.environment, "TL_CUBLAS": "/nowhere"})

    def execute(self, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, **self.environment}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{command[0]} failed with status {done.returncode}:\n{done.stderr}")
        return done

    def command(self, source: str, flags: Sequence[str] = ()) -> list[str]:
        program = self.folder / "main.tl"
        program.write_text(source)
        return [str(self.binary), "run", str(program), *self.flags, *flags]

    def output_of(self, command: Sequence[str]) -> str:
        return self.execute(command).stdout

    def run(self, source: str, flags: Sequence[str] = ()) -> str:
        return self.output_of(self.command(source, flags))

    def profile(self, source: str, repeats: int) -> str:
        """What `--profile` says of one call of `work` that warms up, and `repeats` more."""
        return self.execute(self.command(timed(source, repeats), ["--profile"])).stderr

    def contender(self, source: str, flags: Sequence[str] = ()) -> Contender:
        """Times the function `work` that the source defines."""
        repeats = 3

        def turn() -> float:
            nonlocal repeats
            seconds = float(self.run(timed(source, repeats), flags).split()[-1])
            repeats = repeats_for(seconds)
            return seconds

        return turn


def best_of(rounds: int, contenders: Mapping[str, Contender]) -> dict[str, float]:
    """Each contender's best turn. Taking turns lets a slow spell of the machine fall on them all."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(rounds):
        for name, turn in contenders.items():
            time.sleep(PAUSE_SECONDS)
            best[name] = min(best[name], turn())
    return best


def options_for(description: str | None, parts: Iterable[str], rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"all, unless some are named: {', '.join(parts)}")
    parser.add_argument("--tl", type=Path, default=ROOT / "target/release/tl", help="the binary to time")
    parser.add_argument("--rounds", type=int, default=rounds, help=f"each contender's turns (default: {rounds})")
    return parser


def parse(parser: argparse.ArgumentParser, parts: Sequence[str]) -> argparse.Namespace:
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in parts]:
        parser.error(f"no part is called {unknown[0]}; there are {', '.join(parts)}")
    if not options.tl.is_file():
        parser.error(f"{options.tl} is missing: run `cargo build --release`, or name the binary with --tl")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.parts, options.tl = options.parts or parts, options.tl.resolve()
    return options


def table_row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def table_heading(*columns: str) -> str:
    return f"\n{table_row(*columns)}\n|" + "---|" * len(columns)


def print_heading(*columns: str) -> None:
    print(table_heading(*columns))


def print_row(*cells: str) -> None:
    print(table_row(*cells), flush=True)


def three_digits(value: float) -> str:
    """Or more before the point, and never with an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def milliseconds(seconds: float) -> str:
    return three_digits(seconds * 1e3)
