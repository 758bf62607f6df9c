"""NumPy's default generator, PCG64, in a form that compiled loops can inline.

Calling a Generator from numba goes through a function pointer, which costs as much as the rest of
a step. A stream is [4] uint64: the high and low words of the state, then of the increment.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ssbrl.aliases import Ints
from ssbrl.compiled import inline_kernel, llvm_kernel

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


def stream_of(generator: np.random.Generator) -> Ints:
    words = generator.bit_generator.state["state"]
    return np.array([*divmod(words["state"], 2**64), *divmod(words["inc"], 2**64)], np.uint64)


@contextmanager
def borrowed(generator: np.random.Generator) -> Iterator[Ints]:
    """Yield a generator's stream, and then move the generator past what was drawn from it."""
    stream = stream_of(generator)
    try:
        yield stream
    finally:
        state = dict(generator.bit_generator.state)
        state["state"]["state"] = (int(stream[0]) << 64) + int(stream[1])
        generator.bit_generator.state = state


@llvm_kernel
def _advanced(_: Any, high: Any, low: Any, step_high: Any, step_low: Any) -> Any:
    """state * MULTIPLIER + increment, in the 128-bit integers that numba lacks and LLVM has."""

    def emit(context: Any, code: Any, signature: Any, words: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        state, increment = (
            code.or_(code.shl(code.zext(upper, wide), wide(64)), code.zext(lower, wide))
            for upper, lower in (words[:2], words[2:])
        )
        state = code.add(code.mul(state, wide(MULTIPLIER)), increment)
        halves = [code.trunc(code.lshr(state, wide(64)), word), code.trunc(state, word)]
        return context.make_tuple(code, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(*[types.uint64] * 4), emit


@inline_kernel
def uniform(stream: Ints) -> float:
    """Return what Generator.random() would."""
    high, low = _advanced(stream[0], stream[1], stream[2], stream[3])
    stream[0], stream[1] = high, low
    mixed, turn = high ^ low, high >> np.uint64(58)
    bits = (mixed >> turn) | (mixed << ((np.uint64(64) - turn) & np.uint64(63)))
    return np.int64(bits >> np.uint64(11)) * 2.0**-53
