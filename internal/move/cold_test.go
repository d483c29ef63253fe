package move_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/elem"
	"github.com/ferrycomm/ferry/internal/mem"
	"github.com/ferrycomm/ferry/internal/move"
	"github.com/ferrycomm/ferry/internal/sys/cache"
	"github.com/ferrycomm/ferry/internal/test/testkit"
	"github.com/ferrycomm/ferry/op"
)

func TestMessagesLargerThanTheCachesArriveWhole(t *testing.T) {
	const count = 7 * 9 * 10240 // values, which each length of run divides
	require.Greater(t, 8*count, cache.Share)
	r := testkit.Seeded(t)
	// runs returns the slots of runs that are a stride apart, in order or shuffled.
	runs := func(first, length, stride int, shuffled bool) (slots []int) {
		order := r.Perm(count / length)
		for i := range count {
			run := i / length
			if shuffled {
				run = order[run]
			}
			slots = append(slots, first+run*stride+i%length)
		}
		return slots
	}
	shapes := [][]int{
		runs(3, count, 0, false), runs(0, 8, 16, false), runs(1, 8, 16, false), runs(0, 1, 2, false), runs(5, 15, 21, false),
		runs(0, 512, 640, false), runs(3, 70, 101, false), runs(0, 1, 2, true), runs(0, 8, 16, true), runs(2, 90, 99, true),
		runs(1, 3, 5, false), runs(0, 3, 6, true), runs(0, 6, 7, false), runs(0, 6, 12, true),
	}
	pathOf := func(values []int64, slots []int, o op.Op) move.Path {
		v := mem.Vector(values)
		return move.Path(nil).Append(move.Classify(slots).Over(&v, 1), o, elem.Int64)
	}
	src, blank := testkit.Random[int64](r, 2*count+8), testkit.Random[int64](r, 2*count+8)
	for i, slots := range shapes {
		for _, pair := range [][2][]int{{slots, shapes[0]}, {shapes[0], slots}, {slots, slots}, {slots, shapes[r.IntN(len(shapes))]}} {
			o, chunk := []op.Op{op.Replace, op.Replace, op.Replace, op.Sum}[r.IntN(4)], []int{count, 32 << 10, 12345}[r.IntN(3)]
			dst, want := slices.Clone(blank), slices.Clone(blank)
			for j, at := range pair[0] {
				if x := src[pair[1][j]]; o == op.Sum {
					want[at] += x
				} else {
					want[at] = x
				}
			}
			var b move.Batch
			to, from := pathOf(dst, pair[0], o), pathOf(src, pair[1], op.Replace)
			for lo := 0; lo < count; lo += chunk {
				b.Add(to, from, 8*lo, 8*min(count, lo+chunk))
			}
			require.True(t, slices.Equal(want, dst), fmt.Sprint("shape ", i, ", ", o, " in chunks of ", chunk))
		}
	}
}

// A message to the rank itself is the one move whose ends may overlap.
func TestALongCopyMayOverlapItself(t *testing.T) {
	values := testkit.Random[int64](testkit.Seeded(t), cache.Share/8+1)
	dst, src, want := mem.Vector(values[1:]), mem.Vector(values[:len(values)-1]), slices.Clone(values[:len(values)-1])
	new(move.Batch).Add(move.PathOf(&dst), move.PathOf(&src), 0, cache.Share)
	require.True(t, slices.Equal(want, values[1:]))
}

func TestBoxesOfManyBlocksArriveWhole(t *testing.T) {
	const side, blocks, volume = 12, 700, 12 * 12 * 12
	r := testkit.Seeded(t)
	// The boxes share no slot of a block, and together are longer than the caches hold.
	boxes := []struct{ start, x, y, z, every int }{
		{0, 2, 12, 10, 1}, {2, 10, 3, 12, 1}, {3*side + 2, 10, 4, 7, 1}, {8*side + 3, 1, 4, 1, 3}, {volume - 1, 1, 1, 1, 100},
	}
	src, blank := testkit.Random[int64](r, blocks*volume), testkit.Random[int64](r, blocks*volume)
	for _, o := range []op.Op{op.Replace, op.Sum} {
		dst, want := slices.Clone(blank), slices.Clone(blank)
		dstView, srcView := mem.Vector(dst), mem.Vector(src)
		var to, from move.Path
		for _, b := range boxes {
			var starts, far []int
			for block := 0; block < blocks; block += b.every {
				starts, far = append(starts, block*volume+b.start), append(far, r.IntN(blocks)*volume)
				for i := range b.x * b.y * b.z {
					at := i%b.x + i/b.x%b.y*side + i/b.x/b.y*side*side
					slot := &want[starts[len(starts)-1]+at]
					if o == op.Replace {
						*slot = 0
					}
					*slot += src[far[len(far)-1]+at]
				}
			}
			dims := []move.Dim{{Extent: b.x, Stride: 1}, {Extent: b.y, Stride: side}, {Extent: b.z, Stride: side * side}}
			to = to.Append(move.Repeat(dims, starts).Over(&dstView, 1), o, elem.Int64)
			from = from.Append(move.Repeat(dims, far).Over(&srcView, 1), op.Replace, elem.Int64)
		}
		require.Greater(t, to.Bytes(), cache.Share)
		for _, chunk := range []int{to.Bytes(), to.Bytes() / 16 * 8, 12345 * 8} {
			copy(dst, blank)
			var b move.Batch
			for lo := 0; lo < to.Bytes(); lo += chunk {
				b.Add(to, from, lo, min(to.Bytes(), lo+chunk))
			}
			require.True(t, slices.Equal(want, dst), "%v in chunks of %d", o, chunk)
		}
	}
}
