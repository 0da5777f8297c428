"""Run a kernel as plain Python until compiling it, or loading it, would have been cheaper."""

import contextlib
import functools
import importlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from frametree.runtime.compiled import cache


class Helper(NamedTuple):
    """A function that compiled code may call."""

    function: Callable[..., Any]
    inlined: bool


class Methods(NamedTuple):
    """The methods that compiled code may call on the named tuples that derive from a class."""

    base: type
    names: tuple[str, ...]
    inlined: bool


# These wait here so that numba, which is slow to import, is needed only once something compiles.
HELPERS: list[Helper] = []
METHODS: list[Methods] = []

_STEP_SECONDS = 1e-6  # in plain Python
_LOAD_SECONDS = 0.03  # from the disk cache
_START_SECONDS = 0.8  # to import numba and set it up
SMALL_KERNEL_SECONDS = 0.05  # to compile
_JIT_IS_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


def _items(*arguments: Any) -> float:
    """Count the items of the arrays among the arguments, and within their tuples."""
    return sum(
        _items(*argument) if isinstance(argument, tuple) else getattr(argument, "size", 0)
        for argument in arguments
    )


class Kernel:
    """A function that runs as plain Python or compiled, whichever is expected to end sooner.

    Each type of first argument, such as each criterion, is a variant that compiles apart. `edition`
    tells apart, in the disk cache, two kernels that are made of one function.
    """

    always_compiles = False
    _numba_is_needed = False

    def __init__(
        self,
        function: Callable[..., Any],
        steps: Callable[..., float] = _items,
        compile_seconds: float = SMALL_KERNEL_SECONDS,
        edition: str = "",
    ) -> None:
        functools.update_wrapper(self, function)
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}{edition}"
        self._function = function
        self._steps = steps
        self._compile_seconds = compile_seconds
        self._seconds_in_python: dict[type, float] = defaultdict(float)
        self._is_cached = functools.cache(functools.partial(cache.holds, self._name))
        self._compiled: set[type] = set()

    def __call__(self, *arguments: Any) -> Any:
        variant = type(arguments[0])
        if variant not in self._compiled:
            self.expect(variant, self._steps(*arguments))
        if variant in self._compiled:
            return self._dispatcher(*arguments)
        start = time.thread_time()
        try:
            with np.errstate(all="ignore"):
                return self._function(*arguments)
        finally:
            self._seconds_in_python[variant] += time.thread_time() - start

    def expect(self, variant: type, steps: float) -> None:
        """Switch to compiled code if the time spent and these steps ahead would repay it.

        A caller that knows of much work may call this first, so as not to compile half way.
        """
        if _JIT_IS_DISABLED:
            return
        seconds = self._seconds_in_python[variant] + steps * _STEP_SECONDS
        cost = self._compile_seconds
        if not Kernel._numba_is_needed:
            cost += _START_SECONDS
        compiling_pays = self.always_compiles or seconds > cost
        if compiling_pays or (seconds > _LOAD_SECONDS and self._is_cached(variant.__name__)):
            self._compiled.add(variant)
            Kernel._numba_is_needed = True

    def is_ready(self, variant: type) -> bool:
        """Tell whether this variant can be used with no further wait for compiling."""
        is_settled = _JIT_IS_DISABLED or self.always_compiles or variant in self._compiled
        return is_settled or self._is_cached(variant.__name__)

    @functools.cached_property
    def _dispatcher(self) -> Any:
        jit = importlib.import_module("frametree.runtime.compiled.jit")
        return jit.dispatcher_for(self._function, self._name)


@contextlib.contextmanager
def always_compiling() -> Iterator[None]:
    """Make every kernel compile within the block, however little work it has."""
    before = Kernel.always_compiles
    Kernel.always_compiles = True
    try:
        yield
    finally:
        Kernel.always_compiles = before
