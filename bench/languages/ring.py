"""Times a bound ring of 1 KiB from Python, as ring/main.go does from Go."""

import timeit

import numpy as np

import ferry

SLOTS, BATCHES, ROUNDS = 256, 500, 200

comm = ferry.Comm.world(device="cpu")
previous, slots = (comm.rank - 1) % comm.size, np.arange(SLOTS)
received, sent = np.zeros(SLOTS), np.full(SLOTS, comm.rank + 1.0)
ring = ferry.Plan.from_recvs(comm, SLOTS, np.where(slots % 16 < 8, previous, -1), slots).bind(received, sent)
best = min(timeit.repeat(ring.run, repeat=BATCHES, number=ROUNDS))
if received[-9] != previous + 1:
    ferry.abort("the ring gave a wrong value")
if comm.rank == 0:
    print(f"{best * 1e6 / ROUNDS:.4f}")
