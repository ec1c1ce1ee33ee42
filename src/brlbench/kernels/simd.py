"""Blocks of eight floats, and pairs, for loops too short for LLVM to vectorise by itself.

LLVM splits a block to fit the CPU's registers; the arithmetic, element by element, is the same on all.
"""

from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from brlbench.arrays import Array

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class Block(types.Type):
    def __init__(self, width: int = WIDTH) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Block{width}")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Block) -> None:
        super().__init__(manager, block, block.vector)


def blocks(*shape: int) -> Array:
    """Zeros whose last axis is padded to whole blocks, each within one cache line."""
    shape = (*shape[:-1], -(-shape[-1] // WIDTH) * WIDTH)
    memory = np.zeros(prod(shape) + WIDTH)
    skip = -memory.ctypes.data // memory.itemsize % WIDTH
    return memory[skip : skip + prod(shape)].reshape(shape)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _repeat(builder: Any, number: Any, width: int = WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, width)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)([0] * width))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index : index + WIDTH]"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return Block()(array, types.intp), generate


@intrinsic
def load_upper_halves(_: Any, array: Any, index: Any) -> Any:
    """The float32 in the upper half of each of array[index : index + WIDTH]"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        words, halves, floats = (ir.VectorType(t, WIDTH) for t in (ir.IntType(64), ir.IntType(32), ir.FloatType()))
        loaded = builder.bitcast(builder.load(_address(context, builder, array, *arguments), align=8), words)
        upper = builder.trunc(builder.lshr(loaded, words([32] * WIDTH)), halves)
        return builder.fpext(builder.bitcast(upper, floats), _VECTOR)

    return Block()(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, block: Any) -> Any:
    """array[index : index + WIDTH] = block"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, block), generate


@intrinsic
def add_scaled(_: Any, base: Any, scale: Any, block: Any) -> Any:
    """base + scale * block"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        scales = _repeat(builder, arguments[1], block.vector.count)
        return builder.fadd(arguments[0], builder.fmul(scales, arguments[2]))

    return block(base, types.float64, block), generate


@intrinsic
def exceeds(_: Any, block: Any, threshold: Any) -> Any:
    """any(block > threshold)"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered(">", arguments[0], _repeat(builder, arguments[1]))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(block, types.float64), generate


@intrinsic
def count_up_to(_: Any, block: Any, threshold: Any) -> Any:
    """sum(block <= threshold)"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered("<=", arguments[0], _repeat(builder, arguments[1]))
        return builder.ctpop(builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64)))

    return types.uint64(block, types.float64), generate


@intrinsic
def pair(_: Any, number: Any) -> Any:
    """The number twice."""
    return Block(2)(types.float64), lambda _, builder, __, arguments: _repeat(builder, arguments[0], 2)


@intrinsic
def load_pair(_: Any, record: Any) -> Any:
    """A record's first two fields, which are floats."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(builder.bitcast(arguments[0], Block(2).vector.as_pointer()), align=8)

    return Block(2)(record), generate


@intrinsic
def store_pair(_: Any, record: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.bitcast(arguments[0], Block(2).vector.as_pointer()), align=8)

    return types.void(record, Block(2)), generate


@intrinsic
def higher(_: Any, first: Any, second: Any) -> Any:
    """first if first > second else second, of floats or blocks. `max` would look for NaN too."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, first), generate


@intrinsic
def either(_: Any, condition: Any, first: Any, second: Any) -> Any:
    """first if condition else second, of integers, where LLVM would make a branch that the CPU cannot predict."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.uint64(types.boolean, types.uint64, types.uint64), generate


@intrinsic
def prefetch(_: Any, array: Any) -> Any:
    """Start to bring an array's first cache line from memory."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data, int32 = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [data.type, int32, int32, int32])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind), [data, *map(int32, (0, 3, 1))])

    return types.void(array), generate
