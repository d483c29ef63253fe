"""Finds the CUDA stream that an array's library is working on."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

# A cudaStream_t as an int, a stream of CuPy or PyTorch, or anything with __cuda_stream__.
Stream: TypeAlias = Any
# What returns the stream that is current when it is called.
Source: TypeAlias = Callable[[], Stream]

# Ferry knows a stream by its address from its first use on, so none may be destroyed.
_used: dict[int, Stream] = {}


def default() -> Stream:
    """Return the default stream."""
    return 0


def address(stream: Stream) -> int:
    """Return the cudaStream_t of a stream, which is 0 for the default one, and keep the stream for good."""
    if isinstance(stream, int):
        return 0 if stream == 1 else stream  # cudaStreamLegacy
    if hasattr(stream, "cuda_stream"):
        number = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        number = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        number = stream.__cuda_stream__()[1]
    else:
        raise TypeError(f"the stream has the type {type(stream).__name__}, but must be an int or a CUDA stream")
    _used.setdefault(number, stream)
    return address(int(number))


def library_of(array: Any, name: str, kind: str) -> Any:
    """Return the library of that name if an array is of its class, and otherwise None. It imports nothing."""
    library = sys.modules.get(name)
    return library if isinstance(array, getattr(library, kind, ())) else None


def source_of(array: Any) -> Source | None:
    """Return the source of an array's stream, or None if it has none."""
    if cupy := library_of(array, "cupy", "ndarray"):
        return partial(cupy.cuda.get_current_stream, array.device.id)
    if torch := library_of(array, "torch", "Tensor"):
        if array.is_cuda:
            return partial(torch.cuda.current_stream, array.device)
        return torch.cuda.current_stream if array.is_pinned() else None
    if not hasattr(array, "__dlpack__") and getattr(array, "__cuda_array_interface__", {}).get("stream"):
        return lambda: array.__cuda_array_interface__["stream"] or 0
    return None
