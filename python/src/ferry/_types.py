"""The structs and enums of ferry.h."""

import operator
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_size_t, c_void_p, sizeof
from typing import Any, Literal, get_args

import numpy as np

from ._errors import InvalidError

MAX_AXES = 8
Axes = c_int64 * MAX_AXES
DST, SRC = 0, 1
READ_ONLY, STRIDED = 1, 2

Op = Literal["replace", "sum", "prod", "min", "max", "absmax", "and", "or", "xor"]
Device = Literal["default", "auto", "cpu", "cuda"]
Route = Literal["default", "auto", "direct", "aware", "staged", "self", "nccl"]
SendType = Literal["default", "isend", "send", "alltoall", "neighbor", "all_to_few", "node_aware", "tuned"]
OPS, DEVICES, ROUTES, SEND_TYPES = get_args(Op), get_args(Device), get_args(Route), get_args(SendType)

# A value with where it was found. Of equal values, "min" and "max" keep the lowest index.
FLOAT64_LOC = np.dtype([("value", np.float64), ("index", np.int64)])
INT64_LOC = np.dtype([("value", np.int64), ("index", np.int64)])

BYTE = 1
_NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
TYPES: dict[np.dtype[Any], int] = {
    dtype: code for code, dtype in enumerate([*map(np.dtype, _NUMBERS.split()), FLOAT64_LOC, INT64_LOC], BYTE + 1)
}


def enum(what: str, name: str, names: Sequence[str]) -> int:
    """Return the number of an enum's member."""
    if name not in names:
        raise InvalidError(f"{what} is {name!r}, but must be one of {', '.join(names)}")
    return names.index(name)


def integer(what: str, value: int, bits: int = 64) -> int:
    """Return an integer that fits a C type. ctypes would cut off the rest."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, but has the type {type(value).__name__}") from None
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise InvalidError(f"{what} is {number}, which does not fit {bits} bits")
    return number


class Sized(Structure):
    """A struct that starts with its size, which this fills in."""

    def __init__(self, *members: Any, **named: Any) -> None:
        super().__init__(sizeof(self), *members, **named)


class CArray(Sized):
    """ferry_array, and the type of its elements."""

    dtype: np.dtype[Any] | None = None
    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p),
        ("type", c_int32),
        ("ndim", c_int32),
        ("shape", Axes),
        ("strides", Axes),
        ("flags", c_int64),
        ("refusal", c_char_p),
    )


class COptions(Sized):
    """ferry_options."""

    _fields_ = (("size", c_size_t), ("device", c_int32), ("route", c_int32))


class CPlanOptions(Sized):
    """ferry_plan_options."""

    _fields_ = (("size", c_size_t), ("send_type", c_int32), ("allow_missing", c_int32), ("base", c_int64))


class CBlock(Sized):
    """ferry_block."""

    _fields_ = (("size", c_size_t), ("ndim", c_int64), ("start", Axes), ("extent", Axes), ("order", Axes))


class CHalo(Sized):
    """ferry_halo."""

    _fields_ = (("size", c_size_t), ("low", Axes), ("high", Axes), ("periodic", Axes), ("corners", c_int32), ("walls", c_int32))


class CField(Sized):
    """ferry_field."""

    _fields_ = (
        ("size", c_size_t),
        ("dst", POINTER(CArray)),
        ("src", POINTER(CArray)),
        ("op", c_int32),
        ("narrow", c_int32),
        ("on", c_void_p),
        ("fetched", POINTER(CArray)),
    )


class CMessage(Sized):
    """ferry_message."""

    _fields_ = (("size", c_size_t), ("rank", c_int32), ("route", c_int32), ("bytes", c_int64), ("reason", c_char_p))
