"""How the inner loops are compiled: `kernel`, `helper`, `inline` and `compiled_methods`.

Kernels release the GIL and run without reference counting, so they cannot allocate:
Python hands them every array that they write. They return only numbers and plain tuples: to
return a named tuple numba calls Python, and crashes if Ctrl-C was pressed meanwhile.
"""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler, event, types
from numba.extending import models, overload_method, register_jitable, register_model, typeof_impl
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=type)

# Casts for compiled code. An unsigned index skips the check for a negative one, and a cast
# constant keeps numba from compiling a function again for each literal that it is given.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
flag: Callable[[Any], bool] = cast(Any, np.bool_)

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _source_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    marks = (b"@kernel", b"@helper", b"@inline", b"@compiled_methods", b"@intrinsic", b"Criterion")
    compiled = [source for source in sources if any(mark in source for mark in marks)]
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:10]


_DIGEST = _source_digest()


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """numba optimises and emits each helper with all its callees, at every level of nesting.

    Only the kernel's copy ever runs, so leaving that work to the kernel halves the first fit.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_specific()


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_HELPER_OPTIONS = {**_OPTIONS, "pipeline_class": _HelperCompiler}


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    """The disk cache only saves time, so a damaged file or a full disk must not stop a fit."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: F) -> F:
    """Compile on first call from Python, and keep the result on disk where that is possible."""
    # numba checks only the kernel's own file for changes; the name also covers its callees.
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _OptionalCache(function)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """Compile a function that only other compiled code calls."""
    return cast(F, register_jitable(**_HELPER_OPTIONS)(function))


def inline(function: F) -> F:
    """Like `helper`, for the body of a hot loop."""
    return cast(F, register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


class _TupleWithMethods(types.NamedTuple):  # type: ignore[misc, name-defined]
    """A type of its own, so that these methods appear on nobody else's named tuples."""


register_model(_TupleWithMethods)(models.TupleModel)


def _type_of(value: Any, context: Any) -> _TupleWithMethods:
    return _TupleWithMethods([typeof_impl(item, context) for item in value], type(value))


def compiled_methods(*names: str, inlined: bool = False) -> Callable[[T], T]:
    """Let compiled code call these methods on named tuples that derive from the class.

    The subclass is resolved while compiling, so an override costs nothing at run time.
    """

    def register(base: T) -> T:
        typeof_impl.register(base)(_type_of)
        for name in names:
            options = {**_HELPER_OPTIONS, "forceinline": inlined}
            overload_method(_TupleWithMethods, name, jit_options=options)(_resolver(base, name))
        return base

    return register


def _resolver(base: type, name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(base, name))
    def resolve(self: Any, *_: Any) -> Any:
        owner = self.instance_class
        return getattr(owner, name) if issubclass(owner, base) else None

    return resolve


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once in a process, and shortens it by holding off garbage collection."""

    shown = False
    paused_for: object = None

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not dispatcher.py_func.__qualname__.endswith(_DIGEST):
            return
        if not self.shown:
            self.shown = True
            print("frametree: compiling once; later runs reuse the result.", file=sys.stderr)
        if gc.isenabled():
            self.paused_for = dispatcher
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _CompileNotice())
