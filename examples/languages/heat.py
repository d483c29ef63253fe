"""The problem of examples/heat in Python: with CuPy where there is a GPU, and otherwise with NumPy.

mpirun -n 4 python heat.py
"""

import math

import ferry

N, STEPS = 64, 100

comm = ferry.Comm.world()
if comm.gpu is None:
    import numpy as xp
else:
    import cupy as xp

    xp.cuda.Device(comm.gpu).use()

layout = ferry.Layout((N, N, N), comm.size)
block = layout.block(comm.rank)
x, y, z = (xp.sin(2 * math.pi * (axis + 1) * xp.arange(N)[own] / N + 1) for axis, own in enumerate(block.slices))
mode = x[:, None, None] * y[:, None] * z
u = xp.pad(mode, 1)
own = u[1:-1, 1:-1, 1:-1]

with ferry.Plan.halo(comm, layout, 1, periodic=True) as plan, plan.bind(u) as ghosts:
    for _ in range(STEPS):
        ghosts.run()
        along_x = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1]
        along_y = u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        along_z = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
        own += (along_x + along_y + along_z - 6 * own) / 12

dt = 1 / (12 * N * N)
amplitude = math.exp(-56 * math.pi**2 * dt * STEPS)
error = comm.allreduce(float(abs(own - amplitude * mode).max()), op="max")
if comm.rank == 0:
    print(f"{comm.size} ranks on {'cpu' if comm.gpu is None else 'cuda'}: max error {error:.12e}")
