package main

import (
	"flag"
	"fmt"

	"github.com/ferrycomm/ferry/examples/internal/grid"
)

type options struct {
	shape grid.Shape
	rows  int
}

func (o *options) Define(f *flag.FlagSet) {
	o.shape = grid.Shape{64, 48, 40}
	f.Var(&o.shape, "shape", "`points` along x, y and z, or one number for all three")
	f.IntVar(&o.rows, "rows", 0, "rows in the grid of ranks; without it, the grid whose transposes time fastest")
}

func (o *options) Check(*flag.FlagSet) error {
	if o.rows < 0 {
		return fmt.Errorf("-rows is %d, but must not be negative", o.rows)
	}
	return nil
}
