"""Every pattern, against a serial oracle."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferry
from ferry import Block, Field, Layout, Patches, Plan


def moved(xp, plan, values, op="replace"):
    dst = xp.zeros(plan.dst_shape)
    plan.run(dst, xp.array(values, np.int64), op)
    return xp.list(dst)


def test_ghosts_forward_and_back(comm, xp):
    n, total = 4, 4 * comm.size
    owned = np.arange(n) + n * comm.rank
    wanted = np.array([owned[0] - 1, owned[-1] + 1]) % total
    x = xp.array([*owned, -1, -1], np.float64)
    with Plan.from_ids(comm, xp.array(owned), xp.array(wanted, np.int32)) as plan:
        assert (plan.dst_shape, plan.src_shape) == ((2,), (n,))
        plan.run(x[n:], x[:n])
        assert xp.list(x[n:]) == wanted.tolist()
        plan.reverse().run(x[:n], x[n:], op="sum")
        assert xp.list(x[:n]) == (owned * [2, 1, 1, 2]).tolist()
        with plan.bind(x[n:], x[:n]) as ghosts:
            ghosts.run()
            assert xp.list(x[n:]) == (2 * wanted).tolist()
            x[:n] += 1
            ghosts.start()
            ghosts.wait()
            assert xp.list(x[n:]) == (2 * wanted + 1).tolist()


def test_requests_and_tests(comm, xp, ring, prev):
    dst, src, plan = xp.zeros(2), xp.array([1, comm.rank]), ring(2)
    with plan.start(dst, src, "sum") as request:
        request.wait()
        assert request.test()
    exchange = plan.bind(dst, src, "sum")
    exchange.start()
    while not exchange.test():
        pass
    assert xp.list(dst) == [2, 2 * prev]


def test_tasks(comm, xp, ring, prev):
    if comm.gpu is not None and not xp.on_gpu:
        pytest.skip("a GPU's task takes no pageable memory")
    dst, src, total = xp.zeros(2), xp.array([1, comm.rank]), xp.zeros(2)
    with ring(2).task(dst, src, "sum") as task, comm.allreduce_task(total, dst) as summing:
        task.enqueue()
        task.enqueue_start()
        task.enqueue_wait()
        summing.enqueue()
        summing.sync()
        task.check()
        assert str(task)
    assert xp.list(dst) == [2, 2 * prev]
    assert xp.list(total) == [2 * comm.size, comm.size * (comm.size - 1)]


def test_routes(comm, xp, ring, prev):
    with ring(3).bind(xp.zeros(3), xp.zeros(3)) as exchange:
        (sent,), (received,) = exchange.sends, exchange.recvs
        assert (sent.rank, received.rank, received.bytes) == ((comm.rank + 1) % comm.size, prev, 24)
        assert (received.route == "self") == (comm.size == 1)
        assert received.route in str(exchange) and received.reason in str(exchange)


def test_fields(comm, xp, ring, prev):
    plan, back = ring(1), ring(1).reverse()
    a, b, c = xp.array([comm.rank]), xp.array([comm.rank + 1 / 3]), xp.array([comm.rank], np.int32)
    counter, fetched = xp.array([10 * comm.rank]), xp.zeros(1)
    plan.run([Field(a), Field(b, narrow=True), Field(c, on=back)])
    plan.run(Field(counter, xp.array([1]), "sum", fetched=fetched))
    following = (comm.rank + 1) % comm.size
    assert xp.list(a) == [prev] and xp.list(c) == [following]
    assert comm.size == 1 or xp.list(b) == [float(np.float32(prev + 1 / 3))]
    assert xp.list(counter) == [10 * comm.rank + 1] and xp.list(fetched) == [10 * following]


@pytest.mark.parametrize("send_type", ["default", "send", "node_aware", "tuned"])
def test_sparse_plans(comm, xp, prev, send_type):
    me, size = comm.rank, comm.size
    to_all = [10 * me + r for r in range(size)]
    from_all = [10 * r + me for r in range(size)]
    assert moved(xp, Plan.from_sends(comm, range(size), send_type=send_type), to_all) == from_all
    assert moved(xp, Plan.from_counts(comm, [1] * size, send_type=send_type), to_all) == from_all
    assert moved(xp, Plan.from_recvs(comm, size, [prev], [0], send_type=send_type), to_all) == [10 * prev]


def test_mesh_plans(comm, xp):
    me, size = comm.rank, comm.size
    assert moved(xp, Plan.from_edges(comm, 2, [1] * size, range(size)), [-1, me]) == list(range(size))
    assert moved(xp, Plan.from_ids(comm, [me], [0, size], allow_missing=True), [7 + me]) == [7, 0]

    keyed = Plan.from_keys(comm, [0, 0, 0], [9, 5, 9])
    assert moved(xp, keyed, [1, 2, 4], "sum") == ([2 * size, 5 * size] if me == 0 else [])
    assert keyed.keys().tolist() == ([5, 9] if me == 0 else [])
    assert keyed.degrees().tolist() == ([size, 2 * size] if me == 0 else [])
    assert moved(xp, keyed.spread(), [1, 2, 4]) == ([2] * size + [1, 4] * size if me == 0 else [])

    x = xp.array([1, 1])
    Plan.from_shared(comm, [me, me + 1]).run(x, op="sum")
    assert xp.list(x) == [1 + (me > 0), 1 + (me < size - 1)]


def test_derived_plans(comm, xp, ring, prev):
    mine, plan = [10 * comm.rank + 1, 10 * comm.rank + 2], ring(2)
    assert moved(xp, plan.then(plan), mine) == [10 * ((prev - 1) % comm.size) + i for i in (1, 2)]
    assert moved(xp, plan.restrict_dst([1]), mine) == [0, 10 * prev + 2]
    assert moved(xp, plan.restrict_src([0]), mine) == [10 * prev + 1, 0]
    expanded, lengths = plan.expand([comm.rank, 1])
    assert lengths.tolist() == [prev, 1]
    assert moved(xp, expanded, [comm.rank] * (comm.rank + 1)) == [prev] * (prev + 1)


def test_partitions(comm, xp):
    me, size, total = comm.rank, comm.size, 2 * comm.size
    items = list(range(total)) if me == 0 else []
    mine, backward = [2 * me, 2 * me + 1], [total - 1 - 2 * me, total - 2 - 2 * me]
    assert moved(xp, Plan.even(comm, len(items)), items) == mine
    assert moved(xp, Plan.by_count(comm, 2, total * (me == size - 1)), mine) == list(range(total * (me == size - 1)))
    assert moved(xp, Plan.by_weight(comm, [3] * len(items)), items) == mine
    assert moved(xp, Plan.by_key(comm, xp.array(backward, np.float64)), backward) == mine
    assert moved(xp, Plan.by_splitter(comm, xp.array(backward), [2 * me]), backward) == mine[::-1]
    assert moved(xp, Plan.by_index(comm, 2, backward), mine) == backward


def test_halo(comm, xp):
    whole = np.arange(6 * 7 * 8).reshape(6, 7, 8)
    layout = Layout(whole.shape, comm.size)
    block = layout.block(comm.rank)
    u = xp.array(np.pad(whole[block.slices], (2, 1), constant_values=-1))
    Plan.halo(comm, layout, 2, high=1, periodic=True, corners=True).run(u)
    padded = Block(block.start, np.add(block.extent, 3))
    assert_array_equal(xp.host(u), np.pad(whole, (2, 1), mode="wrap")[padded.slices])


def test_transposes(comm, xp):
    whole = np.arange(6 * 5 * 4).reshape(6, 5, 4)
    rows, columns = (
        Layout(whole.shape, comm.size, parts=(0, 1, 1)),
        Layout(whole.shape, comm.size, parts=(1, 0, 1), order=(1, 2, 0)),
    )
    src, dst = rows.block(comm.rank), columns.block(comm.rank)
    expected = whole[dst.slices].transpose(dst.order).tolist()
    assert moved(xp, Plan.transpose(comm, columns, rows), whole[src.slices]) == expected
    assert moved(xp, Plan.transpose_blocks(comm, dst, src), whole[src.slices]) == expected


def test_layouts():
    layout = Layout((8, 4), 2, cuts=[[0, 6], [0]])
    assert (layout.shape, layout.parts, layout.block(1)) == ((8, 4), (2, 1), ((6, 0), (2, 4), (0, 1)))
    assert layout.staggered([True, False]).shape == (9, 4)
    assert layout.coarsened(2).block(1).start == (3, 0)
    with pytest.raises(ferry.InvalidError, match="parts has 1 values, but there are 2 axes"):
        Layout((8, 4), 2, parts=[2])
    with pytest.raises(ferry.InvalidError, match="the rank is 2"):
        layout.block(2)


def test_patches(comm, xp):
    me, size, n = comm.rank, comm.size, 4 * comm.size
    pairs = Patches([n], [Block([2 * i], [2]) for i in range(2 * size)], [*range(size)] * 2, periodic=True, ghosts=1)
    assert (pairs.length(me), pairs.offsets(me)) == (8, [0, 4])
    points = np.add.outer([2 * me, 2 * (me + size)], [-1, 0, 1, 2]) % n
    u = xp.array((points * [0, 1, 1, 0]).ravel())
    Plan.patch_fill(comm, pairs).run(u)
    assert xp.list(u) == points.ravel().tolist()

    copies = Patches([n], [Block([0], [n])] * size, range(size), periodic=True)
    assert moved(xp, Plan.patch_copy(comm, copies, pairs), points.ravel()) == list(range(n))
    ones = xp.array([1] * n)
    Plan.patch_shared(comm, copies).run(ones, op="sum")
    assert xp.list(ones) == [size] * n


def test_a_handle_for_a_count_fails_all_ranks(comm):
    with pytest.raises(ferry.InvalidError, match="a count") as caught:
        Plan.even(comm, 4 if comm.rank else comm)
    assert caught.value.rank == 0
