"""Plans: how to make them, and how to run them."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from ctypes import c_int
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array, List, Loan, as_array
from ._comm import Comm
from ._exchange import Exchange, Request, Task
from ._fields import Field, lend
from ._grid import Block, ByAxis, Layout, Patches, by_axis, describe_block
from ._handle import Handle, of_kind
from ._library import lib
from ._streams import Stream
from ._types import DST, SEND_TYPES, SRC, Axes, CHalo, CPlanOptions, Op, SendType, Sized, enum, integer


def _refusing(comm: Comm) -> AbstractContextManager[None]:
    return of_kind("comm", comm, Comm)._refusing()


class Plan(Handle):
    """Edges, each from a source item on one rank to a destination slot on another. A class method makes one.

    Making and running a plan are collective. Slots and ranks count from 0, and a negative rank leaves its item out.
    `send_type` says how messages travel, and is the same on all ranks.
    """

    def __init__(self) -> None:
        raise TypeError("a Plan comes from one of its class methods, such as Plan.from_ids or Plan.halo")

    @classmethod
    def _build(
        cls,
        function: Any,
        comm: Comm,
        counts: Sequence[int],
        lists: Sequence[List],
        send_type: SendType,
        missing: bool = False,
        grids: Sequence[Handle | Sized] = (),
    ) -> "Plan":
        with _refusing(comm):
            options = CPlanOptions(enum("the send type", send_type, SEND_TYPES), bool(missing))
            counts = [integer("a count", count) for count in counts]
        loan = Loan(comm, [as_array(values) for values in lists])
        return cls._make(function, comm, *grids, *counts, *loan.described, options, parent=comm)

    # Sparse exchanges and meshes

    @classmethod
    def from_sends(cls, comm: Comm, dest: List, *, send_type: SendType = "default") -> "Plan":
        """Send item i to rank dest[i]. Items arrive ordered by source rank, and then in the sender's order."""
        return cls._build(lib.ferry_plan_from_sends, comm, [], [dest], send_type)

    @classmethod
    def from_counts(cls, comm: Comm, counts: List, *, send_type: SendType = "default") -> "Plan":
        """Send the first counts[0] items to rank 0, the next counts[1] to rank 1, and so on."""
        return cls._build(lib.ferry_plan_from_counts, comm, [], [counts], send_type)

    @classmethod
    def from_recvs(cls, comm: Comm, num_src: int, owners: List, slots: List, *, send_type: SendType = "default") -> "Plan":
        """Fill slot i from source item slots[i] of rank owners[i]. This rank has num_src source items."""
        return cls._build(lib.ferry_plan_from_recvs, comm, [num_src], [owners, slots], send_type)

    @classmethod
    def from_ids(
        cls, comm: Comm, owned: List, wanted: List, *, allow_missing: bool = False, send_type: SendType = "default"
    ) -> "Plan":
        """Fill slot i from the item with the ID wanted[i], whoever owns it. With `allow_missing`, nobody has to."""
        return cls._build(lib.ferry_plan_from_ids, comm, [], [owned, wanted], send_type, allow_missing)

    @classmethod
    def from_edges(cls, comm: Comm, num_src: int, slots: List, dest: List, *, send_type: SendType = "default") -> "Plan":
        """Send source item slots[i] to rank dest[i], so that one item can go to many ranks."""
        return cls._build(lib.ferry_plan_from_edges, comm, [num_src], [slots, dest], send_type)

    @classmethod
    def from_shared(cls, comm: Comm, ids: List, *, send_type: SendType = "default") -> "Plan":
        """Set each item to the combination of all items with its ID, on any ranks. A negative ID takes no part."""
        return cls._build(lib.ferry_plan_from_shared, comm, [], [ids], send_type)

    @classmethod
    def from_keys(cls, comm: Comm, dest: List, keys: List, *, send_type: SendType = "default") -> "Plan":
        """Send item i to rank dest[i], where items with one key meet in one slot. `keys()` has those of the slots."""
        return cls._build(lib.ferry_plan_from_keys, comm, [], [dest, keys], send_type)

    # Partitions of the ranks' items, joined in rank order

    @classmethod
    def even(cls, comm: Comm, have: int, *, send_type: SendType = "default") -> "Plan":
        """Share out the items evenly, in their order. This rank has `have` of them."""
        return cls._build(lib.ferry_plan_even, comm, [have], [], send_type)

    @classmethod
    def by_count(cls, comm: Comm, have: int, want: int, *, send_type: SendType = "default") -> "Plan":
        """Share out the items in their order, so that this rank gets `want` of them."""
        return cls._build(lib.ferry_plan_by_count, comm, [have, want], [], send_type)

    @classmethod
    def by_weight(cls, comm: Comm, weights: List, *, send_type: SendType = "default") -> "Plan":
        """Share out the items in their order, so that the sums of their integer weights are near equal."""
        return cls._build(lib.ferry_plan_by_weight, comm, [], [weights], send_type)

    @classmethod
    def by_key(cls, comm: Comm, keys: Array, *, send_type: SendType = "default") -> "Plan":
        """Share out the items evenly, in a stable order of keys: numbers of 32 or 64 bits, in the shape (n,) or (n, words).

        All ranks pass one type. A rank with no keys passes an empty array of it, as NumPy makes float64 of an empty list.
        """
        return cls._build(lib.ferry_plan_by_key, comm, [], [keys], send_type)

    @classmethod
    def by_splitter(cls, comm: Comm, keys: Array, splitter: Array, *, send_type: SendType = "default") -> "Plan":
        """Give this rank the keys from its splitter, which is one key, up to the next rank's. They are not sorted."""
        return cls._build(lib.ferry_plan_by_splitter, comm, [], [keys, splitter], send_type)

    @classmethod
    def by_index(cls, comm: Comm, have: int, index: List, *, send_type: SendType = "default") -> "Plan":
        """Fill slot i from the item at position index[i] among those of all ranks."""
        return cls._build(lib.ferry_plan_by_index, comm, [have], [index], send_type)

    # Grids

    @classmethod
    def halo(
        cls,
        comm: Comm,
        layout: Layout,
        width: ByAxis = 1,
        *,
        high: ByAxis | None = None,
        periodic: ByAxis = False,
        corners: bool = False,
        walls: bool = False,
        send_type: SendType = "default",
    ) -> "Plan":
        """Fill the ghosts of a padded block: `width` layers before it, and as many after it unless `high` says otherwise.

        `corners` fills edges and corners too. Ghosts beyond a wall are left alone; `walls` passes them on along the other axes.
        """
        with _refusing(comm):
            ndim = len(of_kind("layout", layout, Layout).shape)
            lists = {"width": width, "high": width if high is None else high, "periodic": periodic}
            halo = CHalo(*(by_axis(what, values, ndim) for what, values in lists.items()), bool(corners), bool(walls))
        return cls._build(lib.ferry_plan_halo, comm, [], [], send_type, grids=[layout, halo])

    @classmethod
    def transpose(cls, comm: Comm, dst: Layout, src: Layout, *, send_type: SendType = "default") -> "Plan":
        """Take an array from one layout to another."""
        with _refusing(comm):
            layouts = [of_kind("dst", dst, Layout), of_kind("src", src, Layout)]
        return cls._build(lib.ferry_plan_transpose, comm, [], [], send_type, grids=layouts)

    @classmethod
    def transpose_blocks(cls, comm: Comm, dst: Block, src: Block, *, send_type: SendType = "default") -> "Plan":
        """Take an array from any block on each rank to any other. Each rank passes its own."""
        with _refusing(comm):
            blocks = [describe_block(dst), describe_block(src)]
        return cls._build(lib.ferry_plan_transpose_blocks, comm, [], [], send_type, grids=blocks)

    @classmethod
    def patch_fill(cls, comm: Comm, patches: Patches, *, send_type: SendType = "default") -> "Plan":
        """Give each ghost the value of the first block that holds its point, if any does."""
        return cls._of_patches(lib.ferry_plan_patch_fill, comm, send_type, patches=patches)

    @classmethod
    def patch_copy(cls, comm: Comm, dst: Patches, src: Patches, *, send_type: SendType = "default") -> "Plan":
        """Give each cell of dst the value of the first block of src that holds its point, if any does."""
        return cls._of_patches(lib.ferry_plan_patch_copy, comm, send_type, dst=dst, src=src)

    @classmethod
    def patch_shared(cls, comm: Comm, patches: Patches, *, send_type: SendType = "default") -> "Plan":
        """Set each cell to the combination of all cells that hold its point."""
        return cls._of_patches(lib.ferry_plan_patch_shared, comm, send_type, patches=patches)

    @classmethod
    def _of_patches(cls, function: Any, comm: Comm, send_type: SendType, **named: Patches) -> "Plan":
        with _refusing(comm):
            sets = [of_kind(what, patches, Patches) for what, patches in named.items()]
        return cls._build(function, comm, [], [], send_type, grids=sets)

    # Plans from plans

    def _derive(self, function: Any, first: Sequence[Any] = (), lists: Sequence[List] = ()) -> "Plan":
        loan = Loan(self, [as_array(values) for values in lists])
        return Plan._make(function, self, *first, *loan.described, parent=self)

    def reverse(self) -> "Plan":
        """Return the same edges, turned round. It is local, and works until this plan is closed."""
        return self._derive(lib.ferry_plan_reverse)

    def then(self, following: "Plan") -> "Plan":
        """Return the work of this plan and then of another, in one exchange."""
        with self._refusing():
            of_kind("following", following, Plan)
        return self._derive(lib.ferry_plan_then, [following])

    def restrict_dst(self, slots: List) -> "Plan":
        """Return only the edges that reach some slots, which count in row-major order."""
        return self._derive(lib.ferry_plan_restrict, [DST], [slots])

    def restrict_src(self, slots: List) -> "Plan":
        """Return only the edges that leave some items, which count in row-major order."""
        return self._derive(lib.ferry_plan_restrict, [SRC], [slots])

    def spread(self) -> "Plan":
        """Return the same edges, each with a destination slot of its own."""
        return self._derive(lib.ferry_plan_spread)

    def expand(self, lengths: List) -> tuple["Plan", NDArray[np.int64]]:
        """Return the plan for items of these lengths, laid end to end, and the lengths that arrive."""
        arrived = np.zeros(math.prod(self.dst_shape), np.int64)
        return self._derive(lib.ferry_plan_expand, [], [arrived, lengths]), arrived

    # Questions, which are local

    def _shape(self, side: int) -> tuple[int, ...]:
        ndim, shape = c_int(), Axes()
        lib.ferry_plan_shape(self, side, ndim, shape)
        return tuple(shape[: ndim.value])

    @property
    def dst_shape(self) -> tuple[int, ...]:
        """The shape that a destination starts with. Its further axes are the values of one item."""
        return self._shape(DST)

    @property
    def src_shape(self) -> tuple[int, ...]:
        """The shape that a source starts with."""
        return self._shape(SRC)

    def _by_slot(self, function: Any) -> NDArray[np.int64]:
        values = np.zeros(self.dst_shape, np.int64)
        function(self, *Loan(self, [values]).described)
        return values

    def degrees(self) -> NDArray[np.int64]:
        """Return the number of edges that reach each destination slot."""
        return self._by_slot(lib.ferry_plan_degrees)

    def keys(self) -> NDArray[np.int64]:
        """Return the key of each destination slot of a plan from `from_keys`. They ascend."""
        return self._by_slot(lib.ferry_plan_keys)

    def __str__(self) -> str:
        return self._describe()

    # Exchanges

    def run(self, dst: Array | Sequence[Field], src: Array = None, op: Op = "replace", *, stream: Stream = None) -> None:
        """Combine the items of src, which is dst by default, into the slots of dst; or do so for a list of Fields.

        The two have one type, and may share memory. A slot that no edge reaches is left alone.
        """
        _loan, fields, count = lend(self, dst, src, op, stream)
        lib.ferry_run_fields(self, fields, count)

    def start(self, dst: Array | Sequence[Field], src: Array = None, op: Op = "replace", *, stream: Stream = None) -> Request:
        """Start what `run` does. A wrong array is an error of the request."""
        return Request._bind(lib.ferry_start_fields, self, *lend(self, dst, src, op, stream))

    def bind(self, dst: Array | Sequence[Field], src: Array = None, op: Op = "replace", *, stream: Stream = None) -> Exchange:
        """Fix the arguments of `run`, for the exchange that a solver repeats. This is the fast path. It moves no data."""
        return Exchange._bind(lib.ferry_bind_fields, self, *lend(self, dst, src, op, stream))

    def task(self, dst: Array | Sequence[Field], src: Array = None, op: Op = "replace", *, stream: Stream = None) -> Task:
        """Make a task of what `run` does. On a GPU, the arrays are in device or pinned memory."""
        return Task._bind(lib.ferry_make_task_fields, self, *lend(self, dst, src, op, stream))
