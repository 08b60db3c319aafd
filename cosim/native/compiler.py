"""Turns an entry function into self-contained machine code, with Numba."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, register_jitable

from cosim.native import language

# Without Python's checks for division by zero nothing can raise, so the code needs no run-time support.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}
_INT64 = ir.IntType(64)
_declared: set[Callable[..., Any]] = set()


def _declare(primitive: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    """Teach Numba a primitive whose arguments widen to int64 or float64."""

    class Template(AbstractTemplate):
        key = primitive

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature(
                result, *(types.float64 if kind in types.real_domain else types.int64 for kind in arguments)
            )

    infer_global(primitive, types.Function(Template))
    lower_builtin(primitive, types.VarArg(types.Any))(emit)
    _declared.add(primitive)


def _emit_call(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    address, *arguments = values
    prototype = ir.FunctionType(ir.IntType(32), [argument.type for argument in arguments])
    return builder.sext(builder.call(builder.inttoptr(address, prototype.as_pointer()), arguments), _INT64)


def _emit_fetch_add(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    return builder.atomic_rmw("add", builder.inttoptr(values[0], _INT64.as_pointer()), values[1], "seq_cst")


def _emit_publish(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    builder.store_atomic(values[1], builder.inttoptr(values[0], _INT64.as_pointer()), "release", language.WORD)
    return context.get_dummy_value()


def _emit_cast(context: Any, builder: Any, typed: Any, values: Any) -> Any:
    return builder.inttoptr(values[0], context.get_value_type(typed.return_type))


_declare(language.call, types.int64, _emit_call)
_declare(language.fetch_add, types.int64, _emit_fetch_add)
_declare(language.publish, types.none, _emit_publish)


def _declare_new_names() -> None:
    for cast, element in language.casts.items():
        if cast not in _declared:
            if element.names:
                _declare(cast, numba.from_dtype(np.dtype(element.descr, align=True)), _emit_cast)
            else:
                _declare(cast, types.CPointer(numba.from_dtype(element)), _emit_cast)
    for helper in language.helpers:
        if helper not in _declared:
            # A wrapper for C would be a second copy to optimise, which nothing calls.
            register_jitable(**_OPTIONS, no_cfunc_wrapper=True)(helper)
            _declared.add(helper)


def object_code(function: Callable[..., int], parameters: list[type], symbol: str, target: Any) -> bytes:
    _declare_new_names()
    kinds = [types.float64 if kind is float else types.int64 for kind in parameters]
    entry = numba.cfunc(types.int32(*kinds), **_OPTIONS)(function)
    module = llvm.parse_assembly(entry.inspect_llvm())
    # With all but the entry private, LLVM proves Numba's error handling unreachable and drops it.
    for definition in (*module.functions, *module.global_variables):
        if definition.name == entry.native_name:
            definition.name = symbol
        elif not definition.is_declaration:
            definition.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    needed = [each.name for each in module.functions if each.name.startswith(("numba", "NRT", "Py"))]
    if needed:
        raise TypeError(f"{function.__name__} may raise or allocate: it needs {', '.join(needed)}")
    return bytes(target.emit_object(module))
