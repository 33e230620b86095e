"""Where the results of tests/on-gpu go. Each is written at once, since the machine may be taken away at any time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from timing import table_heading, table_row

# So few, because a borrowed machine may send back only a few files.
FILES = RESULTS, PROFILES, LOG = "results.md", "profiles.txt", "log.txt"
# How much of a problem's details the terminal shows.
SHOWN_LINES = 6


@dataclass(frozen=True)
class Report:
    """The files are opened for each write, so that any process and thread can add to them."""

    folder: Path

    def clear(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            (self.folder / name).write_text("")

    def append(self, name: str, text: str) -> None:
        with (self.folder / name).open("a") as file:
            file.write(f"{text}\n")

    def say(self, text: str) -> None:
        print(f"{text}\n", end="", flush=True)
        self.append(RESULTS, text)

    def heading(self, *columns: str) -> None:
        self.say(table_heading(*columns))

    def row(self, *cells: str) -> None:
        self.say(table_row(*cells))

    def log(self, text: str) -> None:
        self.append(LOG, text)

    def problem(self, title: str, details: str = "", is_shown: bool = True) -> Literal[False]:
        """Gives False, so that a part can return this as its outcome."""
        if is_shown:
            last_lines = [f"    {line[:200]}" for line in details.strip().splitlines()[-SHOWN_LINES:]]
            self.say("\n".join([f"PROBLEM: {title}", *last_lines]))
        self.log(f"== PROBLEM: {title}\n{details}")
        return False
