"""The one place that configures Numba.

A loop is written once. Given compiled parts it runs compiled; given a reader's plain Python it runs
through ``interpreted(loop)``. A part is a kernel, or a named tuple whose methods are kernels.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast, overload

import llvmlite.binding
import numba
from numba.core.dispatcher import Dispatcher
from numba.extending import get_cython_function_address, register_jitable

from pgcore.numerics.compiler import CalleeCompiler, Kernel, register_method, type_key

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=type)

_MACHINE_CODE: dict[Any, Any] = {}


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, allocates: bool = ..., reorder: bool = ..., inline: bool = ..., disjoint: bool = ...
) -> Callable[[F], F]: ...
def kernel(
    function: Any = None,
    /,
    *,
    allocates: bool = True,
    reorder: bool = False,
    inline: bool = False,
    disjoint: bool = False,
) -> Any:
    """Compile a function on first use, and keep the machine code in the user's cache folder.

    ``allocates=False`` removes reference counting, and promises that the function creates no array
    and returns none, not even an argument. ``reorder=True`` lets sums be regrouped so that they
    vectorize; infinities and NaN keep their meaning. ``inline=True`` saves copying a large named
    tuple at each call. ``disjoint=True`` promises that no array it writes overlaps another.
    """
    if function is None:
        return partial(
            kernel, allocates=allocates, reorder=reorder, inline=inline, disjoint=disjoint
        )
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"} if reorder else False,
        "_nrt": allocates,
    }
    return Kernel(function, options, inline=inline, disjoint=disjoint)


def formula(function: F) -> F:
    """Plain Python when Python calls it, on any arguments, and compiled when a kernel does."""
    options = {"error_model": "numpy", "forceinline": True, "_nrt": True}
    return cast(F, register_jitable(pipeline_class=CalleeCompiler, **options)(function))


def with_kernel_methods(cls: T) -> T:
    """Let compiled code call the ``@kernel`` methods of a named tuple, as Python code can."""
    for name, member in vars(cls).items():
        if is_compiled(member):
            register_method(name)
    return cls


def is_compiled(function: object) -> bool:
    """Whether Numba compiles this function."""
    return isinstance(function, Dispatcher)


def interpreted(function: F) -> F:
    """The plain Python behind a kernel, for running it on parts that are not compiled."""
    return cast(F, getattr(function, "py_func", function))


def pointer_type(arguments: tuple[Any, ...], result: Any) -> Any:
    """The type of every function from arguments like these to a result like this.

    A loop that takes one is compiled once for them all, and can be cached on disk.
    """
    return numba.types.FunctionType(numba.typeof(result)(*map(numba.typeof, arguments)))


def machine_code(loop: F, *arguments: Any) -> F:
    """``loop`` for arguments like these, or of these types, without Numba's slow dispatch."""
    key = loop, *map(type_key, arguments)
    if key not in _MACHINE_CODE:
        types = (a if isinstance(a, numba.types.Type) else numba.typeof(a) for a in arguments)
        _MACHINE_CODE[key] = cast(Dispatcher, loop).compile(tuple(types))
    return cast(F, _MACHINE_CODE[key])


def pointer_to(function: F, kind: Any) -> F:
    """A compiled function, to pass as a `pointer_type`. Numba would look it up at every call.

    A reader's function is still looked up, since an exception cannot pass through a bare address.
    """
    return cast(F, function.address(kind) if isinstance(function, Kernel) else function)


def lapack(name: str, *, arguments: int) -> Any:
    """One of SciPy's LAPACK routines, linked by name so that its callers can be cached."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    llvmlite.binding.add_symbol(f"pgcore_{name}", address)
    pointers = [numba.types.voidptr] * arguments
    return numba.types.ExternalFunction(f"pgcore_{name}", numba.types.void(*pointers))


def returns_like(function: Any, arguments: tuple[Any, ...], result: Any) -> bool:
    """Compile a reader's function for these arguments, and say if it returns this result's type."""
    types = tuple(map(numba.typeof, arguments))
    try:
        function.compile(types)
    except numba.core.errors.NumbaError as error:
        raise ValueError(f"Numba cannot compile {function.__name__}: {error}") from None
    return bool(function.overloads[types].signature.return_type == numba.typeof(result))
