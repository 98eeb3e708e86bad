"""Everything that reaches into Numba's internals: how kernels are linked, cached and called.

Left alone, Numba optimizes each function and emits its machine code, and does both again in every
caller, so a kernel five calls deep is compiled six times. Here a kernel that another one calls is
only translated, and the work is done once, in the kernel that Python calls.
"""

import hashlib
import uuid
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
import platformdirs
from llvmlite import ir
from llvmlite.binding import Linkage
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_builtin

_SETTINGS: Any = numba.config
_PROCESS = uuid.uuid4().hex[:8]
_PACKAGE = Path(__file__).parents[1]


class _CalleeLibrary(JITCodeLibrary):
    """Keeps its code for callers to link, and emits none."""

    def _optimize_final_module(self: Any) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, Linkage.external, Linkage.linkonce_odr)
        for linkage in Linkage.external, Linkage.linkonce_odr:
            _relink(self._final_module, linkage, Linkage.available_externally)


class _EntryLibrary(JITCodeLibrary):
    """Takes private copies of its callees, which lets LLVM drop their unused arguments."""

    def _optimize_final_module(self: Any) -> None:
        _relink(self._final_module, Linkage.linkonce_odr, Linkage.internal)
        super()._optimize_final_module()


def _relink(module: Any, old: Any, new: Any) -> None:
    for function in module.functions:
        if function.linkage == old and not function.is_declaration:
            function.linkage = new


class _EntryCompiler(Compiler):
    library: Any = _EntryLibrary

    def compile_extra(self: Any, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class CalleeCompiler(_EntryCompiler):
    library = _CalleeLibrary


class _DisjointCompiler(CalleeCompiler):
    def compile_extra(self: Any, function: Any) -> Any:
        self.state.flags.noalias = True
        return super().compile_extra(function)


class Kernel(CPUDispatcher):
    """The function that Python calls. Compiled code sees its twin, which has no machine code."""

    def __init__(
        self, function: Any, options: dict[str, Any], *, inline: bool, disjoint: bool
    ) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=_EntryCompiler)
        self._inline, self._disjoint = inline, disjoint
        self._pointer: Any = None, None
        _cache_on_disk(self, "entries")

    @cached_property
    def _callee(self) -> Any:
        options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        options |= {**self.targetoptions, **options, "forceinline": self._inline}
        compiler = _DisjointCompiler if self._disjoint else CalleeCompiler
        twin = CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=compiler)
        _cache_on_disk(twin, "callees")
        return twin

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self._callee)

    def address(self, kind: Any) -> Any:
        """This kernel as a bare function pointer of the given type."""
        if self._pointer[0] is not kind:
            code: Any = self.get_compile_result(kind.signature)
            address = code.library.get_pointer_to_function(code.fndesc.llvm_cfunc_wrapper_name)
            self._pointer = kind, SimpleNamespace(__wrapper_address__=lambda: address)
        return self._pointer[1]


def type_key(value: Any) -> Any:
    """A key that values share only if Numba types them alike, and far quicker than that type."""
    return type(value), isinstance(value, tuple | np.ndarray) and compute_fingerprint(value)


def _cache_on_disk(compiled: Any, role: str) -> None:
    if not Path(compiled.py_func.__code__.co_filename).is_relative_to(_PACKAGE):
        return
    chosen = _SETTINGS.CACHE_DIR
    root = Path(chosen) if chosen else platformdirs.user_cache_path("pgcore")
    _SETTINGS.CACHE_DIR = str(root / _fingerprint() / role)
    try:
        compiled.enable_caching()
    finally:
        _SETTINGS.CACHE_DIR = chosen
    # Numba numbers its files, so two processes that save different specializations at once can
    # pick one name, and later load each other's code. A name of this process's own cannot clash.
    files = compiled._cache._cache_file
    files._data_name_pattern = files._data_name_pattern.replace(".nbc", f".{_PROCESS}.nbc")


@cache
def _fingerprint() -> str:
    """Digest every file with compiled code: Numba misses edits to a callee in another file."""
    sources = (file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))
    compiled = (text for text in sources if b"@kernel" in text or b"@formula" in text)
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:16]


@infer_getattr
class _KernelMethods(AttributeTemplate):
    """Type a method as a direct call. ``overload_method`` would compile a wrapper around each."""

    key = numba.types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:  # type: ignore[override]
        if not isinstance(method := getattr(owner.instance_class, name, None), Kernel):
            return None

        class Call(AbstractTemplate):
            key = (numba.types.BaseNamedTuple, name)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                plain = (owner, *map(numba.types.unliteral, arguments))
                return numba.typeof(method).get_call_type(self.context, plain, keywords).as_method()

        return numba.types.BoundFunction(Call, owner)


@cache
def register_method(name: str) -> None:
    """Let compiled code call each named tuple's ``@kernel`` method of this name."""
    owner = numba.types.BaseNamedTuple

    @lower_builtin((owner, name), owner, numba.types.VarArg(numba.types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method = getattr(signature.args[0].instance_class, name)
        call = context.get_function(numba.typeof(method), signature)
        context.add_linking_libs(getattr(call, "libs", ()))
        return call(builder, arguments)


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """In a kernel: start fetching ``array[index]`` from memory. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = context.make_array(array)(context, builder, arguments[0]).data
        entry = builder.gep(first, [context.cast(builder, arguments[1], index, numba.intp)])
        # A read, to be kept in every cache, of data.
        operands = [builder.bitcast(entry, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, operands)

    return numba.void(array, index), emit


prefetch: Any = intrinsic(_prefetch)
