"""Arrays that have one protocol each. Their memory is NumPy's, whichever device they name."""

import ctypes

from ferry import _dlpack


class ByDLPack:
    def __init__(self, array, device=1):
        self.array, self.device, self.streams = array, device, []

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        return self.array.__dlpack__(**options)


class ByOldDLPack(ByDLPack):
    def __dlpack__(self, *, stream=None):
        return self.array.__dlpack__()


class Immutable(ByOldDLPack):
    """Only its other protocol says that it is read-only."""

    def __init__(self, array):
        super().__init__(array, device=2)
        self.__cuda_array_interface__ = {"data": (array.ctypes.data, True)}


class Unsigned(ByOldDLPack):
    """Divides its strides by the element's size as unsigned numbers, as CuPy 14 does."""

    def __dlpack__(self, *, stream=None):
        capsule = self.array.__dlpack__()
        tensor = _dlpack.Tensor.from_address(_dlpack._contents(capsule, b"dltensor"))
        for axis, stride in enumerate(self.array.strides):
            tensor.strides[axis] = ctypes.c_uint64(stride).value // self.array.itemsize
        return capsule


class ByInterface:
    def __init__(self, array, stream=None):
        self.array, self.stream = array, stream

    @property
    def __cuda_array_interface__(self):
        return {**self.array.__array_interface__, "version": 3, "stream": self.stream}
