"""Trees of tensors, which are tl's nested records and lists, and their safetensors files. It needs only PyTorch."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

# A tensor, or a dict, list or tuple of trees.
Tree = Any
DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
}


def tree_map(function: Callable[[Tensor], Tensor], tree: Tree) -> Tree:
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {key: tree_map(function, part) for key, part in tree.items()}
    return [tree_map(function, part) for part in tree]


def moved(tree: Tree, target: str | torch.dtype) -> Tree:
    return tree_map(lambda x: x.to(target), tree)


def named_leaves(tree: Tree, path: tuple[object, ...] = ()) -> dict[str, Tensor]:
    """Each tensor by its path, joined with dots, in the order that tl's `load` gives them."""
    if isinstance(tree, Tensor):
        return {".".join(map(str, path)): tree}
    parts = sorted(tree.items()) if isinstance(tree, dict) else enumerate(tree)
    return {name: x for key, part in parts for name, x in named_leaves(part, (*path, key)).items()}


def leaves(tree: Tree) -> list[Tensor]:
    return list(named_leaves(tree).values())


def save(tree: Tree, path: Path) -> None:
    tensors, codes = named_leaves(tree), {dtype: code for code, dtype in DTYPES.items()}
    data, entries, start = bytearray(sum(x.nbytes for x in tensors.values())), {}, 0
    for name, x in tensors.items():
        entries[name] = {"dtype": codes[x.dtype], "shape": list(x.shape), "data_offsets": [start, start + x.nbytes]}
        torch.frombuffer(data, dtype=x.dtype, count=x.numel(), offset=start).view(x.shape).copy_(x)
        start += x.nbytes
    header = json.dumps(entries).encode()
    # Padding aligns the data, so that tl can read a mapped file in place.
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.writelines([len(header).to_bytes(8, "little"), header, data])


def load(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = bytearray(file.read())
    entries.pop("__metadata__", None)

    def tensor(dtype: str, shape: list[int], data_offsets: list[int]) -> Tensor:
        return torch.frombuffer(data, dtype=DTYPES[dtype], count=math.prod(shape), offset=data_offsets[0]).view(shape)

    return {name: tensor(**entry) for name, entry in entries.items()}
