"""The one way in which this package compiles a function."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Reordering lets sums vectorise. Infinities and NaN keep their meaning: guards rely on them.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_KERNELS: list[Any] = []


def kernel(function: F) -> F:
    """Compile `function` on first use and cache it on disk.

    numba does not notice when a callee in another file changes, so a kernel calls only kernels
    of its own file.
    """
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    _KERNELS.append(compiled := compile_(function))
    return cast(F, compiled)


def has_compiled() -> bool:
    """Whether this process has compiled a kernel, rather than found them all in the cache."""
    return any(own.stats.cache_misses for own in _KERNELS)


def start_without_scipy() -> None:
    """Spare a program the 30 MB of scipy, which numba imports to offer what no kernel here uses.

    Other people's kernels may, so the library never calls this.
    """
    if "scipy.linalg" not in sys.modules:
        hidden = "scipy.linalg", "scipy.fft"
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        try:
            numba.core.registry.cpu_target.target_context.refresh()
            numba.core.entrypoints.init_all()
        finally:
            for name in hidden:
                del sys.modules[name]
