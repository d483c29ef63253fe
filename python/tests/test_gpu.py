"""What only a GPU shows: the order of work on streams, graphs, and kinds of memory."""

import contextlib
import gc

import libraries
import numpy as np
import pytest

import ferry

N = 1000
left_at_exit = []


@pytest.mark.parametrize("call", ["run", "bind", "task"])
@pytest.mark.parametrize("given", [False, True])
def test_order(comm, gpu, ring, prev, call, given):
    """The source is written late, on a stream that is not that of the bind, and the result is read there at once."""
    plan, dst, src, seen = ring(N), gpu.zeros(N), gpu.zeros(N), gpu.zeros(N)
    if call == "run":
        exchange = lambda **options: plan.run(dst, src, **options)  # noqa: E731
    else:
        exchange = plan.bind(dst, src).run if call == "bind" else plan.task(dst, src).enqueue
    stream = gpu.stream()
    gpu.synchronize()
    for turn in range(1, 4):
        with gpu.on(stream):
            gpu.delay()
            src += comm.rank + 1
            if not given:
                exchange()
        if given:
            exchange(stream=stream)
        with gpu.on(stream):
            seen[...] = dst
            assert gpu.list(seen) == [turn * (prev + 1)] * N
    comm.barrier()


@pytest.mark.parametrize("own_stream", [False, True], ids=["default_stream", "own_stream"])
def test_capture(comm, gpu, ring, prev, own_stream):
    with gpu.on(gpu.stream()) if own_stream else contextlib.nullcontext():
        dst, src, total = gpu.zeros(N), gpu.zeros(N), gpu.zeros(N)
        task, summing = ring(N).task(dst, src, "sum"), comm.allreduce_task(total, dst)

        def step():
            src.__iadd__(comm.rank + 1)
            task.enqueue()
            summing.enqueue()

        def check(steps):
            added = sum(range(steps + 1))
            assert gpu.list(dst) == [added * (prev + 1)] * N
            assert gpu.list(total) == [added * sum(range(comm.size + 1))] * N
            task.check()
            summing.check()

        step()  # which loads the library's kernel
        check(1)
        launch = gpu.capture(step)
        check(1)
        for _ in range(5):
            launch()
        step()
        launch()
        check(8)
        left_at_exit.append(launch)
        comm.barrier()


def test_capture_keeps_the_arrays_of_a_dropped_task(comm, gpu, ring, prev):
    dst = gpu.zeros(N)
    task = ring(N).task(dst, gpu.array([comm.rank + 1] * N), "sum")
    launch = gpu.capture(task.enqueue)
    del task
    gc.collect()
    comm.barrier()
    others = [gpu.zeros(N) for _ in range(4)]  # one of which would get the source's memory
    launch()
    launch()
    assert gpu.list(dst) == [2 * (prev + 1)] * N and not any(gpu.list(others[0]))
    comm.barrier()


def test_capture_outlives_the_refusal_of_an_exchange(comm, gpu, ring, prev):
    dst, src, plan = gpu.zeros(N), gpu.array([comm.rank + 1] * N), ring(N)
    exchange, task = plan.bind(dst, src), plan.task(dst, src)

    def work():
        with pytest.raises(ferry.InvalidError, match="being captured"):
            exchange.run()
        task.enqueue()

    launch = gpu.capture(work)
    launch()
    assert gpu.list(dst) == [prev + 1] * N
    comm.barrier()


def test_managed_memory_of_cupy_is_refused(comm, ring):
    gpu, last = libraries.load("cupy", comm), comm.size - 1
    managed = gpu.cupy.ndarray((512,), np.int64, gpu.cupy.cuda.malloc_managed(4096))
    good, plan = gpu.zeros(256), ring(256)
    for call in (plan.bind, plan.task):
        with pytest.raises(ferry.ManagedMemoryError, match="managed") as caught:
            call(good, managed[256:] if comm.rank == last else good)
        assert caught.value.rank == last


def test_negative_strides_of_cupy(comm, ring, prev):
    gpu = libraries.load("cupy", comm)
    dst, src = gpu.zeros(8), gpu.array(np.arange(4) + 10 * comm.rank)
    ring(4).run(dst[::-2], src)
    assert gpu.list(dst)[::-2] == [10 * prev + i for i in range(4)]
    ring(4).run(dst[:4], src[::-1])
    assert gpu.list(dst)[:4] == [10 * prev + i for i in (3, 2, 1, 0)]


def test_the_interface_of_cupy(comm, ring, prev):
    class Wrapped:
        def __init__(self, array):
            self.array = array

        @property
        def __cuda_array_interface__(self):
            return self.array.__cuda_array_interface__

    gpu = libraries.load("cupy", comm)
    with gpu.stream():
        dst, src, plan = gpu.zeros(N), gpu.zeros(N), ring(N)
        gpu.delay()
        src += comm.rank + 1
        plan.run(Wrapped(dst), Wrapped(src))
        assert gpu.list(dst) == [prev + 1] * N


def test_pinned_memory_of_torch_cuda(comm, ring, prev):
    gpu = libraries.load("torch_cuda", comm)
    with gpu.on(gpu.stream()):
        dst, src, plan = gpu.zeros(N), gpu.array([comm.rank + 1] * N), ring(N)
        pinned = gpu.torch.zeros(N, dtype=src.dtype, pin_memory=True)
        gpu.delay()
        pinned.copy_(src, non_blocking=True)
        plan.run(dst, pinned)
        assert gpu.list(dst) == [prev + 1] * N
