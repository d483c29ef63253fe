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


@functools.cache
def abort_on_uncaught_exceptions() -> None:
    """Keep a rank that dies of an exception from waiting, at its exit, for ranks that wait for it."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        try:
            report(kind, error, traceback)
        finally:
            abort(f"uncaught {kind.__name__}: {error}".removesuffix(": "))

    sys.excepthook = hook


def _at_exit(process: int) -> None:
    if os.getpid() != process:  # the child of a fork is no rank
        return
    try:
        finalize()
    except Error as error:  # Python would print it, and exit with 0
        abort(str(error))


atexit.register(_at_exit, os.getpid())
