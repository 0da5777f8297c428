"""All that touches numba. It uses private classes, so pyproject.toml bounds numba's version."""

import functools
import gc
import pickle
import sys
import threading
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from numba import extending
from numba.core import caching, cgutils, codegen, compiler, event, serialize, types
from numba.core.types.containers import Tuple
from numba.core.typing.templates import AttributeTemplate

from frametree.runtime.compiled import cache, intrinsics
from frametree.runtime.compiled.kernels import HELPERS, METHODS

_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# These look for Python that no kernel uses, such as closures and array expressions.
_IDLE_PASSES = ("WithLifting", "InlineClosureLikes", "NopythonRewrites", "RewriteDynamicRaises")
# The helpers to inline. numba's option for that would compile a helper again for each set of
# options that its callers have.
_INLINED: set[Callable[..., Any]] = set()
_REGISTERING = threading.Lock()


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A kernel's code. It is linked and optimised once, as a whole."""

    is_inlined = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self.is_inlined and not function.is_declaration:
                function.attributes.add("alwaysinline")
            elif function.name.startswith("_ZN7cpython"):  # long, and it only unpacks arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
            # No write reaches a tuple's fields, so a loop need read them only once.
            for argument in function.args:
                if getattr(argument.type, "is_reference", False):
                    size = argument.type.pointee.get_abi_size(self._codegen.target_data)
                    argument.add_attribute("noalias")
                    argument.attributes.dereferenceable = size
        super().add_ir_module(module)

    def finalize(self) -> None:
        # The linker drops a function that nothing has called yet, so callers must come first.
        self._linking_libraries = list(reversed(_callees_first(self, {})))
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Optimise the module without numba's first round, which only prunes reference counts."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_Library):
    """A helper's code, which is only linked into kernels.

    numba would link, optimise and emit each helper, though only the kernel's copy ever runs.
    """

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)  # only Python objects need one


def _callees_first(library: Any, ordered: dict[Any, None]) -> dict[Any, None]:
    """Add the libraries that this one calls to an ordered set, each after those that it calls."""
    if isinstance(library, _Library):
        for callee in library._linking_libraries:
            if callee not in ordered:
                _callees_first(callee, ordered)
                ordered[callee] = None
    return ordered


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    """numba's compiler, without the idle passes and with our class of library."""

    library = _Library

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        library.is_inlined = function in _INLINED
        self.state.library = library
        return super().compile_extra(function)


class _HelperCompiler(_Compiler):
    library = _HelperLibrary


_HELPER_OPTIONS = {**_OPTIONS, "pipeline_class": _HelperCompiler}


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """The adapter through which numba reads and writes a kernel in cache.py."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (content := cache.read(*self._entry(signature, context))) is None:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        entry = self._entry(signature, compiled.target_context)
        cache.write(*entry, serialize.dumps(compiled._reduce()))

    def _entry(self, signature: Any, context: Any) -> tuple[str, str, str]:
        """Return the kernel, the variant and the key under which this signature is cached."""
        first = signature[0]
        variant = first.instance_class.__name__ if hasattr(first, "instance_class") else "ndarray"
        settings = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, int(numba.config.OPT)
        return self._name, variant, f"{signature} {settings}"


def dispatcher_for(function: Callable[..., Any], name: str) -> Any:
    """Return numba's dispatcher for a kernel, after registering any helpers that are waiting."""
    with _REGISTERING:
        while HELPERS:
            helper, inlined = HELPERS.pop()
            extending.register_jitable(**_HELPER_OPTIONS)(helper)
            if inlined:
                _INLINED.add(helper)
        while METHODS:
            _register_methods(*METHODS.pop())
    dispatcher = numba.njit(pipeline_class=_Compiler, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(name)
    return dispatcher


class _ByReference(types.Type):
    """A named tuple that Python made, as a pointer to its fields.

    numba would copy hundreds of words at every call, which is slow to compile and to run.
    """

    def __init__(self, value: Any, context: Any) -> None:
        self.instance_class = type(value)
        self.members = {
            name: extending.typeof_impl(getattr(value, name), context) for name in value._fields
        }
        # A member that is itself such a tuple lies within this one.
        self.contents = Tuple(
            [getattr(member, "contents", member) for member in self.members.values()]
        )
        super().__init__(f"{type(value).__module__}.{type(value).__name__}({self.contents})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"{self.instance_class.__name__}{zlib.crc32(self.name.encode())}", ()


@extending.register_model(_ByReference)
class _ReferenceModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tuple_type: _ByReference) -> None:
        super().__init__(
            manager, tuple_type, manager[tuple_type.contents].get_value_type().as_pointer()
        )
        self.be_type.is_reference = True


@extending.unbox(_ByReference)  # type: ignore[untyped-decorator]
def _unbox(tuple_type: _ByReference, value: Any, unboxer: Any) -> Any:
    native = unboxer.unbox(tuple_type.contents, value)
    pointer = cgutils.alloca_once_value(unboxer.builder, native.value)
    return extending.NativeValue(pointer, native.is_error, native.cleanup)


@extending.infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _ByReference

    def generic_resolve(self, tuple_type: _ByReference, name: str) -> Any:
        return tuple_type.members.get(name)


@extending.lower_getattr_generic(_ByReference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, tuple_type: _ByReference, value: Any, name: str) -> Any:
    pointer = cgutils.gep_inbounds(builder, value, 0, list(tuple_type.members).index(name))
    return pointer if isinstance(tuple_type.members[name], _ByReference) else builder.load(pointer)


def _register_methods(base: type, names: tuple[str, ...], inlined: bool) -> None:
    """Have numba pass the class's tuples by reference, and compile these methods of theirs."""
    extending.typeof_impl.register(base)(lambda value, context: _ByReference(value, context))
    for name in names:
        resolver = _resolver(base, name, inlined)
        extending.overload_method(_ByReference, name, jit_options=_HELPER_OPTIONS)(resolver)


def _resolver(base: type, name: str, inlined: bool) -> Callable[..., Any]:
    """Return the function by which numba finds a subclass's version of the method."""

    @functools.wraps(getattr(base, name))
    def resolve(self: Any, *_: Any) -> Any:
        if not issubclass(self.instance_class, base):
            return None
        method = getattr(self.instance_class, name)
        if inlined:
            _INLINED.add(method)
        return method

    return resolve


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """A listener that explains the wait once, and shortens it by pausing garbage collection."""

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
