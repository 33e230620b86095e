"""Child processes with deadlines. Each leads a process group, so that what it has started ends with it."""

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


def seconds_until(deadline: float) -> float:
    return max(0, deadline - time.monotonic())


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def run_until(
    deadline: float, command: Sequence[str], folder: Path, environment: Mapping[str, str]
) -> tuple[int | None, str, str]:
    """The status, which is None if time ran out, and both outputs so far."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        errors="replace",
        start_new_session=True,
    ) as child:
        try:
            output, errors = child.communicate(timeout=seconds_until(deadline))
            return child.returncode, output, errors
        except subprocess.TimeoutExpired:
            kill_group(child.pid)
            return None, *child.communicate()


class WorkerError(Exception):
    """A worker failed or ran out of time. The arguments are a summary and the details."""


class Worker:
    """Runs a generator in a forked process, which pauses at each `yield` until it is resumed.

    CUDA does not survive a fork, so the parent must never use it.
    """

    def __init__(self, steps: Iterator[object], log: Path, end: float) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=(steps, theirs, log, end))
        self.process.start()
        theirs.close()

    def result(self, deadline: float) -> Any:
        """What the generator yields next. If it raises, dies or overruns, the worker is stopped."""
        try:
            if self.connection.poll(seconds_until(deadline)):
                is_value, value = self.connection.recv()
                if is_value:
                    return value
                error = WorkerError("failed", value)
            else:
                error = WorkerError("ran out of time", "")
        except (EOFError, ConnectionError):
            self.process.join(1)
            error = WorkerError(f"died with status {self.process.exitcode}", "")
        self.stop()
        raise error

    def resume(self) -> None:
        # `result` reports a worker that has died.
        with contextlib.suppress(ConnectionError):
            self.connection.send(None)

    def stop(self) -> None:
        if self.process.pid and not self.connection.closed:
            self.process.kill()
            kill_group(self.process.pid)
            # A process that is stuck in the driver may never end.
            self.process.join(5)
            self.connection.close()


def serve(steps: Iterator[object], connection: Connection, log: Path, end: float) -> None:
    os.setsid()
    # The alarm ends a worker whose parent was killed.
    signal.alarm(math.ceil(seconds_until(end)) + 10)
    with log.open("a") as file:
        os.dup2(file.fileno(), 2)
    try:
        for value in steps:
            connection.send((True, value))
            connection.recv()
    except (Exception, SystemExit):  # noqa: BLE001
        connection.send((False, traceback.format_exc()))
