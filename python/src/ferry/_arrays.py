"""Describes the arrays of a call to the library."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _dlpack, _streams
from ._errors import reason
from ._handle import Handle
from ._library import lib
from ._types import BYTE, MAX_AXES, OPS, READ_ONLY, STRIDED, TYPES, CArray, enum

# Anything with DLPack, the CUDA array interface or the buffer protocol.
Array: TypeAlias = Any
# An array of int32 or int64 in any memory, or a sequence of ints.
List: TypeAlias = Any


class Loan:
    """The arrays of one call, with what keeps their memory, and the source of their stream.

    It puts the owner of the call on that stream. What is wrong is not raised here, but goes into the description of an
    array: the library then fails the call, on the peers too.
    """

    def __init__(self, owner: Handle, arrays: Sequence[Array], stream: _streams.Stream = None, ops: Sequence[str] = ()) -> None:
        self.kept: list[object] = list(arrays)
        self.source: _streams.Source = _streams.default
        self.ops = [0] * len(ops)
        try:
            self.ops = [enum("the op", op, OPS) for op in ops]
            self.source = _common_source(arrays) if stream is None else lambda: stream
            self._stream = _streams.address(self.source())
            owner._use(self._stream)
            self.described = [self._describe(owner, array) for array in arrays]
        except Exception as error:
            self.described = [_refused(error)] * len(arrays)

    def _describe(self, owner: Handle, array: Array) -> CArray:
        if isinstance(array, Exception):
            return _refused(array)
        try:
            if isinstance(array, np.ndarray):
                return _from_numpy(array)
            if hasattr(array, "__dlpack__"):
                interface, capsule = _dlpack.export(array, self._stream)
                self.kept.append(capsule)
                return _from_interface(interface)
            if hasattr(array, "__cuda_array_interface__"):
                interface = array.__cuda_array_interface__
                self._await(owner, interface.get("stream"))
                return _from_interface(interface)
            self.kept.append(view := _buffer(array))
            return _from_numpy(view)
        except Exception as error:
            return _refused(error)

    def _await(self, owner: Handle, producer: int | None) -> None:
        """Wait for the stream that a CUDA array interface names, unless that is the call's."""
        if producer is None or _streams.address(producer) == self._stream:
            return
        try:
            owner._use(producer)
            lib.ferry_sync(owner)
        finally:
            owner._use(self._stream)


def _refused(error: Exception) -> CArray:
    return CArray(refusal=reason(error))


def require_alike(dst: CArray, *others: CArray) -> None:
    """Refuse arrays of different types that go as bytes, which the library cannot tell apart."""
    for other in others:
        if dst.type == other.type == BYTE and dst.dtype != other.dtype:
            dst.refusal = f"the type is {dst.dtype}, but that of the other array is {other.dtype}".encode(errors="replace")


def _common_source(arrays: Sequence[Array]) -> _streams.Source:
    sources = [source for array in arrays if not isinstance(array, np.ndarray) and (source := _streams.source_of(array))]
    if len(sources) > 1 and len({_streams.address(source()) for source in sources}) > 1:
        raise ValueError("the arrays' libraries are on different streams, so the call needs a stream")
    return sources[0] if sources else _streams.default


def _buffer(array: Array) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(memoryview(array))
    except TypeError:
        raise TypeError(
            f"the type {type(array).__name__} is no array: it lacks DLPack, the CUDA array interface and the buffer protocol"
        ) from None


def _from_numpy(array: np.ndarray[Any, Any]) -> CArray:
    return _from_parts(array.ctypes.data, not array.flags.writeable, array.dtype, array.shape, array.strides)


def _from_interface(interface: dict[str, Any]) -> CArray:
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.dtype(interface["descr"])
    if interface.get("mask") is not None:
        raise TypeError("the array has a mask")
    data, read_only = interface["data"]
    return _from_parts(data, read_only, dtype, interface["shape"], interface.get("strides"))


def _from_parts(data: int, read_only: bool, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int] | None) -> CArray:
    """Describe an array. Elements of a type that Ferry lacks go as their bytes."""
    code = TYPES.get(dtype, BYTE)
    if code == BYTE:
        if dtype.hasobject:
            raise TypeError(f"the elements, of type {dtype}, hold references to Python's objects")
        shape, strides = (*shape, dtype.itemsize), None if strides is None else (*strides, 1)
    flags = (READ_ONLY if read_only else 0) | (0 if strides is None else STRIDED)
    described = CArray(data, code, len(shape), tuple(shape[:MAX_AXES]), tuple((strides or ())[:MAX_AXES]), flags)
    described.dtype = dtype
    return described


def as_array(values: Any) -> Array:
    """Return an array as it is, and make one of a number or a sequence. The library refuses what is neither."""
    if isinstance(values, int | float | complex | np.generic | list | tuple | range):
        try:
            return np.asarray(values)
        except ValueError:
            return np.asarray(values, dtype=object)
    return values


def zeros_like(array: Array, leading: tuple[int, ...] = ()) -> Array:
    """Return a new array of another's library, device and type, with more axes in front; or else what refuses the call."""
    if cupy := _streams.library_of(array, "cupy", "ndarray"):
        with array.device:
            return cupy.zeros((*leading, *array.shape), array.dtype)
    if _streams.library_of(array, "torch", "Tensor"):
        return array.new_zeros((*leading, *array.shape))
    try:
        host = array if isinstance(array, np.ndarray) else _buffer(array)
    except (TypeError, ValueError, BufferError):
        return TypeError(f"Ferry cannot make an array of the type {type(array).__name__}: give one as out")
    return np.zeros((*leading, *host.shape), host.dtype)
