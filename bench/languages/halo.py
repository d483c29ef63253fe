"""Times the six faces of a periodic 3-D halo of float64: by Ferry, and by mpi4py's Sendrecv with slicing.

The ways take turns, and the fastest batch of each counts. Each is checked first, and on a GPU each round is finished there.
"""

import argparse
import importlib
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

import ferry

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("library", choices=["numpy", "cupy"])
parser.add_argument("side", type=int, help="points along each axis of a rank's block")
parser.add_argument("--staged", action="store_true", help="give mpi4py host copies, for an MPI that is not CUDA-aware")
options = parser.parse_args()
on_gpu, n = options.library == "cupy", options.side
if options.staged and not on_gpu:
    parser.error("--staged is for cupy")

xp = importlib.import_module(options.library)
parts = MPI.Compute_dims(MPI.COMM_WORLD.size, 3)
cart = MPI.COMM_WORLD.Create_cart(parts, periods=[True] * 3, reorder=False)
comm = ferry.Comm(cart, device="cuda" if on_gpu else "cpu")
if on_gpu:
    xp.cuda.Device(comm.gpu).use()
    finish = xp.cuda.get_current_stream().synchronize


def face(axis: int, index: int) -> tuple[Any, ...]:
    """Return the index of one layer of the padded block, without its edges."""
    return tuple(index if other == axis else slice(1, -1) for other in range(3))


layout = ferry.Layout([n * count for count in parts], comm.size, parts=parts)
x, y, z = (
    np.arange(start - 1, start + n + 1) % size for start, size in zip(layout.block(comm.rank).start, layout.shape, strict=True)
)
expected = xp.asarray(x[:, None, None] * 1e8 + y[:, None] * 1e4 + z + 1)
u = expected.copy()
outgoing, incoming = xp.empty((n, n)), xp.empty((n, n))
if options.staged:
    host_out, host_in = (importlib.import_module("cupyx").empty_pinned((n, n)) for _ in range(2))

shifts = []
for axis in range(3):
    below, above = cart.Shift(axis, 1)
    shifts += [(face(axis, n), above, face(axis, 0), below), (face(axis, 1), below, face(axis, n + 1), above)]


def by_mpi4py() -> None:
    """Exchange one face at a time, through buffers that are allocated beforehand."""
    for sent, dest, ghosts, source in shifts:
        outgoing[...] = u[sent]
        if options.staged:
            outgoing.get(out=host_out)
            cart.Sendrecv(host_out, dest, recvbuf=host_in, source=source)
            incoming.set(host_in)
        else:
            if on_gpu:
                finish()
            cart.Sendrecv(outgoing, dest, recvbuf=incoming, source=source)
        u[ghosts] = incoming


def finished(exchange: Callable[[], None]) -> Callable[[], object]:
    """Return an exchange that also waits for the GPU, if there is one."""
    return (lambda: (exchange(), finish())) if on_gpu else exchange


plan = ferry.Plan.halo(comm, layout, 1, periodic=True)
bound = plan.bind(u)
ways = {"mpi4py": finished(by_mpi4py), "bound": finished(bound.run), "unbound": finished(lambda: plan.run(u))}
if on_gpu:
    ways["task"] = finished(plan.task(u).enqueue)

for name, way in ways.items():
    for _, _, ghosts, _ in shifts:
        u[ghosts] = 0
    way()
    if not (u == expected).all():
        ferry.abort(f"{name} gave wrong ghosts")

batches, rounds = (7, 20) if on_gpu else (200, 20)
best = dict.fromkeys(ways, float("inf"))
for _ in range(batches):
    for name, way in ways.items():
        cart.Barrier()
        best[name] = min(best[name], cart.allreduce(timeit.timeit(way, number=rounds), MPI.MAX) * 1e6 / rounds)

if comm.rank == 0:
    mpi = MPI.Get_library_version().split(",")[0].splitlines()[0]
    print(f"halo of {n}^3 on each of {comm.size} ranks, {options.library}, {mpi}{', staged' if options.staged else ''}")
    for name, time in best.items():
        ratio = "" if name == "mpi4py" else f"  {best['mpi4py'] / time:.2f} times as fast"
        print(f"  {name:8}{time:9.2f} us{ratio}{'  (target: 3)' if name == 'bound' else ''}")
