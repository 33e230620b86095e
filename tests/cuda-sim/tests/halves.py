"""f16 and bf16 as NumPy arrays of their bits."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FORMATS = ["f16", "bf16"]


def widen(bits: NDArray[np.uint16], kind: str) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        values = bits.view(np.float16) if kind == "f16" else (bits.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float64)


def narrow(values: ArrayLike, kind: str) -> NDArray[np.uint16]:
    """Rounds once, to the nearest."""
    exact = np.asarray(values, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        if kind == "f16":
            return exact.astype(np.float16).view(np.uint16)
        step = np.ldexp(1.0, np.maximum(np.frexp(exact)[1], -125) - 8)
        return ((np.rint(exact / step) * step).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
