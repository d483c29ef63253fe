"""Times a bound ring of 1 KiB from Python, as ring/main.go does from Go."""

import timeit

import numpy as np

import ferry

ITEMS, BATCHES, ROUNDS = 128, 50, 2000

comm = ferry.Comm.world(device="cpu")
received, sent = np.zeros(ITEMS), np.full(ITEMS, comm.rank + 1.0)
ring = ferry.Plan.from_sends(comm, [(comm.rank + 1) % comm.size] * ITEMS).bind(received, sent)
best = min(timeit.repeat(ring.run, repeat=BATCHES, number=ROUNDS))
if received[-1] != (comm.rank - 1) % comm.size + 1:
    ferry.abort("the ring gave a wrong value")
if comm.rank == 0:
    print(f"{best * 1e6 / ROUNDS:.4f}")
