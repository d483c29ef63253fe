"""How processes start, wait and end. FERRY_TEST_MPIRUN has launchers, up to their -n and joined by semicolons."""

import os
import subprocess
import sys
import textwrap

import pytest
from libraries import missing

LAUNCHERS = [line for line in os.environ.get("FERRY_TEST_MPIRUN", "").split(";") if line]


def run(program, launcher=()):
    command = [*launcher, sys.executable, "-c", textwrap.dedent(program)]
    environment = {**os.environ, "FERRY_DEVICE": "cpu"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60)
    return done.returncode, done.stdout


@pytest.fixture(params=LAUNCHERS or [None], ids=lambda line: line and line.split()[0])
def two_ranks(request):
    if not request.param:
        missing("launchers", "FERRY_TEST_MPIRUN is not set")
    return [*request.param.split(), "-n", "2"]


@pytest.mark.parametrize("hook", ["sys.excepthook", "sys.__excepthook__"])
def test_an_uncaught_exception_ends_the_job(two_ranks, hook):
    program = f"""
        import sys, time, ferry
        with ferry.Comm.world() as comm:
            sys.excepthook = {hook}
            if comm.rank == 1:
                raise KeyError("the cause")
            time.sleep(600)
    """
    status, output = run(program, two_ranks)
    assert status != 0 and "uncaught KeyError: 'the cause'" in output, output


def test_a_rank_that_exits_fails_those_that_wait_for_it(two_ranks):
    program = """
        import sys, ferry
        comm = ferry.Comm.world()
        if comm.rank == 1:
            sys.exit(0)
        comm.allreduce(1)
    """
    status, output = run(program, two_ranks)
    assert status != 0 and "rank 1" in output, output


def test_what_is_left_open_does_no_harm(two_ranks):
    program = """
        import gc, numpy, ferry
        comm = ferry.Comm.world()
        x = numpy.full(100_000, comm.rank)
        exchange = ferry.Plan.from_sends(comm, 1 - x).bind(x)
        exchange.run()
        assert (x == 1 - comm.rank).all()
        if comm.rank == 0:
            del exchange
            gc.collect()
    """
    assert run(program, two_ranks) == (0, "")


def test_ctrl_c_ends_a_wait_that_has_released_the_gil(two_ranks):
    program = """
        import os, signal, threading, numpy, ferry
        signal.signal(signal.SIGINT, signal.default_int_handler)
        comm = ferry.Comm.world()
        x, other, third = numpy.array([comm.rank]), comm.split(0), comm.split(0)
        exchange = ferry.Plan.from_sends(comm, 1 - x).bind(x)

        def interrupted(wait):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                wait()
            except KeyboardInterrupt:
                print("interrupted", flush=True)

        if comm.rank == 0:
            exchange.start()
            interrupted(exchange.wait)
            interrupted(exchange.wait)
            interrupted(lambda: other.allreduce(1))
            interrupted(lambda: ferry.Plan.even(third, 1))
        comm.barrier()
        exchange.wait() if comm.rank == 0 else exchange.run()
        other.barrier()
        assert x[0] == 1 - comm.rank and other.allreduce(1) == 2
    """
    assert run(program, two_ranks) == (0, "interrupted\n" * 4)


def test_one_process_ends_as_any_other():
    status, output = run("import atexit, ferry; atexit.register(print, 'at exit'); ferry.Comm.world(); 1 / 0")
    assert status == 1 and "ZeroDivisionError" in output and "at exit" in output, output


def test_the_environment_may_be_set_after_the_import():
    status, output = run("import os, ferry; os.environ['FERRY_ROUTE'] = 'sideways'; ferry.Comm.world()")
    assert status == 1 and "InvalidError" in output and "sideways" in output, output


def test_the_child_of_a_fork_is_refused():
    program = """
        import os, sys, warnings, ferry
        warnings.simplefilter("ignore")
        comm = ferry.Comm.world()
        if os.fork() == 0:
            try:
                comm.barrier()
            except ferry.UnsupportedError as error:
                print(error)
            sys.exit(0)
        assert os.wait()[1] == 0 and comm.allreduce(2) == 2
    """
    status, output = run(program)
    assert status == 0 and "child of a fork" in output, output


@pytest.fixture
def two_ranks_of_mpi4py():
    launcher = os.environ.get("FERRY_TEST_MPI4PY_MPIRUN")
    if not launcher:
        missing("launchers", "FERRY_TEST_MPI4PY_MPIRUN, the launcher of mpi4py's MPI, is not set")
    return [*launcher.split(), "-n", "2"]


@pytest.mark.parametrize(
    "start",
    [
        "from mpi4py import MPI; comm = ferry.Comm(MPI.COMM_WORLD)",
        "from mpi4py import MPI; comm = ferry.Comm.world()",
        "comm = ferry.Comm.world(); from mpi4py import MPI",
    ],
)
@pytest.mark.parametrize("end", ["pass", "MPI.Finalize()"])
def test_either_may_start_and_end_mpi(two_ranks_of_mpi4py, start, end):
    program = f"""
        import numpy, ferry
        {start}
        x = numpy.array([comm.rank])
        exchange = ferry.Plan.from_sends(comm, 1 - x).bind(x)
        exchange.run()
        assert x[0] == 1 - comm.rank and MPI.COMM_WORLD.allreduce(1) == 2
        {end}
    """
    assert run(program, two_ranks_of_mpi4py) == (0, "")


def test_an_uncaught_exception_ends_a_rank_that_waits_in_mpi(two_ranks_of_mpi4py):
    program = """
        import ferry
        from mpi4py import MPI
        comm = ferry.Comm(MPI.COMM_WORLD)
        assert comm.rank == 0, "the cause"
        MPI.COMM_WORLD.Barrier()
    """
    status, output = run(program, two_ranks_of_mpi4py)
    assert status != 0 and "uncaught AssertionError: the cause" in output, output


def test_an_exception_before_the_first_comm_ends_the_job(two_ranks_of_mpi4py):
    program = """
        import ferry
        from mpi4py import MPI
        assert MPI.COMM_WORLD.rank == 0, "the cause"
        ferry.Comm(MPI.COMM_WORLD)
    """
    status, output = run(program, two_ranks_of_mpi4py)
    assert status != 0 and "uncaught AssertionError: the cause" in output, output
