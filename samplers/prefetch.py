"""A hint to the processor, for kernels that know which memory they will read next."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_READ, _KEEP_IN_ALL_CACHES, _DATA = 0, 3, 1


def _prefetch(_: Any, address: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        flags = [flag(value) for value in (_READ, _KEEP_IN_ALL_CACHES, _DATA)]
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *flags])

    return types.void(address), emit


#: Start loading an address, given as an integer. It cannot fault.
prefetch: Any = intrinsic(_prefetch)
