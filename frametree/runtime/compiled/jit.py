"""All that touches numba. It uses private classes, so pyproject.toml bounds numba's version."""

import functools
import gc
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, codegen, compiler, event, serialize, types
from numba.extending import models, overload_method, register_jitable, register_model, typeof_impl

from frametree.runtime.compiled import cache, intrinsics
from frametree.runtime.compiled.kernels import HELPERS, METHODS

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_REGISTERING = threading.Lock()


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


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (content := cache.read(*self._entry(signature, context))) is None:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        entry = self._entry(signature, compiled.target_context)
        cache.write(*entry, serialize.dumps(compiled._reduce()))

    def _entry(self, signature: Any, context: Any) -> tuple[Callable[..., Any], str, str]:
        first = signature[0]
        variant = first.instance_class.__name__ if hasattr(first, "instance_class") else "ndarray"
        settings = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, int(numba.config.OPT)
        return self._function, variant, f"{signature} {settings}"


def dispatcher_for(function: Callable[..., Any]) -> Any:
    with _REGISTERING:
        while HELPERS:
            helper, inlined = HELPERS.pop()
            register_jitable(forceinline=inlined, **_HELPER_OPTIONS)(helper)
        while METHODS:
            _register_methods(*METHODS.pop())
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(function)
    return dispatcher


class _TupleWithMethods(types.NamedTuple):  # type: ignore[misc, name-defined]
    """A type of its own, so that these methods appear on nobody else's named tuples."""


class _LargeTuple(types.NamedTuple):  # type: ignore[misc, name-defined]
    pass


@register_model(_LargeTuple)
@register_model(_TupleWithMethods)
class _PassedWhole(models.TupleModel):  # type: ignore[misc]
    """numba would take a tuple of arrays apart into hundreds of arguments at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


def _type_of(kind: Any, value: Any, context: Any) -> Any:
    return kind([typeof_impl(item, context) for item in value], type(value))


def _register_methods(base: type, names: tuple[str, ...], inlined: bool) -> None:
    typeof_impl.register(base)(
        functools.partial(_type_of, _TupleWithMethods if names else _LargeTuple)
    )
    for name in names:
        options = {**_HELPER_OPTIONS, "forceinline": inlined}
        overload_method(_TupleWithMethods, name, jit_options=options)(_resolver(base, name))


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
        if not isinstance(dispatcher._cache, _DiskCache):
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


intrinsics.register()
event.register("numba:compile", _CompileNotice())
