"""The tests run on any number of ranks: `pytest`, or `mpirun -n 3 pytest`. Those of test_job.py start jobs themselves."""

import libraries
import pytest

import ferry


@pytest.fixture
def comm():
    """A Comm of its own, so that a test that fails leaves the next in step."""
    with ferry.Comm.world() as world, world.split(0, world.rank) as own:
        yield own


@pytest.fixture(params=["numpy", "torch_host", "cupy", "torch_cuda"])
def xp(request, comm):
    return libraries.load(request.param, comm)


@pytest.fixture(params=["cupy", "torch_cuda"])
def gpu(request, comm):
    return libraries.load(request.param, comm)


@pytest.fixture
def ring(comm):
    """Makes the plan that sends n items to the next rank."""
    return lambda n: ferry.Plan.from_sends(comm, [(comm.rank + 1) % comm.size] * n)


@pytest.fixture
def prev(comm):
    return (comm.rank - 1) % comm.size
