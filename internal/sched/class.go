package sched

import (
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/mem"
)

// Class is the set of spaces that some views are in.
type Class uint8

// Mapped is in a class that has device memory which peer access does not cover.
const Mapped Class = 1 << 7

// ClassIn returns the class of one space.
func ClassIn(s gpu.Space) Class { return 1 << s }

// ClassOf returns the class of a view.
func ClassOf(v *mem.View) Class {
	if v.Block.Mapped {
		return ClassIn(v.Block.Space) | Mapped
	}
	return ClassIn(v.Block.Space)
}

// Has reports whether some of the views are in a space.
func (c Class) Has(s gpu.Space) bool { return c&ClassIn(s) != 0 }

// OnDevice reports whether all of them are in device memory.
func (c Class) OnDevice() bool { return c&^Mapped == ClassIn(gpu.OnDevice) }

// Streamed reports whether work on a stream can touch them.
func (c Class) Streamed() bool { return c.Has(gpu.Pinned) || c.Has(gpu.OnDevice) }
