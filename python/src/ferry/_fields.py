"""The pairs of arrays that travel in one exchange."""

from collections.abc import Sequence
from ctypes import pointer
from dataclasses import dataclass
from typing import Any

from ._arrays import Array, Loan, require_alike
from ._handle import Handle
from ._streams import Stream
from ._types import CField, Op


@dataclass(frozen=True, eq=False)
class Field:
    """One of several pairs of arrays that travel in the same messages.

    The items of `src`, which is `dst` by default, combine by `op` into the slots of `dst`. With `narrow`, float64 and
    complex128 travel at half their width. `on` is another plan of the same Comm, which this field follows. `fetched` gets,
    for each source item, what its slot held just before it arrived.
    """

    dst: Array
    src: Array = None
    op: Op = "replace"
    narrow: bool = False
    on: Handle | None = None
    fetched: Array = None


def lend(plan: Handle, dst: Array | Sequence[Field], src: Array, op: Op, stream: Stream) -> tuple[Loan, Any, int]:
    """Return the loan of a call's one pair or list of Fields, with an array of ferry_field and its length."""
    if isinstance(dst, Field):
        dst = [dst]
    if not isinstance(dst, list | tuple) or not all(isinstance(field, Field) for field in dst):
        fields: Sequence[Field] = [Field(dst, src, op)]
    elif src is not None or op != "replace":
        fields = [Field(TypeError("each Field has its own src and op, so the call takes none"))]
    else:
        fields = dst

    arrays = []
    for field in fields:
        wrong = field.on is not None and not isinstance(field.on, type(plan))
        first = TypeError(f"on must be a ferry.Plan, but has the type {type(field.on).__name__}") if wrong else field.dst
        arrays += [first] + [array for array in (field.src, field.fetched) if array is not None]
    loan = Loan(plan, arrays, stream, [field.op for field in fields])
    described = iter(loan.described)
    structs = []
    for field, code in zip(fields, loan.ops, strict=True):
        to = next(described)
        source = to if field.src is None else next(described)
        fetched = None if field.fetched is None else next(described)
        require_alike(to, source, fetched or to)
        on = field.on._as_parameter_ if isinstance(field.on, Handle) else None
        structs.append(CField(pointer(to), pointer(source), code, bool(field.narrow), on, fetched and pointer(fetched)))
    return loan, (CField * len(structs))(*structs), len(structs)
