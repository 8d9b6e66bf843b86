"""How our functions are compiled.

Compiled code never allocates: Python owns every array. That spares numba's reference counting,
which would otherwise cost more than a small kernel's own work.
"""

import contextlib
import functools
import hashlib
import logging
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# An index that cannot be negative spares a hot loop the test for counting from the end.
unsigned: Any = np.uint64

_config: Any = numba.config
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
_DISPATCHERS: list[Any] = []  # each owns the machine code behind an entry point


def inner(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_INNER_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile, at its first call, a function that Python calls with positional arguments.

    A kernel has one signature: its arrays must be contiguous and keep their dtypes. Later calls
    skip numba's type dispatch, which takes ten times as long as the call. With NUMBA_BOUNDSCHECK=1
    the types are checked along with the indices.
    """
    if _config.DISABLE_JIT:
        return function

    def first_call(*args: Any) -> Any:
        with global_compiler_lock:
            if call.func is first_call:  # or another thread got here first
                call.__setstate__((_compile(function, args), (), {}, vars(call)))  # type: ignore[attr-defined]
        return call(*args)

    call = functools.partial(first_call)
    return cast(Function, functools.update_wrapper(call, function))


def bind(compiled: Callable[..., Any], arrays: Any) -> Callable[..., Any]:
    """Fix a kernel's first argument, without putting a Python call in between."""
    return types.MethodType(compiled, arrays)


def _compile(function: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher._cache = _CoreCache(function)
    except RuntimeError:  # no writable folder: compile in every process
        _announce_compile()
    entry_point = dispatcher.compile(tuple(map(numba.typeof, args)))
    dispatcher.disable_compile()
    _DISPATCHERS.append(dispatcher)
    return dispatcher if _config.BOUNDSCHECK else entry_point


class _CoreCache(FunctionCache):
    """numba's disk cache, which by itself misses an edit to a callee in another file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _core_digest(), _config.BOUNDSCHECK

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        overload = super().load_overload(sig, target_context)
        if overload is None:
            _announce_compile()
        return overload

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the cache, not the event
            super().save_overload(sig, data)


@functools.cache
def _core_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@functools.cache
def _announce_compile() -> None:
    logging.getLogger("stream_boost").warning(
        "stream_boost is compiling its kernels for this machine; later runs load them from a cache."
    )
