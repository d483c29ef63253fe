"""How arrays come in, what is refused, and how long they are kept."""

import array
import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stand_ins import ByDLPack, ByInterface, ByOldDLPack, Immutable, Unsigned

import ferry

PROTOCOLS = [np.asarray, memoryview, ByDLPack, ByOldDLPack, ByInterface]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int16", "int32", "int64", "uint8", "float16", "float32", "float64", "complex64", "complex128"]
)
def test_types(comm, xp, ring, prev, dtype):
    x = xp.array([comm.rank, 1, 0], dtype)
    ring(3).run(x)
    assert_array_equal(xp.host(x), np.array([prev, 1, 0], dtype))


def test_strides(comm, xp, ring, prev):
    values = np.arange(6 * 8.0).reshape(6, 8)
    src, dst = xp.array(values + 100 * comm.rank), xp.zeros((4, 5), np.float64)
    ring(3).run(dst.T[1:4], src[::2, 1::2])
    assert_array_equal(xp.host(dst), np.pad((values + 100 * prev)[::2, 1::2].T, [(0, 0), (1, 1)]))


@pytest.mark.parametrize("wrap", [*PROTOCOLS, Unsigned])
def test_protocols_with_negative_strides(comm, ring, prev, wrap):
    values = np.arange(24.0).reshape(3, 8)
    dst = np.zeros((3, 8))
    ring(3).run(wrap(dst[::-1, ::2]), wrap((values + 100 * comm.rank)[:, :3:-1]), "sum")
    assert_array_equal(dst[::-1, ::2], (values + 100 * prev)[:, :3:-1])
    assert not dst[:, 1::2].any()


def test_buffers_and_structs(comm, ring, prev):
    plan, words, floats = ring(2), bytearray(2), (ctypes.c_double * 2)()
    plan.run(words, bytes([comm.rank, 9]))
    plan.run(floats, array.array("d", [comm.rank, 0.5]))
    assert (list(words), list(floats)) == ([prev, 9], [prev, 0.5])

    particles = np.array([(comm.rank, b"ab"), (7, b"cd")], [("x", "f4"), ("name", "S3")])
    plan.run(particles)
    assert particles.tolist() == [(prev, b"ab"), (7, b"cd")]


def test_broadcast_and_empty_arrays(comm, ring, prev):
    dst = np.zeros(3)
    ring(3).run(dst, np.broadcast_to(float(comm.rank), 3))
    ring(0).run(ByDLPack(dst[:0]), dst[3:])
    assert dst.tolist() == [prev] * 3


def frozen():
    values = np.zeros(2)
    values.flags.writeable = False
    return values


WRONG = {
    "frozen": (frozen, "read-only"),
    "frozen buffer": (lambda: memoryview(frozen()), "read-only"),
    "frozen DLPack": (lambda: ByDLPack(frozen()), "read-?only"),
    "frozen interface": (lambda: ByInterface(frozen()), "read-only"),
    "immutable": (lambda: Immutable(np.zeros(2)), "read-only"),
    "list": (lambda: [0.0, 0.0], "list is no array"),
    "none": (lambda: None, "NoneType is no array"),
    "objects": (lambda: np.array([None, None]), "references to Python's objects"),
    "type": (lambda: np.zeros(2, np.float32), "has the type float32"),
    "shape": (lambda: np.zeros(3), r"\[3\]"),
    "axes": (lambda: np.zeros((2,) + (1,) * 8), "9 axes"),
    "device": (lambda: ByDLPack(np.zeros(2), device=10), "neither the host nor CUDA's"),
}


@pytest.mark.parametrize("case", WRONG)
def test_every_rank_hears_of_a_wrong_destination(comm, ring, case):
    make, text = WRONG[case]
    plan, good, last = ring(2), np.zeros(2), comm.size - 1
    with pytest.raises(ferry.InvalidError, match=text) as caught:
        plan.bind(make() if comm.rank == last else good, good)
    assert caught.value.rank == last
    assert pickle.loads(pickle.dumps(caught.value)).rank == last
    plan.run(good)


def test_wrong_arguments(comm, ring):
    plan, x = ring(2), np.zeros(2)
    for text, call in {
        "the op is 'add', but must be one of replace, sum": lambda: comm.allreduce(x, "add" if comm.rank == 0 else "sum"),
        "the stream has the type str": lambda: plan.bind(x, stream="mine"),
        "has its own src and op": lambda: plan.bind([ferry.Field(x)], op="sum"),
        "there are no fields": lambda: plan.bind([]),
        "a list has int32 or int64": lambda: ferry.Plan.from_sends(comm, [0.5]),
        "Python's objects": lambda: ferry.Plan.from_sends(comm, [[0], [0, 0]]),
        "give one as out": lambda: comm.allreduce(ByInterface(x)),
        "GPUs count from 0": lambda: ferry.Comm.world(device=-1),
    }.items():
        with pytest.raises(ferry.InvalidError, match=text):
            call()


def test_every_rank_hears_of_a_wrong_argument(comm, ring):
    plan, layout, closed, x = ring(1), ferry.Layout([8], comm.size), ferry.Layout([8], comm.size), np.zeros(1, np.float16)
    patches, block = ferry.Patches([8], [ferry.Block([0], [8])], [0]), layout.block(comm.rank)
    closed.close()
    for text, call, good, bad in [
        ("layout must be a ferry.Layout, but has the type tuple", lambda a: ferry.Plan.halo(comm, a), layout, (8,)),
        ("closed", lambda a: ferry.Plan.halo(comm, a), layout, closed),
        ("width is 1.5", lambda a: ferry.Plan.halo(comm, layout, a), 1, 1.5),
        ("src must be a ferry.Layout", lambda a: ferry.Plan.transpose(comm, layout, a), layout, plan),
        ("extent has 2 values", lambda a: ferry.Plan.transpose_blocks(comm, block, a), block, ferry.Block([0], [1, 1])),
        ("src must be a ferry.Patches", lambda a: ferry.Plan.patch_copy(comm, patches, a), patches, layout),
        ("following must be a ferry.Plan", plan.then, plan, 3),
        ("the send type is 'fast'", lambda a: ferry.Plan.even(comm, 1, send_type=a), "default", "fast"),
        ("does not fit 64 bits", lambda a: ferry.Plan.even(comm, a), 1, 2**64 + 1),
        ("on must be a ferry.Plan", lambda a: plan.bind([ferry.Field(x, on=a)]), None, 3),
        ("float16, but that of the other array is", lambda a: plan.bind(x, a), x, np.zeros(1, ">i2")),
        ("float16, but that of the other array is", lambda a: comm.allgather(a, out=x.repeat(comm.size)), x, x.view("V2")),
    ]:
        with pytest.raises(ferry.InvalidError, match=text) as caught:
            call(bad if comm.rank == 0 else good)
        assert caught.value.rank == 0, text


def test_integers_are_not_cut_to_fit(comm):
    for call in (lambda: comm.split(2**32), lambda: comm.bcast(np.zeros(1), 2**32), lambda: ferry.Layout([2**64 + 8], 1)):
        with pytest.raises(ferry.InvalidError):
            call()


def test_arguments_of_a_wrong_class(comm):
    for text, call in {
        "comm must be a ferry.Comm": lambda: ferry.Plan.even(0, 1),
        "ranks must be an integer, but has the type Comm": lambda: ferry.Layout([8], comm),
        "no communicator of mpi4py": lambda: ferry.Comm(comm),
    }.items():
        with pytest.raises(TypeError, match=text):
            call()


def test_ids_may_come_by_dlpack_alone(comm):
    assert comm.number(ByDLPack(np.array([7, 7, 9]))).total == 2


def test_closed_objects(comm, ring):
    x = np.zeros(2)
    with ring(2) as plan, plan.bind(x) as exchange:
        exchange.run()
    exchange.close()
    with pytest.raises(ferry.ClosedError, match="exchange is closed"):
        exchange.run()
    with pytest.raises(ferry.ClosedError, match="plan is closed"):
        plan.run(x)


def released(comm, reference):
    for _ in range(100):
        gc.collect()
        comm.barrier()
        if comm.allreduce(reference() is None, "and"):
            return True
    return False


@pytest.mark.parametrize("wrap", PROTOCOLS)
@pytest.mark.parametrize("closed", [True, False])
def test_an_exchange_keeps_its_arrays_until_it_is_gone(comm, ring, prev, wrap, closed):
    dst, src = np.zeros(1000), np.full(1000, comm.rank + 1.0)
    exchange, reference = ring(1000).bind(dst, wrap(src)), weakref.ref(src)
    del src
    gc.collect()
    comm.barrier()
    exchange.run()
    assert reference() is not None and (dst == prev + 1).all()
    if closed:
        exchange.close()
    else:
        del exchange
    assert released(comm, reference)


def test_a_request_that_is_dropped_keeps_its_arrays(comm):
    other, total = comm.split(0), np.zeros(1)
    reference = weakref.ref(total)
    if comm.rank == 0:
        other.allreduce_start(total, np.ones(1))
        del total
    comm.barrier()
    if comm.rank == 0:
        assert comm.size == 1 or reference() is not None
    comm.barrier()
    if comm.rank != 0:
        with other.allreduce_start(total, np.ones(1)) as request:
            request.wait()
        assert total[0] == comm.size
        del total, request
    assert released(comm, reference)
