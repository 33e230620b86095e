"""A row of a benchmark: one piece of work for tl and for its peers, and the check that they compute the same."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from torch import Tensor

import trees
from timing import ROOT, Tl, Work
from trees import Tree

EAGER, COMPILED = "PyTorch", "torch.compile"
# An error in bf16 may be this many times eager PyTorch's, plus the slack. The bound keeps zeros from ever passing.
ERROR_FACTOR, ERROR_SLACK, MAX_ERROR = 3, 0.01, 0.7
T = TypeVar("T")


@dataclass(frozen=True)
class Setup:
    """What a row is made for."""

    tl: Tl
    device: str
    is_rehearsal: bool = False

    def size(self, full: T, small: T) -> T:
        return small if self.is_rehearsal else full

    def compiled(self, function: Callable[..., Any], mode: str | None = None) -> Callable[..., Any]:
        """A rehearsal only traces, which is quick, and fails at a graph break, which would slow the peer on a GPU."""
        options: dict[str, Any] = self.size({"mode": mode}, {"backend": "eager", "fullgraph": True})
        compiled: Callable[..., Any] = torch.compile(function, dynamic=False, **options)
        return compiled

    def peers(self, function: Callable[..., Any], *arguments: object) -> dict[str, Work]:
        return {EAGER: partial(function, *arguments), COMPILED: partial(self.compiled(function), *arguments)}

    def share(self, name: str, tree: Tree) -> Tree:
        """Writes NAME.safetensors for tl, and gives the tensors on the peers' device."""
        trees.save(tree, self.tl.folder / f"{name}.safetensors")
        return trees.moved(tree, self.device)

    def share_config(self, **config: object) -> None:
        (self.tl.folder / "config.json").write_text(json.dumps(config))

    def wait(self) -> None:
        torch.get_device_module(self.device).synchronize()


def relative_error(found: Tensor, exact: Tensor) -> float:
    assert found.shape == exact.shape, f"the shape is {list(found.shape)}, not {list(exact.shape)}"
    return float((found.to(exact) - exact).norm() / exact.norm())


@dataclass
class Row:
    # Defines `work()`.
    source: str
    peers: dict[str, Work]
    # Gives what `work()` has to start with, in f32 even if the row is in bf16. None if the peers' weights differ.
    reference: Work | None
    is_bf16: bool = False
    # For each element, absolute and relative, unless the row is in bf16.
    tolerance: float = 1e-3
    # How much the work gets done, and the unit of that in a second.
    amount: tuple[float, str] = (1, "calls/s")
    # What tl needs on its command line, and other ways to run the source, by name.
    flags: list[str] = field(default_factory=list)
    variants: dict[str, Tl] = field(default_factory=dict)
    inputs: dict[str, Tensor] = field(default_factory=dict)
    model: Any = None

    @cached_property
    def wanted(self) -> list[Tensor]:
        return trees.leaves(self.reference()) if self.reference else []

    @cached_property
    def eager_errors(self) -> list[float]:
        return list(map(relative_error, trees.leaves(self.peers[EAGER]()), self.wanted))

    def results_of(self, tl: Tl) -> list[Tensor]:
        tl.run(f'{self.source}\nsave("results.safetensors", leaves(work())[:{len(self.wanted)}])\n')
        saved = trees.load(tl.folder / "results.safetensors")
        return [saved[str(place)] for place in range(len(saved))]

    def check(self, results: Tree) -> None:
        """Raises an AssertionError unless the results are the reference's."""
        found = trees.leaves(results)
        assert len(found) == len(self.wanted), f"there are {len(found)} results, not {len(self.wanted)}"
        for place, (x, wanted) in enumerate(zip(found, self.wanted, strict=True)):
            if self.is_bf16:
                # Rounding errors grow with a model's depth, so PyTorch's own say what is reasonable.
                error, eager = relative_error(x, wanted), self.eager_errors[place]
                limit = min(ERROR_FACTOR * eager + ERROR_SLACK, MAX_ERROR)
                assert error <= limit, f"result {place} is {error:.2%} from f32's, and eager PyTorch's {eager:.2%}"
            else:
                tolerance = self.tolerance if wanted.is_floating_point() else 0
                torch.testing.assert_close(x.to(wanted.device), wanted, rtol=tolerance, atol=tolerance)


def example(name: str, end: str) -> str:
    """An example's definitions, which are all that comes before `end`."""
    return (ROOT / "examples" / name).read_text().split(end)[0]


def edited(source: str, edits: dict[str, str]) -> str:
    for old, new in edits.items():
        assert old in source, f"the example no longer says {old}"
        source = source.replace(old, new)
    return source
