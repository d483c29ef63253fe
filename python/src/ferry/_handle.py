"""The life of a handle, and of the arrays that it uses."""

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from ctypes import c_char_p, c_void_p
from typing import Any, TypeVar

from . import _streams
from ._errors import Error, reason
from ._library import ask, lib

H = TypeVar("H", bound="Handle")

_lock = threading.RLock()
# What each handle keeps alive. Rounds, graphs and peers may use arrays for a while after their handle is closed.
_open: dict[int, object] = {}
_closed: dict[int, object] = {}
# The collector runs at any time, even within a wait or a capture, so it only lists the handles that are to be closed.
_dropped: deque[int] = deque()


def _close(handle: int) -> None:
    with _lock:
        kept = _open.pop(handle, None)
        if kept is not None:
            _closed[handle] = kept
        lib.ferry_close(handle)


def tidy() -> None:
    """Close the handles that nothing can reach, and let go of the arrays that Ferry is done with."""
    with _lock:
        while _dropped:
            with contextlib.suppress(Error):  # which is not this call's
                _close(_dropped.popleft())
        for handle in [handle for handle in _closed if not ask(lib.ferry_in_use, handle)]:
            _closed.pop(handle, None)


def close_all() -> None:
    """Close every handle, from the newest on."""
    with _lock:
        _dropped.extend(reversed(_open))
        tidy()


def of_kind(what: str, value: object, kind: type[H]) -> H:
    """Return an argument that must be of one class. ctypes would take a str or an int for a handle too."""
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a ferry.{kind.__name__}, but has the type {type(value).__name__}")
    return value


class Handle:
    """An object of the library. It is a context manager, and is closed in time once nothing can reach it."""

    _as_parameter_: c_void_p
    _stream: int | None = None

    def _take(self: H, function: Any, *arguments: Any, parent: object = None, arrays: object = None) -> H:
        """Take the handle that a function stores through its last parameter. Its parent must not be collected before it."""
        tidy()
        self._as_parameter_ = c_void_p()
        self._parent = parent
        function(*arguments, self._as_parameter_)
        if handle := self._as_parameter_.value:
            with _lock:
                _open[handle] = arrays
            weakref.finalize(self, _dropped.append, handle)
        return self

    @classmethod
    def _make(cls: type[H], function: Any, *arguments: Any, parent: object = None, arrays: object = None) -> H:
        return cls.__new__(cls)._take(function, *arguments, parent=parent, arrays=arrays)

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        """Have an error in reading the arguments for a new plan or Comm, of this Comm or plan, fail the call on all ranks."""
        try:
            yield
        except Exception as error:
            lib.ferry_refuse(self, reason(error))

    def _use(self, stream: _streams.Stream) -> None:
        """Order the next calls with a stream."""
        address = _streams.address(stream)
        if address != self._stream:
            lib.ferry_set_stream(self, address)
            self._stream = address

    def _describe(self) -> str:
        text = c_char_p()
        lib.ferry_describe(self, text)
        return (text.value or b"").decode()

    def close(self) -> None:
        """Release it. This never waits for a peer, and can be repeated."""
        _close(self._as_parameter_.value or 0)
        tidy()

    def __enter__(self: H) -> H:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} belongs to its process, and cannot be copied or pickled")
