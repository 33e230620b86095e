"""How each array library takes tl's results. Only NumPy is imported here: the others are, if their tensors come."""

import functools
import sys
from typing import Any

import numpy as np

from ._native import Error, Export, Library


def _plain_array(array: Any) -> Any:
    """DLPack has no other byte order, and no stride that is a part of an element."""
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


NUMPY = Library(
    np.from_dlpack,
    holds_gpu=False,
    holds_bf16=False,
    to_capsule=lambda array: array.__dlpack__(max_version=(1, 0)),
    exportable=_plain_array,
)


def _pytorch() -> Library:
    torch = sys.modules["torch"]
    plain_types, is_grad_enabled = (torch.Tensor, torch.nn.Parameter), torch.is_grad_enabled
    forward_ad = torch.autograd.forward_ad

    def needs_operator(tensor: Any) -> bool:
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
            raise Error("error: tl gives PyTorch no forward-mode derivatives: use a backward pass, or `detach`")
        # The dispatcher also unwraps subclasses, and applies a negation that is only a flag.
        return bool((tensor.requires_grad and is_grad_enabled()) or type(tensor) not in plain_types or tensor.is_neg())

    return Library(
        # A capsule spares the questions about streams.
        lambda result: torch.from_dlpack(result.__dlpack__()),
        # Asking whether a GPU is available would start the driver, after which a forked process cannot use it.
        holds_gpu=torch.version.cuda is not None,
        holds_bf16=True,
        needs_operator=needs_operator,
        exportable=torch.Tensor.detach,
    )


def _jax() -> Library:
    jax = sys.modules["jax"]
    return Library(jax.numpy.from_dlpack, holds_gpu=jax.default_backend() == "gpu", holds_bf16=True)


def _cupy() -> Library:
    cupy = sys.modules["cupy"]

    def from_dlpack(result: Export) -> Any:
        is_on_cpu = result.__dlpack_device__()[0] == 1
        return cupy.asarray(np.from_dlpack(result)) if is_on_cpu else cupy.from_dlpack(result)

    return Library(from_dlpack, holds_gpu=True, holds_bf16=False)


_KNOWN = {"numpy": lambda: NUMPY, "torch": _pytorch, "jax": _jax, "jaxlib": _jax, "cupy": _cupy}


@functools.lru_cache(maxsize=256)
def library_of(kind: type) -> Library | None:
    """The library of a type's tensors, or `None` if it is no tensor. One that cannot be found gets NumPy's."""
    # NumPy's scalars are numbers, also in the releases in which they have DLPack.
    if not hasattr(kind, "__dlpack__") or issubclass(kind, np.generic):
        return None
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    known = next((_KNOWN[package] for package in packages if package in _KNOWN), None)
    if known:
        return known()
    from_dlpack = getattr(sys.modules.get(packages[0]), "from_dlpack", None)
    return Library(from_dlpack or np.from_dlpack, holds_gpu=from_dlpack is not None, holds_bf16=False)
