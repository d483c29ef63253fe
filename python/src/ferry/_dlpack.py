"""Reads an array through DLPack."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


class Tensor(Structure):
    """DLTensor, with which a DLManagedTensor starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Versioned(Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


_is_named = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_contents = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def export(array: Any, stream: int) -> tuple[dict[str, Any], object]:
    """Return an array's interface in NumPy's form, and a capsule that keeps its memory. A stream waits for its data.

    The capsule is never marked as consumed, so it gives the memory back when it is collected.
    """
    device = int(array.__dlpack_device__()[0])
    if device not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise TypeError(f"the array is on a device of DLPack's type {device}, which is neither the host nor CUDA's")
    ordered = {"stream": stream or 1} if device in (CUDA, CUDA_MANAGED) else {}  # DLPack's default stream is 1
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **ordered)
    except TypeError:  # from a producer that is older than DLPack 1.0
        capsule = array.__dlpack__(**ordered)

    if not _is_named(capsule, b"dltensor_versioned"):
        return _interface(Tensor.from_address(_contents(capsule, b"dltensor")), _says_read_only(array, device)), capsule
    versioned = Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise TypeError(f"the array comes in version {versioned.major} of DLPack, but Ferry knows version 1")
    if versioned.flags & _COPIED:
        raise TypeError("the array's library gives only a copy of it")
    return _interface(versioned.tensor, bool(versioned.flags & _READ_ONLY)), capsule


def _says_read_only(array: Any, device: int) -> bool:
    """Ask the other protocols what DLPack could not tell before version 1.0, as for the arrays of JAX."""
    try:
        return bool(array.__cuda_array_interface__["data"][1] if device == CUDA else memoryview(array).readonly)
    except (AttributeError, KeyError, TypeError):
        return False


def _interface(tensor: Tensor, read_only: bool) -> dict[str, Any]:
    size, odd_bits = divmod(tensor.bits * tensor.lanes, 8)
    if odd_bits:
        raise TypeError(f"the array's elements have {tensor.bits * tensor.lanes} bits, which are no whole bytes")
    kind = _KINDS.get(tensor.code, "V") if tensor.lanes == 1 and (tensor.code, size) != (5, 4) else "V"  # NumPy has no c4
    # CuPy gives a negative stride as if it were unsigned. In bytes, and cut to 64 bits, that is right again.
    strides = [c_int64(stride * size).value for stride in tensor.strides[: tensor.ndim]] if tensor.strides else None
    return {
        "data": ((tensor.data or 0) + tensor.byte_offset, read_only),
        "typestr": np.dtype(f"{kind}{size}"),
        "shape": tensor.shape[: tensor.ndim],
        "strides": strides,
    }
