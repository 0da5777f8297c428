"""The inner loops are plain Python, which numba compiles once that pays.

Kernels release the GIL and run without reference counting, so they cannot allocate: Python hands
them every array that they write. They return only numbers and plain tuples: to return a named
tuple numba calls Python, and crashes if Ctrl-C was pressed meanwhile.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from frametree.runtime.compiled.kernels import (
    HELPERS,
    METHODS,
    SMALL_KERNEL_SECONDS,
    Helper,
    Kernel,
    Methods,
)

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=type)

# Casts for compiled code. An unsigned index skips the check for a negative one, and a cast
# constant keeps numba from compiling a function again for each literal that it is given.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
boolean: Callable[[Any], bool] = cast(Any, np.bool_)


def kernel(function: F) -> F:
    """Mark a loop that Python calls, and that takes about one step for each item of its arrays."""
    return cast(F, Kernel(function))


def kernel_taking(
    steps: Callable[..., float], compile_seconds: float = SMALL_KERNEL_SECONDS
) -> Callable[[F], F]:
    """Mark a kernel whose number of steps `steps` estimates, from the same arguments."""

    def decorate(function: F) -> F:
        return cast(F, Kernel(function, steps, compile_seconds))

    return decorate


def helper(function: F) -> F:
    """Mark a function that compiled code may call."""
    HELPERS.append(Helper(function, inlined=False))
    return function


def inline(function: F) -> F:
    """Mark a helper that is always inlined, such as the body of a hot loop."""
    HELPERS.append(Helper(function, inlined=True))
    return function


def compiled_methods(*names: str, inlined: bool = False) -> Callable[[T], T]:
    """Let compiled code call these methods on named tuples that derive from the class.

    The subclass is resolved while compiling, so an override costs nothing at run time.
    """

    def register(base: T) -> T:
        METHODS.append(Methods(base, names, inlined))
        return base

    return register


def passed_whole(tuple_type: T) -> T:
    """Mark a large named tuple to be passed by reference.

    Only Python may make one, and compiled code may read its fields only by name.
    """
    return compiled_methods()(tuple_type)
