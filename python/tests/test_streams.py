"""Which stream a call is put on, with stand-ins for the GPU's libraries. test_gpu.py has the real ones."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from stand_ins import ByDLPack, ByInterface

import ferry
from ferry._library import lib


@pytest.fixture
def calls(monkeypatch):
    """Lists the streams that are set and the waits for them, which the library does not see."""
    seen = []
    monkeypatch.setattr(lib, "ferry_set_stream", lambda handle, stream: seen.append(stream))
    monkeypatch.setattr(lib, "ferry_sync", lambda handle: seen.append("sync"))
    return seen


@pytest.fixture
def current(monkeypatch):
    """Installs a CuPy and a PyTorch, whose streams are those that the result has."""

    class OnGPU(ByDLPack):
        def __init__(self):
            super().__init__(np.zeros(1))
            self.device = SimpleNamespace(id=0)

        def __dlpack_device__(self):
            return 2, 0

    class CuPyArray(OnGPU):
        pass

    class Tensor(OnGPU):
        is_cuda = True

    now = SimpleNamespace(cupy=0, torch=0, arrays={"cupy": CuPyArray, "torch": Tensor})
    cupy = SimpleNamespace(get_current_stream=lambda device: SimpleNamespace(ptr=now.cupy))
    torch = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=now.torch))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray, cuda=cupy))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=torch))
    return now


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_an_exchange_follows_the_current_stream(ring, calls, current, library):
    x, plan = current.arrays[library](), ring(1)
    calls.clear()
    exchange = plan.bind(x)
    exchange.run()
    setattr(current, library, 0x700)
    exchange.run()
    exchange.run()
    exchange.run(stream=0x900)
    plan.run(x)
    assert calls == [0, 0, 0x700, 0x900, 0x700]
    assert x.streams == [1, 0x700]


def test_a_given_stream_stays(ring, calls, current):
    x, plan = current.arrays["cupy"](), ring(1)
    calls.clear()
    exchange = plan.bind(x, stream=SimpleNamespace(__cuda_stream__=lambda: (0, 0x900)))
    current.cupy = 0x700
    exchange.run()
    assert calls == [0x900, 0x900] and x.streams == [0x900]


def test_libraries_on_different_streams_need_one(ring, calls, current):
    dst, src, plan = current.arrays["cupy"](), current.arrays["torch"](), ring(1)
    current.torch = 0x700
    with pytest.raises(ferry.InvalidError, match="on different streams"):
        plan.bind(dst, src)
    plan.run(dst, src, stream=0x700)
    assert dst.streams == src.streams == [0x700]


def test_the_stream_of_an_interface(ring, calls):
    x, plan = ByInterface(np.zeros(1), stream=0x700), ring(1)
    calls.clear()
    plan.run(x)
    assert calls == [0x700]
    plan.run(x, stream=0x900)
    assert calls[1:] == [0x900, 0x700, "sync", 0x900]


def test_the_peers_hear_of_a_wrong_stream(comm, ring):
    with pytest.raises(ferry.InvalidError, match=r"no stream 0x2|per-thread") as caught:
        ring(1).bind(np.zeros(1), stream=2 if comm.rank == 0 else None)
    assert caught.value.rank == 0
