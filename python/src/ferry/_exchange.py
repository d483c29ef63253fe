"""Operations that outlive the call that makes them. Each keeps its arrays alive for as long as Ferry uses them."""

from typing import Any, NamedTuple, TypeVar

from ._arrays import Loan
from ._handle import Handle
from ._library import ask, lib
from ._streams import Source, Stream, default
from ._types import DST, ROUTES, SRC, CMessage

B = TypeVar("B", bound="Bound")


class Bound(Handle):
    """An operation on fixed arrays. Its rounds pass the handle itself, which ctypes is slow to find in an object."""

    _source: Source

    @classmethod
    def _bind(cls: type[B], function: Any, owner: Handle, loan: Loan, *arguments: Any) -> B:
        bound = cls._make(function, owner, *arguments, parent=owner, arrays=loan.kept)
        bound._source = loan.source
        return bound

    def _follow(self, stream: Stream) -> None:
        if stream is not None:
            self._use(stream)
        elif self._source is not default or self._stream != 0:  # which spares a round on the host three calls
            self._use(self._source())


class Request(Bound):
    """An operation that has started. It stays with the stream that it started on."""

    def wait(self) -> None:
        """Wait for its end. This can be repeated, also after Ctrl-C."""
        lib.ferry_request_wait(self)

    def test(self) -> bool:
        """Say whether it has ended."""
        return bool(ask(lib.ferry_request_test, self))


class Message(NamedTuple):
    """One message of each round, or a rank's copy to itself: the rank at the other end, its size, its route and why."""

    rank: int
    bytes: int
    route: str
    reason: str


class Exchange(Bound):
    """A plan that is bound to arrays, from `Plan.bind`. Its `str` has the route of each message.

    A call is ordered with its `stream`, else with that of the bind, else with the one that is current in the arrays' library.
    """

    def run(self, *, stream: Stream = None) -> None:
        """Run one round. It is collective."""
        self._follow(stream)
        lib.ferry_exchange_run(self._as_parameter_)

    def start(self, *, stream: Stream = None) -> None:
        """Start a round. It is collective. Until the round has ended, leave alone the slots that are on edges."""
        self._follow(stream)
        lib.ferry_exchange_start(self._as_parameter_)

    def wait(self, *, stream: Stream = None) -> None:
        """Wait for the round's end. This can be repeated after Ctrl-C."""
        self._follow(stream)
        lib.ferry_exchange_wait(self._as_parameter_)

    def test(self, *, stream: Stream = None) -> bool:
        """Say whether the round has ended."""
        self._follow(stream)
        return bool(ask(lib.ferry_exchange_test, self))

    @property
    def sends(self) -> list[Message]:
        """The messages that leave this rank."""
        return self._messages(SRC)

    @property
    def recvs(self) -> list[Message]:
        """The messages that reach this rank."""
        return self._messages(DST)

    def _messages(self, side: int) -> list[Message]:
        found, message = [], CMessage()
        for index in range(ask(lib.ferry_exchange_messages, self, side)):
            lib.ferry_exchange_message(self, side, index, message)
            found.append(Message(message.rank, message.bytes, ROUTES[message.route], message.reason.decode()))
        return found

    def __str__(self) -> str:
        return self._describe()


class Task(Bound):
    """An exchange or a reduction that a stream runs as it runs a kernel, so that a graph can capture it.

    Ranks queue the tasks that they share in one order. On the CPU a round runs at once. Streams are as for an Exchange.
    """

    def enqueue(self, *, stream: Stream = None) -> None:
        """Queue one round. It is collective."""
        self._follow(stream)
        lib.ferry_task_enqueue(self._as_parameter_)

    def enqueue_start(self, *, stream: Stream = None) -> None:
        """Queue the start of a round. It is collective. Kernels that are queued next overlap the round."""
        self._follow(stream)
        lib.ferry_task_enqueue_start(self._as_parameter_)

    def enqueue_wait(self, *, stream: Stream = None) -> None:
        """Have the stream, not the host, wait for that round."""
        self._follow(stream)
        lib.ferry_task_enqueue_wait(self._as_parameter_)

    def sync(self, *, stream: Stream = None) -> None:
        """Wait for the stream, and raise the failure of any task on it."""
        self._follow(stream)
        lib.ferry_sync(self)

    def check(self) -> None:
        """Raise the task's failure, if it has any. Call this after waiting for the stream by other means than `sync`."""
        lib.ferry_task_status(self)

    def __str__(self) -> str:
        return self._describe()
