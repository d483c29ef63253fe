"""A set of ranks, and its collectives."""

import math
from ctypes import c_int64
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, List, Loan, as_array, require_alike, zeros_like
from ._errors import InvalidError
from ._exchange import Request, Task
from ._handle import Handle, tidy
from ._job import abort_on_uncaught_exceptions
from ._library import ask, heed_signals, lib
from ._streams import Stream
from ._types import DEVICES, ROUTES, COptions, Device, Op, Route, enum, integer


class Numbering(NamedTuple):
    """Each item's number, or -1 for a negative ID; whether it is the first of its ID among all ranks; and the count of IDs."""

    numbers: NDArray[np.int64]
    owned: NDArray[np.bool_]
    total: int


def _options(device: Device | int, route: Route) -> COptions:
    if isinstance(device, str):
        number = enum("the device", device, DEVICES)
    elif device >= 0:
        number = integer("the device", len(DEVICES) + device, 32)
    else:
        raise InvalidError(f"the device is {device}, but GPUs count from 0")
    return COptions(number, enum("the route", route, ROUTES))


class Comm(Handle):
    """A set of ranks, on a duplicate of an mpi4py communicator; `Comm.world` needs none. Every method is collective.

    `device` is "cpu", "cuda", "auto" or the number of a GPU. "cuda" is the calling thread's CUDA context or, if it has
    none, a GPU by the rank's number on its node. `route` forces one. By default they follow FERRY_DEVICE and FERRY_ROUTE.

    A collective that returns a result takes a number or an array, and returns the like; or it fills and returns `out`, which
    may be `src`. Once a Comm has several ranks, an uncaught exception ends the whole job.
    """

    def __init__(self, communicator: Any, *, device: Device | int = "default", route: Route = "default") -> None:
        if not hasattr(communicator, "py2f"):
            raise TypeError(f"the type {type(communicator).__name__} is no communicator of mpi4py; Comm.world() needs none")
        self._take(lib.ferry_comm_from_mpi, communicator.py2f(), _options(device, route))._join()

    @classmethod
    def world(cls, *, device: Device | int = "default", route: Route = "default") -> "Comm":
        """Return the ranks that mpirun or srun has started, or else this process alone. Only the first call's options count."""
        return cls._make(lib.ferry_comm_world, _options(device, route))._join()

    def _join(self) -> "Comm":
        self._rank, self._size = ask(lib.ferry_comm_rank, self), ask(lib.ferry_comm_size, self)
        self._gpu = ask(lib.ferry_comm_gpu, self)
        heed_signals()
        if self._size > 1:
            abort_on_uncaught_exceptions()
        return self

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._size

    @property
    def gpu(self) -> int | None:
        """The number of this rank's GPU, or None on the CPU."""
        return self._gpu if self._gpu >= 0 else None

    def __repr__(self) -> str:
        return f"<ferry.Comm: rank {self.rank} of {self.size}, on {'the CPU' if self.gpu is None else f'GPU {self.gpu}'}>"

    def split(self, color: int | None, key: int = 0) -> "Comm | None":
        """Return the ranks that pass one color, in order of key; or None, for a color that is None or negative."""
        self._use(0)
        with self._refusing():
            numbers = integer("the color", -1 if color is None else color, 32), integer("the key", key, 32)
        part = Comm._make(lib.ferry_comm_split, self, *numbers, parent=self)
        return part._join() if part._as_parameter_ else None

    def barrier(self) -> None:
        """Return once all ranks have called it. It does not wait for a stream."""
        lib.ferry_barrier(self)
        tidy()

    @staticmethod
    def _root(root: int) -> int:
        """Return a root as C takes it. The library refuses -1, which stands for one that is no int of C's."""
        try:
            return integer("the root", root, 32)
        except (TypeError, InvalidError):
            return -1

    def _collect(
        self, function: Any, src: Any, out: Array, stream: Stream, ops: list[Op], *more: int, stack: bool = False
    ) -> Any:
        source = as_array(src)
        result = zeros_like(source, (self.size,) if stack else ()) if out is None else out
        loan = Loan(self, (result, source), stream, ops)
        require_alike(*loan.described)
        function(self, *loan.described, *loan.ops, *more)
        if out is not None or source is src or result.ndim > 0:
            return result
        return result[()] if isinstance(src, np.generic) else result.item()

    def allreduce(self, src: Any, op: Op = "sum", *, out: Array = None, stream: Stream = None) -> Any:
        """Return the ranks' src, combined element by element."""
        return self._collect(lib.ferry_allreduce, src, out, stream, [op])

    def reduce(self, src: Any, op: Op = "sum", root: int = 0, *, out: Array = None, stream: Stream = None) -> Any:
        """Return the same on root, and None on the other ranks."""
        result = self._collect(lib.ferry_reduce, src, out, stream, [op], self._root(root))
        return result if self.rank == root else None

    def scan(self, src: Any, op: Op = "sum", *, out: Array = None, stream: Stream = None) -> Any:
        """Return the same over the ranks up to this one."""
        return self._collect(lib.ferry_scan, src, out, stream, [op])

    def exscan(self, src: Any, op: Op = "sum", *, out: Array = None, stream: Stream = None) -> Any:
        """Return the same over the ranks before this one. Rank 0 gets zeros, or `out` as it was."""
        return self._collect(lib.ferry_exscan, src, out, stream, [op])

    def allgather(self, src: Any, *, out: Array = None, stream: Stream = None) -> Array:
        """Return the ranks' src, along a new first axis."""
        return self._collect(lib.ferry_allgather, src, out, stream, [], stack=True)

    def reduce_scatter(self, dst: Array, src: Array, op: Op = "sum", *, stream: Stream = None) -> None:
        """Combine the ranks' src, and leave each rank as many elements of that, in rank order, as its dst has."""
        loan = Loan(self, (dst, src), stream, [op])
        lib.ferry_reduce_scatter(self, *loan.described, *loan.ops)

    def bcast(self, array: Array, root: int = 0, *, stream: Stream = None) -> None:
        """Copy root's array into every other rank's."""
        loan = Loan(self, (array,), stream)
        lib.ferry_bcast(self, *loan.described, self._root(root))

    def allreduce_start(self, dst: Array, src: Array, op: Op = "sum", *, stream: Stream = None) -> Request:
        """Start to combine the ranks' src, as it is now, into dst."""
        loan = Loan(self, (dst, src), stream, [op])
        return Request._bind(lib.ferry_allreduce_start, self, loan, *loan.described, *loan.ops)

    def allreduce_task(self, dst: Array, src: Array, op: Op = "sum", *, stream: Stream = None) -> Task:
        """Make a task that combines the ranks' src into dst."""
        loan = Loan(self, (dst, src), stream, [op])
        return Task._bind(lib.ferry_allreduce_task, self, loan, *loan.described, *loan.ops)

    def number(self, ids: List) -> Numbering:
        """Give the distinct IDs of all ranks numbers from 0, without gaps."""
        ids = as_array(ids)
        (given,) = Loan(self, (ids,)).described
        count = math.prod(given.shape[: given.ndim])
        numbers, owned, total = np.zeros(count, np.int64), np.zeros(count, np.int32), c_int64()
        loan = Loan(self, (numbers, owned, ids))
        lib.ferry_number(self, *loan.described[:2], total, loan.described[2], 0)
        return Numbering(numbers, owned != 0, total.value)
