package mpi

import (
	"errors"
	"fmt"
	"math"
)

// C2F returns the integer that stands for c in Fortran and other bindings, as MPI_Comm_c2f does.
// It may be negative. It is -1, which is no communicator, if MPI is not running.
func (c Comm) C2F() int {
	l := c.lib
	locked, err := l.enter(fnCommSize)
	if err != nil {
		return -1
	}
	defer l.leave(locked)
	if l.toInt == 0 {
		return cInt(c.handle)
	}
	return cInt(invoke(newFrame(l.toInt, 0, c.handle)).value)
}

// CommF2C returns the communicator that an integer from MPI_Comm_c2f stands for. It fails for
// MPI_COMM_NULL and, as far as can be told, for an integer that stands for none.
func (l *Library) CommF2C(handle int) (Comm, error) {
	switch {
	case l.Finalized():
		return Comm{}, fmt.Errorf("mpi: MPI_Comm_f2c: %w", errFinalized)
	case !l.Initialized():
		return Comm{}, fmt.Errorf("mpi: MPI_Comm_f2c: %w", errNotInitialized)
	}
	switch handle {
	case l.World().C2F():
		return l.World(), nil
	case l.Self().C2F():
		return l.Self(), nil
	case Comm{lib: l, handle: l.handles.commNull}.C2F():
		return Comm{}, fmt.Errorf("mpi: MPI_Comm_f2c: handle %d is MPI_COMM_NULL", handle)
	}
	c, ok := l.convert(handle)
	if !ok {
		return Comm{}, fmt.Errorf("mpi: MPI_Comm_f2c: handle %d is not a communicator of %s", handle, l.name)
	}
	if err := c.probe(); err != nil {
		return Comm{}, fmt.Errorf("mpi: MPI_Comm_f2c: handle %d is not a communicator of %s: %w", handle, l.name, err)
	}
	return c, nil
}

// convert converts the handle of a communicator that is not predefined.
func (l *Library) convert(handle int) (Comm, bool) {
	if !l.plausible(handle) {
		return Comm{}, false
	}
	if l.fromInt == 0 {
		return Comm{lib: l, handle: uintptr(uint32(handle))}, true
	}
	locked, err := l.enter(fnCommSize)
	if err != nil {
		return Comm{}, false
	}
	defer l.leave(locked)
	c := Comm{lib: l, handle: invoke(newFrame(l.fromInt, 0, uintptr(handle))).value}
	return c, c.handle != 0 && c.handle != l.handles.commNull // Open MPI gives 0 for garbage
}

// plausible screens out the integers that the library would follow without a check.
func (l *Library) plausible(handle int) bool {
	// An MPICH handle has two bits for where the object is stored, four for its kind, and an index.
	const (
		directComm   = 0x84000000 >> 26 // in a static array, of 8 in the usual build
		indirectComm = 0xc4000000 >> 26 // in blocks that MPICH does check
		maxDirect    = 64
		indexMask    = 1<<26 - 1
	)
	// The standard ABI reserves the integers below this for predefined handles.
	const reserved = 4096

	switch bits := uint32(handle); {
	case handle < math.MinInt32 || handle > math.MaxInt32:
		return false
	case l.family == MPICH:
		return bits>>26 == indirectComm || bits>>26 == directComm && bits&indexMask < maxDirect
	default:
		return l.abi != Standard || bits >= reserved
	}
}

// probe asks MPI whether c is valid. The error goes to the handler of MPI_COMM_WORLD or, from
// MPI 4 on, of MPI_COMM_SELF. These belong to the program, so they are swapped only for the call.
func (c Comm) probe() error {
	l := c.lib
	l.probing.Lock()
	defer l.probing.Unlock()
	return l.World().whileReturningErrors(func() error {
		return l.Self().whileReturningErrors(func() error {
			_, err := c.Size()
			return err
		})
	})
}

func (c Comm) whileReturningErrors(f func() error) error {
	out, err := c.lib.call(fnCommGetErrhandler, 1, c.handle)
	if err != nil {
		return err
	}
	err = c.ReturnErrors()
	if err == nil {
		err = f()
	}
	return errors.Join(err, c.setHandler(out[0]), c.lib.callOn(fnErrhandlerFree, out[0], CUDAContext{}))
}
