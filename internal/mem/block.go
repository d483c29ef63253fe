// Package mem is the untyped view, and the ownership of the memory under it.
package mem

import (
	"errors"
	"fmt"

	"github.com/ferrycomm/ferry/internal/fault"
	"github.com/ferrycomm/ferry/internal/gpu"
	"github.com/ferrycomm/ferry/internal/gpu/driver"
)

// Block is the memory that all slices of a view share.
type Block struct {
	Addr  gpu.Addr
	Space gpu.Space
	// Ctx is the context of device memory, and of pinned memory that Ferry allocated.
	Ctx *gpu.Context
	// Mapped is that of its driver.Allocation.
	Mapped bool

	life gpu.Life
	free func() error // nil if others own the memory
}

var errFreed = fault.New(fault.ErrClosed, "the view's memory was freed")

// Allocate returns a zeroed block, which on the device is zero in the order of s.
// On the CPU every space is Host.
func Allocate(s *gpu.Stream, space gpu.Space, bytes int) (*Block, error) {
	if err := s.Hold(); err != nil {
		return nil, err
	}
	defer s.Release()
	if err := s.Uncaptured(); err != nil {
		return nil, err
	}
	ctx := s.Context()
	if ctx == nil || space == gpu.Host {
		ctx, space = nil, gpu.Host
	}
	b := &Block{Space: space, Ctx: ctx, free: func() error { return nil }}
	if bytes == 0 {
		return b, nil
	}
	ctx.Reap()
	addr, err := ctx.Allocate(space, bytes)
	if err != nil {
		return nil, err
	}
	ctx.Retain()
	b.Addr, b.free = addr, func() error { return errors.Join(ctx.Deallocate(space, addr), ctx.Release()) }
	if space == gpu.Pinned {
		clear(addr.Bytes(bytes))
	}
	if space == gpu.OnDevice {
		if err := ctx.Zero(s.Handle(), addr.Dev, bytes); err != nil {
			return nil, errors.Join(err, b.Free())
		}
	}
	return b, nil
}

// OfHost returns a block over memory that the host can address and others own.
func OfHost(addr gpu.Addr, bytes int) (*Block, error) {
	if addr.Host == nil {
		return new(Block), nil
	}
	a, err := gpu.Classify(addr.Number())
	if err != nil {
		return nil, err
	}
	return ofHost(addr, bytes, a)
}

func ofHost(addr gpu.Addr, bytes int, a driver.Allocation) (*Block, error) {
	switch {
	case a.Memory == driver.Managed:
		return nil, fault.ErrManaged
	case a.Memory == driver.Device:
		return nil, fault.Invalid("the slice lies over device memory: use Wrap")
	case a.Memory == driver.Pinned && fits(a, addr.Number(), bytes) == nil:
		return &Block{Addr: gpu.Addr{Host: addr.Host, Dev: a.Dev}, Space: gpu.Pinned}, nil
	}
	return &Block{Addr: addr}, nil
}

// OfDevice returns a block over device memory that others own.
func OfDevice(d *gpu.Device, addr uintptr, bytes, align int) (*Block, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	ctx := d.Context()
	classify := gpu.Classify
	if ctx != nil {
		classify = ctx.Driver.Classify
	}
	a, err := classify(addr)
	switch {
	case err != nil:
		return nil, err
	case a.Memory == driver.Managed:
		return nil, fault.ErrManaged
	case ctx == nil:
		return nil, fault.Invalid("the device is the CPU: use Of for host memory")
	case bytes == 0:
		return &Block{Space: gpu.OnDevice, Ctx: ctx}, nil
	case a.Memory != driver.Device:
		return nil, fault.Invalid("%#x is not device memory: use Of for host and pinned memory", addr)
	case a.Ordinal != ctx.Info.Ordinal:
		return nil, fault.Invalid("%#x is on GPU %d, but the device is GPU %d", addr, a.Ordinal, ctx.Info.Ordinal)
	case a.Context != 0 && a.Context != ctx.Info.Handle:
		return nil, fault.Invalid("%#x belongs to another context: adopt that one as the device", addr)
	case addr%uintptr(align) != 0:
		return nil, fault.Invalid("%#x is not aligned to the %d bytes that the element type needs", addr, align)
	}
	if err := fits(a, addr, bytes); err != nil {
		return nil, fault.Invalid("%w", err)
	}
	return &Block{Addr: gpu.Addr{Dev: addr}, Space: gpu.OnDevice, Ctx: ctx, Mapped: a.Mapped}, nil
}

func fits(a driver.Allocation, addr uintptr, bytes int) error {
	if left := a.Size - int(addr-a.Start); bytes > left {
		return fmt.Errorf("the shape needs %d bytes, but the allocation ends %d bytes after %#x", bytes, left, addr)
	}
	return nil
}

// OnFree has a block that others own counted as one of Ferry's: after Free, the last release calls f.
func (b *Block) OnFree(f func()) {
	b.free = func() error {
		f()
		return nil
	}
}

// Hold keeps the memory until Release, or reports that it was freed.
func (b *Block) Hold() error {
	if b.free != nil && !b.life.Hold() {
		return errFreed
	}
	return nil
}

// Lent returns the same memory as a block that others own, for a caller that holds it. Free does not touch that.
func (b *Block) Lent() *Block {
	return &Block{Addr: b.Addr, Space: b.Space, Ctx: b.Ctx, Mapped: b.Mapped}
}

// Check reports whether Free was called on a block that is held.
func (b *Block) Check() error {
	if b.life.Closed() {
		return errFreed
	}
	return nil
}

// Release undoes Hold.
func (b *Block) Release() {
	if b.free != nil && b.life.Release() {
		_ = b.free() // its Free has returned, so there is nobody to tell
	}
}

// Free frees memory that Ferry allocated, as soon as nothing holds it.
func (b *Block) Free() error {
	if b.free == nil || b.life.Closed() {
		return nil
	}
	b.Ctx.Reap() // drops the holds of exchanges whose kernels have finished
	if b.life.Close() {
		return b.free()
	}
	return nil
}
