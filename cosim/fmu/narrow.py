"""Gets and sets the FMI types that are smaller than a cell."""

import ctypes

from cosim.native.entry import Entry
from cosim.native.language import (
    call,
    float32s,
    floats,
    int8s,
    int16s,
    int32s,
    ints,
    struct,
    uint8s,
    uint16s,
    uint32s,
    view,
)

C_TYPES = ("Float32", "Int8", "Int16", "Int32", "UInt8", "UInt16", "UInt32")
_FLOAT32, _INT8, _INT16, _INT32, _UINT8, _UINT16, _UINT32 = range(len(C_TYPES))


@struct
class Narrow(ctypes.Structure):
    function: int
    instance: int
    c_type: int
    buffer: int


narrow_at = view(Narrow)


@Entry
def get_narrow(address: int, references: int, count: int, cells: int, size: int) -> int:
    port = narrow_at(address)
    status = call(port.function, port.instance, references, count, port.buffer, size)
    for i in range(size):
        if port.c_type == _INT32:
            ints(cells)[i] = int32s(port.buffer)[i]
        elif port.c_type == _UINT8:
            ints(cells)[i] = uint8s(port.buffer)[i]
        elif port.c_type == _FLOAT32:
            floats(cells)[i] = float32s(port.buffer)[i]
        elif port.c_type == _INT8:
            ints(cells)[i] = int8s(port.buffer)[i]
        elif port.c_type == _INT16:
            ints(cells)[i] = int16s(port.buffer)[i]
        elif port.c_type == _UINT16:
            ints(cells)[i] = uint16s(port.buffer)[i]
        else:
            ints(cells)[i] = uint32s(port.buffer)[i]
    return status


@Entry
def set_narrow(address: int, references: int, count: int, cells: int, size: int) -> int:
    port = narrow_at(address)
    for i in range(size):
        if port.c_type == _FLOAT32:
            float32s(port.buffer)[i] = floats(cells)[i]
        elif port.c_type == _INT32 or port.c_type == _UINT32:
            int32s(port.buffer)[i] = ints(cells)[i]
        elif port.c_type == _INT16 or port.c_type == _UINT16:
            int16s(port.buffer)[i] = ints(cells)[i]
        else:
            int8s(port.buffer)[i] = ints(cells)[i]
    return call(port.function, port.instance, references, count, port.buffer, size)
