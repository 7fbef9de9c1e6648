"""Numba, as the packages use it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if any of Numba's folders is writable."""
    try:
        return cast(Function, njit(cache=True, nogil=True)(function))
    except RuntimeError:  # a read-only installation with no home, as in many containers
        return cast(Function, njit(nogil=True)(function))
