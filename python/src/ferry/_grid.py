"""Global arrays, cut into blocks. Everything here is by global axis; only a rank's own array is in memory order."""

from collections.abc import Iterable, Sequence
from ctypes import c_int, c_int64
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._errors import InvalidError
from ._handle import Handle
from ._library import lib
from ._types import MAX_AXES, Axes, CBlock, integer

# One value for all axes, or one for each.
ByAxis: TypeAlias = int | Sequence[int]


def by_axis(what: str, values: ByAxis, ndim: int) -> tuple[int, ...]:
    """Return a value for each axis. The library reads that many, so it cannot tell if some are missing."""
    given = np.asarray(values)
    if given.ndim > 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(f"{what} is {values!r}, but must be an integer, or one for each axis")
    each = given.tolist()
    if not isinstance(each, list):
        return (each,) * ndim
    if len(each) != ndim:
        raise InvalidError(f"{what} has {len(each)} values, but there are {ndim} axes")
    return tuple(each)


def _int64s(values: Iterable[int]) -> Any:
    listed = [integer("a number", value) for value in values]
    return (c_int64 * len(listed))(*listed)


class Block(NamedTuple):
    """A box of a global array. `order` lists its axes from slowest to fastest in memory, by default 0, 1, 2..."""

    start: Sequence[int]
    extent: Sequence[int]
    order: Sequence[int] | None = None

    @property
    def slices(self) -> tuple[slice, ...]:
        """The index of this box in the global array."""
        return tuple(slice(start, start + extent) for start, extent in zip(self.start, self.extent, strict=True))


def describe_block(block: Block) -> CBlock:
    """Return a block's ferry_block."""
    ndim = len(block.start)
    lists = {"start": block.start, "extent": block.extent, "order": 0 if block.order is None else block.order}
    return CBlock(ndim, *(by_axis(what, values, ndim)[:MAX_AXES] for what, values in lists.items()))


class Layout(Handle):
    """A global array that is cut into one block for each of a number of ranks, which count row-major over the blocks.

    `parts` has the number of blocks along each axis; where that is 0, Ferry picks it for the least surface. `order` lists the
    axes from slowest to fastest in memory. `cuts` lists for each axis where its parts start, in place of `parts`.
    """

    def __init__(
        self,
        shape: Sequence[int],
        ranks: int,
        *,
        parts: ByAxis = 0,
        order: Sequence[int] | None = None,
        cuts: Sequence[Sequence[int]] | None = None,
    ) -> None:
        ndim = len(shape)
        if cuts is not None and np.any(parts):
            raise InvalidError("a layout takes parts or cuts, but not both")
        counts = by_axis("parts", parts, ndim) if cuts is None else by_axis("cuts", [len(axis) for axis in cuts], ndim)
        axes = None if order is None else _int64s(by_axis("order", order, ndim))
        starts = None if cuts is None else _int64s(start for axis in cuts for start in axis)
        self._take(lib.ferry_layout_create, ndim, _int64s(shape), _int64s(counts), axes, starts, integer("ranks", ranks, 32))

    def _shape_and_parts(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        ndim, shape, parts = c_int(), Axes(), Axes()
        lib.ferry_layout_shape(self, ndim, shape, parts)
        return tuple(shape[: ndim.value]), tuple(parts[: ndim.value])

    @property
    def shape(self) -> tuple[int, ...]:
        """The global extents."""
        return self._shape_and_parts()[0]

    @property
    def parts(self) -> tuple[int, ...]:
        """The number of blocks along each axis."""
        return self._shape_and_parts()[1]

    def block(self, rank: int) -> Block:
        """Return a rank's block."""
        block = CBlock()
        lib.ferry_layout_block(self, integer("the rank", rank, 32), block)
        return Block(*(tuple(values[: block.ndim]) for values in (block.start, block.extent, block.order)))

    def staggered(self, flags: ByAxis) -> "Layout":
        """Return the layout of a field that has one point more along each axis whose flag is true."""
        return Layout._make(lib.ferry_layout_staggered, self, _int64s(by_axis("flags", flags, len(self.shape))))

    def coarsened(self, factors: ByAxis) -> "Layout":
        """Return the layout of a coarser grid, whose blocks line up with these."""
        return Layout._make(lib.ferry_layout_coarsened, self, _int64s(by_axis("factors", factors, len(self.shape))))

    def __str__(self) -> str:
        return self._describe()


class Patches(Handle):
    """A global array that is kept as blocks, of which `ranks` has the owners. They may leave gaps, and overlap.

    A rank keeps its blocks end to end in one vector, each row-major and with `ghosts` layers on each side.
    """

    def __init__(
        self, shape: Sequence[int], blocks: Sequence[Block], ranks: Sequence[int], *, periodic: ByAxis = False, ghosts: ByAxis = 0
    ) -> None:
        ndim = len(shape)
        if len(ranks) != len(blocks):
            raise InvalidError(f"there are {len(blocks)} blocks, but {len(ranks)} ranks for them")
        self._ranks = list(ranks)
        self._take(
            lib.ferry_patches_create,
            ndim,
            _int64s(shape),
            _int64s(by_axis("periodic", periodic, ndim)),
            _int64s(by_axis("ghosts", ghosts, ndim)),
            len(blocks),
            _int64s(value for block in blocks for value in by_axis("a block's start", block.start, ndim)),
            _int64s(value for block in blocks for value in by_axis("a block's extent", block.extent, ndim)),
            _int64s(ranks),
        )

    def length(self, rank: int) -> int:
        """Return the length of a rank's vector."""
        length = c_int64()
        lib.ferry_patches_offsets(self, integer("the rank", rank, 32), length, None)
        return length.value

    def offsets(self, rank: int) -> list[int]:
        """Return where each of a rank's blocks starts in its vector."""
        offsets = (c_int64 * len(self._ranks))()
        lib.ferry_patches_offsets(self, integer("the rank", rank, 32), c_int64(), offsets)
        return offsets[: self._ranks.count(rank)]
