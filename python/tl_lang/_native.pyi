import os
from collections.abc import Callable, Sequence
from typing import Any, Self, final

__all__ = ["Error", "Export", "Function", "Library", "Session", "__version__", "did_you_mean", "main"]
__version__: str

class Error(Exception):
    """An error in a tl program or in a call of it, with its whole message."""

@final
class Export:
    """A result for a library's `from_dlpack`, which takes it once."""

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Library:
    """An array library.

    A result that it cannot hold comes on the CPU, and as f32. If `needs_operator` holds for an argument, the call is
    not made. `exportable` gives a stand-in for an argument that DLPack has refused. `to_capsule` spares a library
    without streams the questions about them.
    """

    def __new__(
        cls,
        from_dlpack: Callable[[Export], Any],
        *,
        holds_gpu: bool,
        holds_bf16: bool,
        to_capsule: Callable[[Any], Any] | None = None,
        needs_operator: Callable[[Any], bool] | None = None,
        exportable: Callable[[Any], Any] | None = None,
    ) -> Self: ...

@final
class Reads:
    """Keeps what a forward pass has read from files."""

@final
class Function:
    """One of a session's functions."""

    @property
    def variable(self) -> str:
        """The name of the variable that it is, or is in."""

    @property
    def compilations(self) -> int: ...
    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Gives `NotImplemented` if an argument needs PyTorch's operator."""

    def call_as_operator(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        vjps: Sequence[tuple[list[int], list[int]]],
        cotangents: Sequence[Any],
        rng: Sequence[int] | None,
        reads: Reads | None,
    ) -> tuple[Any, list[int], Reads | None]:
        """Gives the result, the RNG state before the call, and what it read from files, if anything.

        A backward pass is given the last two. It draws from that state and uses up nothing.
        """

    def explain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str: ...
    def infer(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a call in which the classes of `_types` stand in for values. Nothing runs."""

@final
class Session:
    """A program's variables, and the machine that holds their tensors."""

    def __new__(cls, flags: Sequence[tuple[str, str]], named_values: Sequence[tuple[str, str]]) -> Self: ...
    def run(self, name: str, source: str) -> list[str]:
        """Gives the names of the variables that it changed."""

    def run_file(self, path: str | os.PathLike[str]) -> list[str]: ...
    def names(self) -> list[tuple[str, bool]]:
        """Each variable, and whether it is a function."""

    def function(self, name: str) -> Function: ...
    def read(self, name: str, wrap_function: Callable[[Function], Any]) -> Any:
        """A copy of a variable, with NumPy's tensors."""

    def release_unused(self) -> None: ...
    def panic(self, message: str) -> None:
        """Stands in for a bug, for the tests."""

def did_you_mean(name: str, candidates: Sequence[str]) -> str | None: ...
def main(arguments: Sequence[str]) -> int:
    """Runs the `tl` command, and gives its exit status."""
