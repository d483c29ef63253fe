"""The array libraries, behind one interface."""

import importlib
import os

import numpy as np
import pytest


def missing(what, why):
    """Skips the test, or fails it if FERRY_TEST_REQUIRE lists what is missing."""
    if what in os.environ.get("FERRY_TEST_REQUIRE", "").split(","):
        pytest.fail(f"{what} is required, but {why}")
    pytest.skip(why)


def need(what, module):
    try:
        return importlib.import_module(module)
    except ImportError as error:
        missing(what, f"{module} cannot be imported: {error}")


def load(name, comm):
    if name in ("cupy", "torch_cuda") and comm.gpu is None:
        missing("gpu", "the Comm has no GPU")
    return {"numpy": NumPy, "torch_host": TorchHost, "cupy": CuPy, "torch_cuda": TorchCuda}[name](comm.gpu)


class NumPy:
    on_gpu = False

    def __init__(self, gpu):
        pass

    def array(self, values, dtype=None):
        return np.array(values, dtype)

    def host(self, array):
        return array

    def zeros(self, shape, dtype=np.int64):
        return self.array(np.zeros(shape, dtype))

    def list(self, array):
        return self.host(array).tolist()


class TorchHost(NumPy):
    def __init__(self, gpu):
        self.torch, self.device = need("torch", "torch"), "cpu"

    def array(self, values, dtype=None):
        return self.torch.from_numpy(np.array(values, dtype)).to(self.device)

    def host(self, array):
        return array.cpu().numpy()


DELAY = 40_000_000  # cycles: about 20 ms


class TorchCuda(TorchHost):
    on_gpu = True

    def __init__(self, gpu):
        self.torch, self.device = need("gpu", "torch"), f"cuda:{gpu}"
        self.torch.cuda.set_device(gpu)

    def stream(self):
        return self.torch.cuda.Stream()

    def on(self, stream):
        return self.torch.cuda.stream(stream)

    def delay(self):
        self.torch.cuda._sleep(DELAY)

    def synchronize(self):
        self.torch.cuda.synchronize()

    def capture(self, work):
        """Returns what launches the graph of some work, on the current stream."""
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            work()
        return graph.replay


class CuPy(NumPy):
    on_gpu = True

    def __init__(self, gpu):
        self.cupy = need("gpu", "cupy")
        self.cupy.cuda.Device(gpu).use()

    def array(self, values, dtype=None):
        return self.cupy.asarray(np.array(values, dtype))

    def host(self, array):
        return array.get()

    def stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def on(self, stream):
        return stream

    def delay(self):
        code = f'extern "C" __global__ void delay() {{ long long t = clock64(); while (clock64() - t < {DELAY}) {{}} }}'
        self.cupy.RawKernel(code, "delay")((1,), (1,), ())

    def synchronize(self):
        self.cupy.cuda.Device().synchronize()

    def capture(self, work):
        current = self.cupy.cuda.get_current_stream()
        with current if current.ptr else self.stream() as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        return graph.launch
