"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Reordering lets sums vectorise. Infinities and NaN keep their meaning: guards rely on them.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: F) -> F:
    """Compile `function` on first use and cache it on disk.

    numba does not notice when a callee in another file changes, so a kernel calls only kernels
    of its own file.
    """
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(F, compile_(function))
