"""A simplex pivot, four columns at a time. LLVM does not vectorise rows this short by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ssbrl.compiled import llvm_kernel

LANES = 4


@llvm_kernel
def pivot(
    _: Any, table: Any, column: Any, norms: Any, rows: Any, width: Any, i: Any, j: Any
) -> Any:
    """Pivot a flat, condensed tableau [rows, width] on its entry (i, j). `column` is table[:, j].

    In NumPy's terms, with a width that is a multiple of LANES:

        line = table[i] / column[i];  line[j] = 1 / column[i]
        table[:, j] = 0;  table -= outer(column, line);  table[i] = line
        norms = (table ** 2).sum(axis=0), and 1 more in column j, which cannot enter next
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        table, column, norms = (
            context.make_array(kind)(context, code, array).data
            for kind, array in zip(signature.args[:3], arguments, strict=False)
        )
        rows, width, i, j = arguments[3:]
        floats, whole = ir.VectorType(ir.DoubleType(), LANES), width.type

        def spread(value: Any) -> Any:
            vector = ir.VectorType(value.type, LANES)(None)
            for lane in range(LANES):
                vector = code.insert_element(vector, value, ir.IntType(32)(lane))
            return vector

        def place(data: Any, row: Any, first: Any) -> Any:
            index = code.add(code.mul(row, width), first)
            return code.bitcast(code.gep(data, [index]), floats.as_pointer())

        inverse = spread(code.fdiv(ir.DoubleType()(1), code.load(code.gep(column, [i]))))
        lanes, zeros = ir.VectorType(whole, LANES)(list(range(LANES))), floats([0.0] * LANES)
        with cgutils.for_range_slice(code, whole(0), width, whole(LANES)) as (first, _):
            is_j = code.icmp_signed("==", lanes, spread(code.sub(j, first)))
            scaled = code.fmul(code.load(place(table, i, first), align=8), inverse)
            line = code.select(is_j, inverse, scaled)
            squares = cgutils.alloca_once_value(code, zeros)
            with cgutils.for_range(code, rows) as row:
                at = place(table, row.index, first)
                kept = code.select(is_j, zeros, code.load(at, align=8))
                factor = spread(code.load(code.gep(column, [row.index])))
                entries = code.fsub(kept, code.fmul(factor, line))
                code.store(entries, at, align=8)
                code.store(code.fadd(code.load(squares), code.fmul(entries, entries)), squares)
            code.store(line, place(table, i, first), align=8)
            lengths = code.fadd(code.load(squares), code.fmul(line, line))
            code.store(lengths, place(norms, whole(0), first), align=8)
        return context.get_dummy_value()

    return types.void(table, column, norms, *[types.int64] * 4), emit
