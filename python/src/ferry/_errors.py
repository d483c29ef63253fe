"""The exceptions, one for each ferry_code."""


class Error(Exception):
    """A failure of Ferry's. `rank` is the rank at fault, in the Comm of the call, or None if there is none."""

    rank: int | None = None


class InvalidError(Error, ValueError):
    """An argument is wrong."""


class ClosedError(Error):
    """Something was used after this rank, or a peer, had closed it."""


class MismatchError(Error):
    """Ranks disagree on a call, a type or a size, or one has given a call up."""


class ManagedMemoryError(Error):
    """An array is in managed (UVM) memory."""


class NoMemoryError(Error, MemoryError):
    """An allocation failed."""


class NoGPUError(Error):
    """There is no CUDA driver, or no such GPU."""


class RouteError(Error):
    """The forced route cannot work."""


class AbortedError(Error):
    """Another rank has failed."""


class TimedOutError(Error, TimeoutError):
    """A wait has outlasted the environment's FERRY_TIMEOUT."""


class UnsupportedError(Error):
    """This process cannot do that."""


def reason(error: Exception) -> bytes:
    """Return what the library is to tell the peers of an error in this rank's arguments."""
    return (str(error) or repr(error)).encode(errors="replace")


BY_CODE: dict[int, type[Error]] = {
    1: InvalidError,
    2: ClosedError,
    3: MismatchError,
    4: ManagedMemoryError,
    5: NoMemoryError,
    6: NoGPUError,
    7: RouteError,
    8: AbortedError,
    9: TimedOutError,
    11: UnsupportedError,
}
