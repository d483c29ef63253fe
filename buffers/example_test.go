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
