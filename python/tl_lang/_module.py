"""Programs that have been loaded, and their functions."""

import itertools
import os
import sys
import weakref
from collections.abc import Mapping
from typing import Any, Literal, NoReturn, Self, TypedDict, Unpack

from . import _native

Args = Mapping[str, bool | int | float | str | os.PathLike[str]]


class Flags(TypedDict, total=False):
    """The flags of `tl run`, with the same defaults. `device` may also be a `torch.device`."""

    device: object
    gpu: Literal["auto", "require", "off"]
    gpu_memory: int | str | None
    pin: Literal["auto", "all", "none"]
    overlap: bool | Literal["on", "off"]
    threads: int | None
    seed: int


# PyTorch's operators take no objects, so they find a function by its key. Dynamo would make an int symbolic.
FUNCTIONS: weakref.WeakValueDictionary[str, "Function"] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()


class Function:
    """A function of a tl program. It is compiled on the first call with each kind of arguments."""

    def __init__(self, native: _native.Function) -> None:
        self._native = native
        self._key = f"{native.variable}#{next(_NUMBERS)}"
        self.__name__ = native.variable
        FUNCTIONS[self._key] = self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Reads tensors in place, and gives new ones of the first tensor's library."""
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from . import _torch

            return _torch.call_in_graph(self._key, args, kwargs)
        result = self._native.call(args, kwargs)
        if result is NotImplemented:
            from . import _torch

            return _torch.call(self._key, args, kwargs)
        return result

    @property
    def compilations(self) -> int:
        """How many times it has been compiled, its backward passes included."""
        return self._native.compilations

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Shows each copy, wait and kernel of a call with these arguments, as `tl explain` does. Nothing runs."""
        return self._native.explain(args, kwargs)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tl function cannot be pickled: call `tl.load` in each process")

    def __repr__(self) -> str:
        return f"<tl function {self.__name__}>"


class Module:
    """A tl program that has run. Its functions and variables are its attributes, and reading a variable copies it."""

    # The class has no public names, since any of them could be one of the program's.
    def __init__(self, session: _native.Session, name: str) -> None:
        names = session.names()
        vars(self).update({name: Function(session.function(name)) for name, is_function in names if is_function})
        vars(self).update(__tl_session__=session, __tl_names__=[name for name, _ in names], __name__=name)

    def __getattr__(self, name: str) -> Any:
        names = vars(self).get("__tl_names__", [])
        if name in names:
            return self.__tl_session__.read(name, Function)
        close = _native.did_you_mean(name, names)
        advice = f": did you mean `{close}`?" if close else ""
        # With a name, Python would add a suggestion of its own.
        raise AttributeError(
            f"`{vars(self).get('__name__')}` has no function or variable `{name}`{advice}", name=None, obj=...
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a tl module cannot be changed: pass `{name}` to its functions, or in `args` to `load`")

    def __dir__(self) -> list[str]:
        return list(self.__tl_names__)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tl module cannot be pickled: call `tl.load` in each process")

    def __repr__(self) -> str:
        return f"<tl module {self.__name__!r}>"


def load(path: str | os.PathLike[str], args: Args | None = None, **flags: Unpack[Flags]) -> Module:
    """Runs a program's top level once, and gives its functions and variables. Its tensors stay where they are.

    `args` are the values for the program's `arg` calls. The other keywords are the flags of `tl run`: `device`, `gpu`,
    `gpu_memory`, `pin`, `overlap`, `threads` and `seed`. Raises `Error` if the program has one.
    """
    session = start_session(args, flags)
    session.run_file(path)
    return Module(session, os.fspath(path))


def loads(source: str, args: Args | None = None, **flags: Unpack[Flags]) -> Module:
    """As `load`, for a program's text. Its imports are relative to the working folder."""
    session = start_session(args, flags)
    session.run("<string>", source)
    return Module(session, "<string>")


def empty_cache(module: Module) -> None:
    """Gives back the memory that a module keeps for its next calls, so that other libraries can have it."""
    module.__tl_session__.release_unused()


def start_session(args: Args | None, flags: Flags) -> _native.Session:
    for name in flags.keys() - Flags.__optional_keys__:
        raise TypeError(f"`{name}` is no flag of tl; for the program's own arguments, write `args={{{name!r}: ...}}`")
    texts = [(name, _text(value, "off", "on")) for name, value in flags.items() if value is not None]
    return _native.Session(texts, [(name, _text(value, "false", "true")) for name, value in (args or {}).items()])


def _text(value: object, false: str, true: str) -> str:
    """As the command line would have it."""
    return true if value is True else false if value is False else str(value)
