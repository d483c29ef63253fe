package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/device"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
)

func printGPU(_ context.Context, c *comm.Comm) error {
	fmt.Printf("rank %d of %d has GPU %d\n", c.Rank(), c.Size(), c.Stream().Device().Ordinal())
	return nil
}

func gpus() error { return comm.Run(ctx, comm.Options{}, printGPU) }

// ownStream gives each rank the GPU after the one that it would get.
func ownStream() error {
	return comm.Run(ctx, comm.Options{Stream: func(localRank int) (*device.Stream, error) {
		fmt.Println("asked for a stream")
		return must(device.Open(localRank + 1)).NewStream()
	}}, printGPU)
}

// parts joins, with an MPI of its own, a part of the world, the world backwards, and the part again.
func parts() error {
	lib := must(mpi.Load())
	must(0, lib.Init(mpi.Setup{}))
	world := lib.World()
	rank := must(world.Rank())
	var ordinals []int
	for _, split := range [][2]int{{rank / 2, rank}, {0, -rank}, {rank / 2, rank}} {
		part, _, err := world.Split(split[0], split[1])
		c := must(comm.FromMPI(ctx, must(part, err).C2F(), comm.Options{}))
		ordinals = append(ordinals, c.Stream().Device().Ordinal())
		must(0, errors.Join(c.Close(), part.Free()))
	}
	fmt.Printf("process %d has GPUs %v\n", rank, ordinals)
	return lib.Finalize()
}
