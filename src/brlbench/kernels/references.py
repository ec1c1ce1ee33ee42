"""Our named tuples reach kernels by reference.

Numba would pass each field of each array in one, hundreds of arguments to a call, which is slow to compile. A kernel
can read a reference's fields, unpack it and pass it on. It cannot return one to Python, or mix it with tuples that
it builds itself.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, models, register_model, unbox

from brlbench.kernels.cache import is_ours

_POINTER = ir.IntType(8).as_pointer()


class Reference(types.NamedTuple):
    def __init__(self, target: Any) -> None:
        super().__init__([by_reference(member) for member in target], target.instance_class)
        self.target, self.name = target, f"&{self.name}"  # type: ignore[has-type]

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if other == self.target else None


def by_reference(kind: Any) -> Any:
    """A Numba type, with references in place of our named tuples. Users' stay as they are, with all they hold."""
    if isinstance(kind, types.NamedTuple) and len(kind) and _is_built_in(kind.instance_class):
        return Reference(kind)
    return types.Tuple(list(map(by_reference, kind))) if isinstance(kind, types.BaseAnonymousTuple) else kind


def _is_built_in(record: type) -> bool:
    return is_ours(record) and record.__module__ != "brlbench.kernels.snapshot"  # which has the copies of users'


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, _POINTER)


@unbox(Reference)
def _unbox(kind: Reference, value: Any, c: Any) -> NativeValue:
    # The fields are written here, and constant only afterwards, so no kernel may be melted into this function.
    # To leave it as it is also saves a quarter of the time that an entry point takes to compile.
    c.builder.function.attributes.add("noinline")
    c.builder.function.attributes.add("optnone")
    fields = c.unbox(types.Tuple(kind.types), value)
    address = c.builder.bitcast(cgutils.alloca_once_value(c.builder, fields.value), _POINTER)
    return NativeValue(address, fields.is_error, fields.cleanup)


@lower_getattr_generic(Reference)
def _by_name(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    return _field(context, builder, kind, address, kind.fields.index(name))


@lower_builtin("static_getitem", Reference, types.IntegerLiteral)
def _by_place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _field(context, builder, signature.args[0], *arguments)


def _field(context: Any, builder: Any, kind: Reference, address: Any, place: int) -> Any:
    fields = builder.bitcast(address, context.get_value_type(types.Tuple(kind.types)).as_pointer())
    return _load(builder, cgutils.gep_inbounds(builder, fields, 0, place % len(kind)))


def _load(builder: Any, address: Any) -> Any:
    """Number by number, each marked as one that no store changes."""
    if not isinstance(kind := address.type.pointee, ir.Aggregate):
        value = builder.load(address)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = kind(ir.Undefined)
    for i in range(len(kind.elements)):
        value = builder.insert_value(value, _load(builder, cgutils.gep_inbounds(builder, address, 0, i)), i)
    return value
