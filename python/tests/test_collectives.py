import array

import numpy as np
import pytest
from libraries import need

import ferry


def test_results_are_like_their_source(comm, xp):
    me, size = comm.rank, comm.size
    mine = xp.array([1, me], np.int32)
    for result, expected in [
        (comm.allreduce(mine), [size, sum(range(size))]),
        (comm.allreduce(mine, op="max"), [1, size - 1]),
        (comm.allreduce(xp.array(2, np.int32)), 2 * size),
        (comm.scan(mine), [me + 1, sum(range(me + 1))]),
        (comm.exscan(mine), [me, sum(range(me))]),
        (comm.allgather(mine), [[1, rank] for rank in range(size)]),
    ]:
        assert (type(result), result.dtype, xp.list(result)) == (type(mine), mine.dtype, expected)


def test_collectives_into_arrays(comm, xp):
    me, size = comm.rank, comm.size
    x, share = xp.array(range(size)), xp.zeros(1)
    assert comm.allreduce(x, out=x) is x
    comm.allreduce_start(x, x).wait()
    comm.reduce_scatter(share, x)
    assert xp.list(share) == [me * size**3]
    comm.bcast(share, root=size - 1)
    assert xp.list(share) == [(size - 1) * size**3]


@pytest.mark.parametrize("value", [3, 0.5, 1 + 2j, np.float32(0.25), np.uint8(7)])
def test_numbers(comm, value):
    total = comm.allreduce(value, op="sum")
    assert type(total) is type(value) and total == value * comm.size


def test_other_sources(comm):
    last = comm.size - 1
    assert comm.allreduce(comm.rank == last, "or") is True
    assert comm.allreduce([1, 2]).tolist() == [comm.size, 2 * comm.size]
    assert comm.allreduce(array.array("d", [1])).tolist() == [comm.size]
    assert comm.allgather(comm.rank).tolist() == list(range(comm.size))
    assert comm.reduce(1, root=last) == (comm.size if comm.rank == last else None)
    assert comm.allreduce(np.array((-comm.rank, 100 + comm.rank), ferry.FLOAT64_LOC), "min").tolist() == (-last, 100 + last)


def test_numbering(comm):
    numbers, owned, total = comm.number([100 * comm.rank, 100 * comm.rank + 100, -1])
    assert total == comm.size + 1 and numbers[2] == -1
    assert owned.tolist() == [comm.rank == 0, True, False]
    assert sorted(set(comm.allgather(numbers[:2]).ravel())) == list(range(total))


def test_a_wrong_color_fails_all_ranks(comm):
    with pytest.raises(ferry.InvalidError, match="the color") as caught:
        comm.split(0 if comm.rank else 2**40)
    assert caught.value.rank == 0


def test_split(comm):
    part = comm.split(None if comm.rank == 1 else 0, key=-comm.rank)
    members = [rank for rank in reversed(range(comm.size)) if rank != 1]
    assert part is None if comm.rank == 1 else (part.size, members[part.rank]) == (len(members), comm.rank)


def test_a_communicator_of_mpi4py(comm):
    mpi = need("mpi4py", "mpi4py.MPI")
    half = mpi.COMM_WORLD.Split(comm.rank % 2, -comm.rank)
    with ferry.Comm(half) as own:
        assert (own.rank, own.size) == (half.rank, half.size)
        assert own.allreduce(comm.rank) == half.allreduce(comm.rank)
    with pytest.raises(ferry.InvalidError, match="MPI_COMM_NULL"):
        ferry.Comm(mpi.COMM_NULL)
    with pytest.raises(TypeError, match=r"comm must be a ferry\.Comm"):
        ferry.Plan.even(half, 1)
    half.Free()
