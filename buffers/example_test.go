package buffers_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/device"
)

// A slice of a view shares its memory, as a slice of a slice does.
func ExampleView_Slice() {
	grid, _ := buffers.Of(make([]float64, 6*8), 6, 8)
	interior := grid.Slice(0, 1, 5).Slice(1, 1, 7)
	fmt.Println(interior, interior.Strides(), interior.IsContiguous())
	// Output: host float64[4 6] [8 1] false
}

// Copying from a permuted view transposes. With a GPU's stream, a kernel does it.
func ExampleCopy() {
	s, _ := device.CPU().NewStream()
	matrix, _ := buffers.Upload(s, []int{1, 2, 3, 4, 5, 6}, 2, 3)
	transposed, _ := buffers.New[int](s, 3, 2)

	if err := buffers.Copy(s, transposed, matrix.Permute(1, 0)); err != nil {
		fmt.Println(err)
	}
	values, err := buffers.Download(context.Background(), s, transposed)
	fmt.Println(values, errors.Join(err, matrix.Free(), transposed.Free()))
	// Output: [1 4 2 5 3 6] <nil>
}

// A view of a slice is the slice itself. Here it holds two vectors one after the
// other, and a plan would take them as three items of two values.
func ExampleOf() {
	data := []int{1, 2, 3, 10, 20, 30}
	vectors, _ := buffers.Of(data, 2, 3)
	items := vectors.Permute(1, 0)
	data[5] = -1

	s, _ := device.CPU().NewStream()
	last, err := buffers.Download(context.Background(), s, items.Index(0, 2))
	fmt.Println(items.Shape(), last, err)
	// Output: [3 2] [3 -1] <nil>
}

// The real parts of complex numbers, with no copy.
func ExampleReinterpret() {
	z, _ := buffers.Of([]complex128{1 + 2i, 3 + 4i})
	parts, _ := buffers.Reinterpret[float64](z, 2, 2)

	s, _ := device.CPU().NewStream()
	fmt.Println(buffers.Download(context.Background(), s, parts.Index(1, 0)))
	// Output: [1 3] <nil>
}

// A mirror brings a view to the host again and again, without allocating.
func ExampleMirror() {
	s, _ := device.CPU().NewStream()
	field, _ := buffers.Upload(s, []float32{1, 2, 3})
	mirror, _ := buffers.Mirror(s, field)

	err := buffers.Copy(s, mirror, field)
	values, _ := mirror.Data()
	fmt.Println(values, err)
	fmt.Println(errors.Join(field.Free(), mirror.Free()))
	// Output:
	// [1 2 3] <nil>
	// <nil>
}

// Scratch views in a loop come from a pool, so a GPU need not wait for each Free.
func ExamplePool() {
	s, _ := device.CPU().NewStream()
	pool, _ := buffers.NewPool(s)
	for step := range 2 {
		scratch, err := buffers.Get[float64](pool, 100+step, 3)
		fmt.Println(scratch, errors.Join(err, scratch.Free()))
	}
	fmt.Println(pool.Close())
	// Output:
	// host float64[100 3] <nil>
	// host float64[101 3] <nil>
	// <nil>
}

// A column-major 2 x 3 matrix whose columns are padded to 3 elements.
func ExampleOfStrided() {
	s, _ := device.CPU().NewStream()
	matrix, _ := buffers.OfStrided([]int{11, 21, 0, 12, 22, 0, 13, 23}, []int{2, 3}, []int{1, 3})
	fmt.Println(buffers.Download(context.Background(), s, matrix))
	// Output: [11 12 13 21 22 23] <nil>
}

// A solver's own array on a GPU has 100 rows of 60 values, at a pitch of 64.
func ExampleWrapStrided() {
	d, err := device.Open(0)
	if err != nil {
		fmt.Println(err)
		return
	}
	s, _ := d.NewStream()
	theirs, _ := buffers.New[float64](s, 100*64)
	rows, err := buffers.WrapStrided[float64](d, theirs.Addr(), []int{100, 60}, []int{64, 1})
	fmt.Println(rows, rows.Strides(), errors.Join(err, theirs.Free(), s.Close(), d.Close()))
}
