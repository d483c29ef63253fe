// Solver is a program for three ranks that links MPI, and starts and ends it
// itself. With the argument "close" it closes its Comms first.
package main

// #include <stdlib.h>
// #include "c/solver.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/op"
)

func init() { runtime.LockOSThread() }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T any](what string, want, got T) {
	if !reflect.DeepEqual(want, got) {
		panic(fmt.Sprintf("%s: %v, but it should be %v", what, got, want))
	}
}

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	worldHandle := C.solver_init()
	halfHandle := C.solver_half()
	bridge := C.solver_bridge(halfHandle)
	expect("below MPI_THREAD_MULTIPLE", 1, C.solver_is_serial())
	C.solver_start_ring(worldHandle)

	_, err := comm.FromMPI(ctx, int(bridge), comm.Options{})
	expect("the intercommunicator is refused", true, errors.Is(err, comm.ErrInvalid))
	world := must(comm.FromMPI(ctx, int(worldHandle), comm.Options{Ranks: -1}))
	half := must(comm.FromMPI(ctx, int(halfHandle), comm.Options{Route: comm.RouteStaged}))
	me := world.Rank()
	expect("the world", []int{0, 1, 2}, must(comm.AllgatherValue(ctx, world, me)))
	expect("the half", [][]int{{2, 0}, {1}}[me%2], must(comm.AllgatherValue(ctx, half, me)))

	waitInOneAdvancesTheOther(ctx, world, half)
	dup, pair := must(world.Dup(ctx)), must(world.Split(ctx, me/2, 0))
	for i, c := range []*comm.Comm{world, dup, half, pair, world.Self()} {
		want := [][]C.int{{6, 6, 6}, {6, 6, 6}, {4, 2, 4}, {3, 3, 3}, {1, 2, 3}}[i][me]
		expect("Ferry's sum", want, must(comm.AllreduceValue(ctx, c, C.int(me+1), op.Sum)))
		expect("MPI's sum", want, C.solver_sum(C.int(must(c.MPIHandle())), C.int(me+1)))
	}
	must(0, comm.Run(ctx, comm.Options{}, func(ctx context.Context, c *comm.Comm) error { return c.Barrier(ctx) }))
	expect("the program's own messages", 1, C.solver_finish_ring(worldHandle))

	if os.Args[1] == "close" {
		must(0, errors.Join(world.Close(), half.Close(), pair.Close()))
		expect("a Comm outlives its parent", 3, must(comm.AllreduceValue(ctx, dup, 1, op.Sum)))
		must(0, dup.Close())
		for range 10 {
			must(0, must(comm.FromMPI(ctx, int(worldHandle), comm.Options{})).Close())
		}
	} else {
		must(comm.Irecv(world, must(buffers.Of(make([]int, 5))), comm.AnySource, 0))
	}
	expect("MPI still works", 3, C.solver_sum(worldHandle, 1))
	C.solver_finalize()

	expect("a Comm ends with MPI", true, errors.Is(world.Barrier(ctx), comm.ErrClosed))
	_, err = comm.FromMPI(ctx, int(worldHandle), comm.Options{})
	expect("FromMPI after MPI_Finalize", true, errors.Is(err, comm.ErrClosed))
	must(0, world.Close())
	expect("Ferry's calls were seen", true, C.solver_calls() > 0)
	expect("calls on other threads", 0, C.solver_stray_calls())
	fmt.Println("solved")
	C.exit(0)
}

// Rank 0 waits in the world for rank 2, which first needs rank 0's long message in the half.
func waitInOneAdvancesTheOther(ctx context.Context, world, half *comm.Comm) {
	want := slices.Repeat([]int{7}, 1<<20)
	var send *comm.Request
	switch world.Rank() {
	case 0:
		send = must(comm.Isend(half, must(buffers.Of(want)), 0, 0))
	case 2:
		got := make([]int, len(want))
		must(comm.Recv(ctx, half, must(buffers.Of(got)), 1, 0))
		expect("the long message arrived", true, slices.Equal(want, got))
	}
	must(0, errors.Join(world.Barrier(ctx), send.Wait(ctx)))
}
