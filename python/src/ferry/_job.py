"""How a job ends: in order, or at once."""

import atexit
import contextlib
import functools
import os
import sys
from types import TracebackType

from ._errors import Error
from ._handle import close_all
from ._library import lib


def abort(message: str) -> None:
    """Print a message and end every rank of the job, with the exit status 1."""
    for output in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            output.flush()
    lib.ferry_abort(message.encode(errors="replace"))


def finalize() -> None:
    """Close everything, and finalise MPI if `Comm.world` started it. It is collective, and runs by itself at exit."""
    close_all()
    lib.ferry_finalize()


def _abort_for(error: BaseException) -> None:
    abort(f"uncaught {type(error).__name__}: {error}".removesuffix(": "))


@functools.cache
def abort_on_uncaught_exceptions() -> None:
    """Keep a rank that dies of an exception from waiting, at its exit, for ranks that wait for it."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        try:
            report(kind, error, traceback)
        finally:
            _abort_for(error)

    sys.excepthook = hook


def _has_peers() -> bool:
    if abort_on_uncaught_exceptions.cache_info().currsize:
        return True
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1


def _died() -> bool:
    """Say whether an exception has left the program's outermost frame. The hook may have been replaced, or not yet set."""
    traceback = getattr(sys, "last_traceback", None)
    return traceback is not None and traceback.tb_frame.f_back is None and not hasattr(sys, "ps1")


def _at_exit(process: int) -> None:
    if os.getpid() != process:  # the child of a fork is no rank
        return
    if _died() and sys.last_value is not None and _has_peers():
        _abort_for(sys.last_value)
    try:
        finalize()
    except Error as error:  # Python would print it, and exit with 0
        abort(str(error))


atexit.register(_at_exit, os.getpid())
