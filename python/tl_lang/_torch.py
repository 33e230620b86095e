# mypy: allow-untyped-decorators
"""A call as a custom operator of PyTorch's, with tl's backward pass.

An operator takes only flat lists, so the rest of a call is in a *form*: JSON in which a letter stands for each tensor,
int and float. The backward pass is an operator too, of the same function with one more VJP. It computes the forward
pass again, from the first one's *state*: a tensor of the RNG state that it started with, and of a key to what it read
from files.
"""

import functools
import itertools
import json
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DataDependentOutputException

from ._module import FUNCTIONS, Function
from ._native import Error, Reads
from ._types import IntType, TensorType

_DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_TENSOR, _INT, _FLOAT, _STR = "t", "i", "f", "s"

# `result` is the whole of the last call's, of which the operator can give only the tensors.
_last = threading.local()
# A compiled graph has only their keys, and may run a backward pass at any time.
_IN_GRAPHS: set[Function] = set()


class _State(np.ndarray[Any, Any]):  # type: ignore[misc, unused-ignore]
    """The memory of a state. The files' contents live as long as PyTorch keeps that for a backward pass."""

    reads: Reads


_STATES: weakref.WeakValueDictionary[int, _State] = weakref.WeakValueDictionary()
_STATE_KEYS = itertools.count(1)


def _state(rng: list[int], reads: Reads | None) -> Tensor:
    if reads is None:
        return torch.tensor([*rng, 0], device="cpu")
    key = next(_STATE_KEYS)
    state = _STATES[key] = np.array([*rng, key], dtype=np.int64).view(_State)
    state.reads = reads
    return torch.from_numpy(state)


def _reads(key: int) -> Reads | None:
    if key and key not in _STATES:
        raise Error("error: the files that the forward pass read are gone, since a hook has copied its saved tensors")
    return _STATES[key].reads if key else None


def _map(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        return [_map(change, item) for item in tree]
    if isinstance(tree, dict):
        return {key: _map(change, field) for key, field in tree.items()}
    return change(tree)


def _leaves(tree: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    _map(lambda leaf: found.append(leaf) if isinstance(leaf, kind) else None, tree)
    return found


def _flatten(arguments: Any) -> tuple[Any, list[Tensor], list[Any], list[float]]:
    tensors: list[Tensor] = []
    ints: list[Any] = []
    floats: list[float] = []

    def letter(leaf: Any) -> Any:
        if isinstance(leaf, np.generic):
            leaf = leaf.item()
        if leaf is None or isinstance(leaf, bool | torch.SymBool):
            return leaf if leaf is None else bool(leaf)
        if isinstance(leaf, str):
            return _STR + leaf
        if isinstance(leaf, int | torch.SymInt):
            ints.append(leaf)
            return _INT
        if isinstance(leaf, float | torch.SymFloat):
            floats.append(float(leaf))
            return _FLOAT
        if not hasattr(leaf, "__dlpack__"):
            raise Error(f"error: a `{type(leaf).__name__}` cannot be passed to tl")
        # PyTorch has no negative strides.
        tensors.append(leaf if isinstance(leaf, Tensor) else torch.from_dlpack(_forwards(leaf)))
        return _TENSOR

    return _map(letter, arguments), tensors, ints, floats


def _forwards(array: Any) -> Any:
    return array.copy() if any(stride < 0 for stride in getattr(array, "strides", ())) else array


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    return json.loads(text)


def _unflatten(form: str, tensors: Iterator[Any], ints: Sequence[Any], floats: Sequence[float]) -> tuple[Any, Any]:
    """The positional arguments and the keywords. It leaves the cotangents in `tensors`."""
    leaves = {_TENSOR: tensors, _INT: iter(ints), _FLOAT: iter(floats)}

    def leaf(letter: Any) -> Any:
        return letter if not isinstance(letter, str) else letter[1:] if letter[0] == _STR else next(leaves[letter])

    args, kwargs = _map(leaf, _parsed(form)[0])
    return tuple(args), kwargs


def _infer(key: str, args: Any, kwargs: Any) -> Any:
    """The result with a `TensorType` for each tensor. An `IntType` is left only where data decides."""

    def attempt(is_symbolic: bool) -> Any:
        symbols: list[Any] = []

        def parameter(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                dtype = _DTYPE_NAMES.get(leaf.dtype, str(leaf.dtype))
                return TensorType(dtype, _map(parameter, leaf.shape), leaf.device.index if leaf.is_cuda else None)
            if isinstance(leaf, torch.SymInt) and is_symbolic:
                symbols.append(leaf)
                return IntType()
            # This makes PyTorch compile again for another value.
            return int(leaf) if isinstance(leaf, torch.SymInt) else leaf

        def result(leaf: Any) -> Any:
            if isinstance(leaf, TensorType):
                return TensorType(leaf.dtype, _map(result, leaf.shape), leaf.gpu)
            if isinstance(leaf, IntType) and leaf.terms is not None:
                return sum(math.prod((symbols[at] for at in factors), start=scale) for scale, factors in leaf.terms)
            return leaf

        return _map(result, FUNCTIONS[key]._native.infer(tuple(_map(parameter, args)), _map(parameter, kwargs)))

    try:
        types = attempt(is_symbolic=True)
        if not _leaves([types, [tensor.shape for tensor in _leaves(types, TensorType)]], IntType):
            return types
    except Error:
        pass
    return attempt(is_symbolic=False)


@torch.library.custom_op("tl::call", mutates_args=())
def _call(key: str, form: str, tensors: list[Tensor], ints: list[int], floats: list[float]) -> list[Tensor]:
    """Gives the result's tensors, and then the call's state."""
    args, kwargs = _unflatten(form, iter(tensors), ints, floats)
    _last.result, rng, reads = FUNCTIONS[key]._native.call_as_operator(args, kwargs, [], [], None, None)
    return [*_leaves(_last.result, Tensor), _state(rng, reads)]


@torch.library.custom_op("tl::vjp", mutates_args=())
def _vjp(
    key: str, form: str, tensors: list[Tensor], ints: list[int], floats: list[float], vjps: str, state: Tensor
) -> list[Tensor]:
    """Each VJP is the positions of its inputs and of its outputs, whose cotangents end the tensors.

    Gives the gradients of the last one's inputs.
    """
    rest = iter(tensors)
    args, kwargs = _unflatten(form, rest, ints, floats)
    steps = [tuple(step) for step in _parsed(vjps)]
    *rng, reads = state.tolist()
    call = FUNCTIONS[key]._native.call_as_operator
    gradients: list[Tensor] = call(args, kwargs, steps, [*rest], rng, _reads(reads))[0]
    return gradients


@_call.register_fake
def _(key: str, form: str, tensors: list[Tensor], ints: list[int], floats: list[float]) -> list[Tensor]:
    def empty(leaf: Any) -> Any:
        if isinstance(leaf, IntType):
            raise DataDependentOutputException(torch.ops.tl.call.default)
        if not isinstance(leaf, TensorType):
            return leaf
        shape = [torch.library.get_ctx().new_dynamic_size() if isinstance(it, IntType) else it for it in leaf.shape]
        return torch.empty(shape, dtype=_DTYPES[leaf.dtype], device="cpu" if leaf.gpu is None else f"cuda:{leaf.gpu}")

    _last.result = _map(empty, _infer(key, *_unflatten(form, iter(tensors), ints, floats)))
    return [*_leaves(_last.result, Tensor), torch.empty(3, dtype=torch.int64, device="cpu")]


@_vjp.register_fake
def _(
    key: str, form: str, tensors: list[Tensor], ints: list[int], floats: list[float], vjps: str, state: Tensor
) -> list[Tensor]:
    return [tensors[position].new_empty(tensors[position].shape) for position in _parsed(vjps)[-1][0]]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.key, ctx.form, tensors, ctx.ints, ctx.floats, *of_vjp = inputs
    ctx.vjps, state = of_vjp or ("[]", output[-1])
    # The backward pass may come after the module is gone.
    ctx.function = FUNCTIONS[ctx.key]
    ctx.save_for_backward(*tensors, state)
    ctx.set_materialize_grads(False)


@torch.compiler.disable
def _backward(ctx: Any, cotangents: list[Tensor | None]) -> tuple[Any, ...]:
    *tensors, state = ctx.saved_tensors
    inputs = [position for position, is_needed in enumerate(ctx.needs_input_grad[2]) if is_needed]
    given = {at: it for at, it in enumerate(cotangents) if it is not None and it.is_floating_point()}
    gradients = {}
    if given:
        vjps = json.dumps([*_parsed(ctx.vjps), (inputs, [*given])])
        found = _vjp(ctx.key, ctx.form, [*tensors, *given.values()], ctx.ints, ctx.floats, vjps, state)
        gradients = dict(zip(inputs, found, strict=True))
    nothing = _map(lambda _: None, ctx.needs_input_grad)
    return *nothing[:2], [gradients.get(position) for position in range(len(tensors))], *nothing[3:]


_call.register_autograd(_backward, setup_context=_save)
_vjp.register_autograd(_backward, setup_context=_save)
# A call may print or draw, so a compiled graph must neither drop it, merge it with another nor move it.
_call.register_effect(torch.library.EffectType.ORDERED)


@torch.compiler.disable
def call(key: str, args: Any, kwargs: Any) -> Any:
    """Calls a function through the operator."""
    letters, tensors, ints, floats = _flatten([args, kwargs])
    form = json.dumps([letters])
    if torch.compiler.is_compiling():
        # PyTorch keeps compiled graphs on the disk by their text, so that must change when the result's type does.
        form = json.dumps([letters, repr(_infer(key, *_unflatten(form, iter(tensors), ints, floats)))])
    outputs = iter(_call(key, form, tensors, ints, floats))
    return _map(lambda leaf: next(outputs) if isinstance(leaf, Tensor) else leaf, vars(_last).pop("result"))


@torch.compiler.disable
def _call_outside_dynamo(key: str, args: Any, kwargs: Any) -> Any:
    function = FUNCTIONS[key]
    if not torch.compiler.is_compiling():
        return function(*args, **kwargs)
    if not _leaves([args, kwargs], Tensor):
        # The results are NumPy's, so the graph has to break.
        raise DataDependentOutputException(torch.ops.tl.call.default)
    _IN_GRAPHS.add(function)
    return call(key, args, kwargs)


@torch.compiler.nonstrict_trace
def call_in_graph(key: str, args: Any, kwargs: Any) -> Any:
    """Dynamo puts this in its graph as it is. If the graph breaks here, it is a call like any other."""
    return _call_outside_dynamo(key, args, kwargs)
