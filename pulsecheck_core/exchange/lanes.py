"""Primitives with which one kernel runs on a CPU thread, or on the 32 threads ("lanes") of a CUDA warp.

All lanes of a run execute the kernel. They split the loops over `lane_range`, and repeat all else. So a statement that
reads and writes one location belongs under `is_first_lane`, and `sync_lanes` must separate one lane's write from
another's read. These are the CPU's implementations, and `cuda` registers the GPU's.

Each float32 product that feeds a sum is an explicit fused multiply-add, and no sum is reordered. So the result is the
same on both devices, to the last bit.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

Float32s = NDArray[np.float32]

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(64)
_MASK_BITS = 64


def lane_range(count: int) -> range:
    """Return this lane's share of range(count)."""
    raise NotImplementedError


def is_first_lane() -> bool:
    """Return True in exactly one lane."""
    raise NotImplementedError


def sync_lanes() -> None:
    """Wait for all lanes, and make their writes visible to each other."""
    raise NotImplementedError


def multiply_add(left: np.float32, right: np.float32, addend: np.float32) -> np.float32:
    """Return left × right + addend, rounded once."""
    raise NotImplementedError


def accumulate(
    output: Float32s, inputs: Float32s, start: int, weights: Float32s, first_row: int, row_count: int
) -> None:
    """Add inputs[start + k] × weights[first_row + k] to `output`, for each k in range(row_count) in turn.

    `output` must be a record's field, so that its length is known at compile time. That length is a multiple of 32.
    `output` and `weights` are aligned to 16 bytes. The caller synchronises the lanes before and after.
    """
    raise NotImplementedError


def accumulate_sparse(
    output: Float32s, inputs: Float32s, start: int, weights: Float32s, first_row: int, row_count: int
) -> None:
    """As `accumulate`, for `inputs` that are mostly zero. `row_count` is a multiple of 64."""
    raise NotImplementedError


def create_product_typer(lane_count: int, *, skip_zeros: bool) -> Callable[..., Any]:
    """Return the definition of an intrinsic that takes the arguments of `accumulate`, and then the lane's index.

    It holds a tile of sums in vector registers across all rows, which LLVM does not do for a plain loop.
    """

    def emit_product(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        output, inputs, weights = (
            context.make_array(signature.args[index])(context, builder, arguments[index]).data for index in (0, 1, 3)
        )
        _, _, start, _, first_row, row_count, lane_index = arguments
        (column_count,) = signature.args[0].shape
        tile_size = math.gcd(column_count, 64 if lane_count == 1 else 4 * lane_count)
        vector = ir.VectorType(_FLOAT, tile_size // lane_count)
        alignment, sums = min(16, 4 * vector.count), cgutils.alloca_once(builder, vector)
        inputs = builder.gep(inputs, [start], inbounds=True)
        with cgutils.for_range_slice(builder, _INDEX(0), _INDEX(column_count), _INDEX(tile_size)) as (tile_start, _):
            column = builder.add(tile_start, builder.mul(lane_index, _INDEX(vector.count)))
            tile = builder.gep(weights, [builder.add(builder.mul(first_row, _INDEX(column_count)), column)])

            def add_row(row: Any) -> None:
                values = builder.load(
                    _emit_vector_pointer(builder, tile, builder.mul(row, _INDEX(column_count)), vector), align=alignment
                )
                factor = _emit_broadcast(builder, builder.load(builder.gep(inputs, [row], inbounds=True)), vector)
                builder.store(emit_multiply_add(builder, factor, values, builder.load(sums)), sums)

            destination = _emit_vector_pointer(builder, output, column, vector)
            builder.store(builder.load(destination, align=alignment), sums)
            if skip_zeros:
                _emit_nonzero_loop(builder, inputs, row_count, add_row)
            else:
                with cgutils.for_range(builder, row_count) as loop:
                    add_row(loop.index)
            builder.store(builder.load(sums), destination, align=alignment)

    def type_product(
        _: Any, output: Any, inputs: Any, start: Any, weights: Any, row: Any, count: Any, lane: Any
    ) -> Any:
        index = types.int64
        return types.void(output, inputs, index, weights, index, index, index), emit_product

    return type_product


def emit_multiply_add(builder: Any, *operands: Any) -> Any:
    """Emit a fused multiply-add of three float32 scalars or vectors."""
    operand_type = operands[0].type
    suffix = "f32" if operand_type == _FLOAT else f"v{operand_type.count}f32"
    function_type = ir.FunctionType(operand_type, [operand_type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fma.{suffix}"), operands)


def _emit_nonzero_loop(builder: Any, array: Any, length: Any, emit_body: Callable[[Any], None]) -> None:
    """Emit a loop over the indices of the nonzero elements of `array`, by the set bits of a mask."""
    vector = ir.VectorType(_FLOAT, _MASK_BITS)
    with cgutils.for_range_slice(builder, _INDEX(0), length, _INDEX(_MASK_BITS)) as (start, _):
        values = builder.load(_emit_vector_pointer(builder, array, start, vector), align=4)
        mask = cgutils.alloca_once_value(
            builder, builder.bitcast(builder.fcmp_unordered("!=", values, vector(None)), _INDEX)
        )
        with cgutils.for_range(builder, builder.ctpop(builder.load(mask))):
            bits = builder.load(mask)
            builder.store(builder.and_(bits, builder.sub(bits, _INDEX(1))), mask)
            emit_body(builder.add(start, builder.cttz(bits, cgutils.true_bit)))


def _emit_vector_pointer(builder: Any, array: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index], inbounds=True), vector.as_pointer())


def _emit_broadcast(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _register_product(function: Callable[..., None], *, skip_zeros: bool) -> None:
    product = intrinsic(create_product_typer(1, skip_zeros=skip_zeros))
    _register(
        function, lambda out, inputs, start, weights, row, count: product(out, inputs, start, weights, row, count, 0)
    )


def _register(function: Callable[..., Any], implementation: Callable[..., Any]) -> None:
    options = {"_nrt": False, "forceinline": True}
    overload(function, target="cpu", strict=False, jit_options=options)(lambda *_: implementation)


_multiply_add = intrinsic(
    lambda _, left, right, addend: (
        types.float32(types.float32, types.float32, types.float32),
        lambda context, builder, signature, operands: emit_multiply_add(builder, *operands),
    )
)
_register(lane_range, lambda count: range(count))
_register(is_first_lane, lambda: True)
_register(sync_lanes, lambda: None)
_register(multiply_add, lambda left, right, addend: _multiply_add(left, right, addend))
_register_product(accumulate, skip_zeros=False)
_register_product(accumulate_sparse, skip_zeros=True)
