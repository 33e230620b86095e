"""Runs tl programs from Python, on the tensors of NumPy, PyTorch, JAX and CuPy.

import tl_lang as tl

model = tl.load("model.tl")
y = model.forward(x)
"""

from ._module import Function, Module, empty_cache, load, loads
from ._native import Error, __version__
from ._notebook import load_ipython_extension

__all__ = ["Error", "Function", "Module", "__version__", "empty_cache", "load", "load_ipython_extension", "loads"]
