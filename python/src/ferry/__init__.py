"""Ferry moves array data between the ranks of a solver, on GPUs or on the host.

    comm = ferry.Comm.world()
    plan = ferry.Plan.from_ids(comm, owned, wanted)
    plan.run(x[n:], x[:n])

An array is anything with DLPack, the CUDA array interface or the buffer protocol. It may have any strides, and is never
copied. A destination comes before its source. Work on a GPU is ordered with the current stream of the arrays' library, or
with the `stream` that a call is given.

A collective call is made by all ranks, in one order for each Comm and each Plan. A wrong array on one rank raises an Error
on the ranks that depend on it too. Waits release the GIL, and Ctrl-C ends them.
"""

from ._comm import Comm, Numbering
from ._errors import (
    AbortedError,
    ClosedError,
    Error,
    InvalidError,
    ManagedMemoryError,
    MismatchError,
    NoGPUError,
    NoMemoryError,
    RouteError,
    TimedOutError,
    UnsupportedError,
)
from ._exchange import Exchange, Message, Request, Task
from ._fields import Field
from ._grid import Block, Layout, Patches
from ._job import abort, finalize
from ._plan import Plan
from ._types import FLOAT64_LOC, INT64_LOC

__all__ = [
    "FLOAT64_LOC",
    "INT64_LOC",
    "AbortedError",
    "Block",
    "ClosedError",
    "Comm",
    "Error",
    "Exchange",
    "Field",
    "InvalidError",
    "Layout",
    "ManagedMemoryError",
    "Message",
    "MismatchError",
    "NoGPUError",
    "NoMemoryError",
    "Numbering",
    "Patches",
    "Plan",
    "Request",
    "RouteError",
    "Task",
    "TimedOutError",
    "UnsupportedError",
    "abort",
    "finalize",
]
