"""How the package uses numba: cached kernels that release the GIL, and threads to run them."""

import hashlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, wraps
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
from numba.extending import intrinsic, is_jitted, register_jitable
from numba.misc.appdirs import user_cache_dir

# Without allocation numba counts no references, which would dominate the hot loops.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that allocates nothing: its caller passes the outputs in."""
    # numba's cache watches only the function's own file, and is filed under its name. A digest in
    # the name makes it notice other files too, and never open an index that names a class now gone.
    function.__qualname__ = f"{function.__name__}_{_imported_digest(function.__module__)}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    if not is_jitted(compiled):
        return _marked(_interpreted(function))
    _cache_outside_the_package(compiled)
    return _marked(compiled)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """Let kernels paste in a short, hot function. Python calls it through `direct`.

    It gets no entry point of its own, which would take longer to compile than the function does.
    """
    return _marked(register_jitable(forceinline=True, **_OPTIONS)(function))


def llvm_kernel(function: Callable[..., Any]) -> Any:
    """Let kernels call code that is written in LLVM's terms: numba's `intrinsic`."""
    return _marked(intrinsic(function))


def direct(function: Any) -> Callable[..., Any]:
    """Return a kernel for calling from Python at every step, always with the same types.

    Working out the types of a tuple of record arrays costs ten times what a short kernel does, so
    this does it on the first call only.
    """
    compiled = function if is_jitted(function) else kernel(function)
    if not is_jitted(compiled):
        return compiled
    entry_points: list[Any] = []

    def call(*arguments: Any) -> Any:
        if not entry_points:
            entry_points.append(compiled.compile(tuple(map(numba.typeof, arguments))))
        return entry_points[0](*arguments)

    return call


def in_threads(work: Callable[[slice], None], items: int, *, least: int) -> None:
    """Call work on slices that cover range(items), one per core, of `least` items or more.

    Plain threads survive a fork and nest inside Dask's workers, unlike numba's own pools.
    NUMBA_NUM_THREADS still sets their number.
    """
    if len(parts := thread_slices(items, least=least)) == 1:
        work(parts[0])
        return
    with ThreadPoolExecutor(len(parts) - 1) as pool:
        others = pool.map(work, parts[1:])
        work(parts[0])
        list(others)


def thread_slices(items: int, *, least: int) -> list[slice]:
    """Return the slices that in_threads would use."""
    threads = min(getattr(numba.config, "NUMBA_NUM_THREADS", 1), items // max(least, 1))
    if threads <= 1:
        return [slice(0, items)]
    return [slice(*pair) for pair in pairwise(items * k // threads for k in range(threads + 1))]


def _cache_outside_the_package(compiled: Any) -> None:
    """Cache a kernel in the user's folder for numba, or nowhere if that cannot be written.

    numba would write beside the source. pip leaves those files when it uninstalls, and their
    folder then shadows the next install.
    """
    config: Any = numba.config
    chosen = config.CACHE_DIR
    config.CACHE_DIR = chosen or user_cache_dir("numba", appauthor=False)
    try:
        with suppress(OSError, RuntimeError):  # Read-only, or a script that has no file.
            os.makedirs(config.CACHE_DIR, exist_ok=True)
            if os.access(config.CACHE_DIR, os.W_OK):
                compiled.enable_caching()
    finally:
        config.CACHE_DIR = chosen


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a kernel that numba was told to leave alone. Only some can run as plain Python."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (
            ArithmeticError,
            AttributeError,
            IndexError,
            NotImplementedError,
            TypeError,
        ) as error:
            raise RuntimeError(
                f"{function.__name__} must be compiled, which NUMBA_DISABLE_JIT forbids. Unset it."
            ) from error

    return call


def _marked(function: Any) -> Any:
    function.is_kernel = True
    return function


@cache
def _imported_digest(module: str) -> str:
    """Return a digest of a module, and of those whose kernels it imports, directly or not."""
    values = vars(sys.modules[module]).values()
    homes = {
        value.__module__ for value in values if callable(value) and hasattr(value, "is_kernel")
    }
    digest = hashlib.sha256()
    with suppress(AttributeError, OSError):  # A script typed in has no file.
        digest.update(Path(str(sys.modules[module].__file__)).read_bytes())
    for name in sorted(homes - {module}):
        digest.update(_imported_digest(name).encode())
    return digest.hexdigest()[:8]
