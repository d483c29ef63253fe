package mpi

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"unsafe"
)

// Comm is a communicator. Copies name the same one. The zero value is not usable.
type Comm struct {
	lib    *Library
	handle uintptr
	cuda   CUDAContext
}

// World returns MPI_COMM_WORLD.
func (l *Library) World() Comm { return Comm{lib: l, handle: l.handles.world} }

// Self returns MPI_COMM_SELF.
func (l *Library) Self() Comm { return Comm{lib: l, handle: l.handles.self} }

// ask calls a function that stores one int about the communicator.
func (c Comm) ask(f function) (int, error) {
	out, err := c.lib.call(f, 1, c.handle)
	return cInt(out[0]), err
}

// call calls, with c's CUDA context current, a function whose last parameter is a handle that it makes.
func (c Comm) call(f function, in ...uintptr) (uintptr, error) {
	fr := newFrame(c.lib.fns[f], 1, in...)
	fr.cuda = c.cuda
	out, err := c.lib.run(f, fr)
	return out[0], err
}

// Rank returns this process's rank.
func (c Comm) Rank() (int, error) { return c.ask(fnCommRank) }

// Size returns the number of ranks.
func (c Comm) Size() (int, error) { return c.ask(fnCommSize) }

// IsInter reports whether c is an intercommunicator.
func (c Comm) IsInter() (bool, error) {
	inter, err := c.ask(fnCommTestInter)
	return inter != 0, err
}

// TagBound returns the largest tag that a message may have.
func (c Comm) TagBound() (int, error) {
	// The bound holds for every communicator, but only the world is sure to carry it.
	out, err := c.lib.call(fnCommGetAttr, 2, c.lib.handles.world, uintptr(c.lib.tagUB))
	if err != nil {
		return 0, err
	}
	if out[1] == 0 {
		return 0, errors.New("mpi: MPI_Comm_get_attr: MPI_COMM_WORLD has no MPI_TAG_UB")
	}
	return peekInt(out[0]), nil
}

// ReturnErrors makes calls on c, and on communicators made from it later, return their errors.
// Without it an error ends the job. MPICH 4.0 gives the errors of Test to the world's handler,
// whichever communicator the request is on.
func (c Comm) ReturnErrors() error { return c.setHandler(c.lib.handles.errorsReturn) }

func (c Comm) setHandler(handler uintptr) error {
	_, err := c.lib.call(fnCommSetErrhandler, 0, c.handle, handler)
	return err
}

// PendingComm is a communicator that Idup has started to make.
type PendingComm struct {
	request Request
	cell    uintptr // C memory for the handle, which MPI may write until the request ends
	comm    Comm
	err     error
}

// Idup starts to duplicate c. It is collective, and does not wait for the other ranks.
//
// Start no other collective on c until it has ended. Open MPI runs collectives of its own on c
// as the duplication advances, and they get matched with the caller's.
func (c Comm) Idup() (*PendingComm, error) {
	cell := alloc(wordSize)
	request, err := c.start(&check{f: fnCommIdup}, c.handle, cell)
	if err != nil {
		free(cell)
		return nil, err
	}
	return &PendingComm{request: request, cell: cell}, nil
}

// Test advances the duplication and reports whether it has ended, with the new communicator or
// an error. After that it keeps giving the same results.
func (p *PendingComm) Test() (Comm, bool, error) {
	if p.cell != 0 {
		lib := p.request.lib
		_, done, err := p.request.Test()
		if !done {
			return Comm{}, false, err
		}
		p.err = err
		if err == nil {
			p.comm = Comm{lib: lib, handle: peekWord(p.cell)}
			free(p.cell) // after a failure, MPI may still hold the address
		}
		p.cell = 0
	}
	return p.comm, true, p.err
}

// Split returns the communicator of the ranks that pass the same color, in order of key. A rank
// that passes a negative color joins none, and gets false. Color and key must fit in 32 bits.
// Split is collective and blocks; below MPI_THREAD_MULTIPLE, so do all other calls meanwhile.
func (c Comm) Split(color, key int) (Comm, bool, error) {
	if color < 0 {
		color = undefined
	}
	k := check{f: fnCommSplit}
	colorArg, keyArg := k.atLeast(undefined, "color", color), k.atLeast(math.MinInt32, "key", key)
	if k.err != nil {
		return Comm{}, false, k.err
	}
	handle, err := c.call(fnCommSplit, c.handle, colorArg, keyArg)
	if err != nil || handle == c.lib.handles.commNull {
		return Comm{}, false, err
	}
	return Comm{lib: c.lib, handle: handle}, true, nil
}

// Part returns the communicator of some of c's ranks, in their order. It is collective over those
// alone, and blocks as Split does. Open MPI sends on c meanwhile, with the highest tag.
func (c Comm) Part(ranks []int32) (Comm, error) {
	tag, err := c.TagBound()
	if err != nil {
		return Comm{}, err
	}
	whole, err := c.call(fnCommGroup, c.handle)
	if err != nil {
		return Comm{}, err
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(&ranks[0])
	group, err := c.call(fnGroupIncl, whole, uintptr(len(ranks)), uintptr(unsafe.Pointer(&ranks[0])))
	err = errors.Join(err, c.lib.callOn(fnGroupFree, whole, CUDAContext{}))
	if err != nil {
		return Comm{}, err
	}
	handle, err := c.call(fnCommCreateGroup, c.handle, group, uintptr(tag))
	return Comm{lib: c.lib, handle: handle}, errors.Join(err, c.lib.callOn(fnGroupFree, group, CUDAContext{}))
}

// Graph returns a communicator of the same ranks on which this one both sends to and receives
// from the given neighbours, each of which must name it too. Like Split, it is collective and blocks.
func (c Comm) Graph(neighbors []int32) (Comm, error) {
	// Real weights spare the ABIs' three kinds of MPI_UNWEIGHTED. The extra word keeps an
	// empty list from being a null pointer.
	n := len(neighbors)
	lists := slices.Concat(neighbors, slices.Repeat([]int32{1}, n+1))
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(&lists[0])
	degree, ranks, weights := uintptr(n), uintptr(unsafe.Pointer(&lists[0])), uintptr(unsafe.Pointer(&lists[n]))
	handle, err := c.call(fnDistGraphCreateAdjacent, c.handle, degree, ranks, weights, degree, ranks, weights, c.lib.handles.infoNull, 0)
	return Comm{lib: c.lib, handle: handle}, err
}

// LoadTopologies must come before threads call Graph at once. Open MPI loads its code for topologies in the first
// such call, with no lock, and a second one meanwhile crashes. It needs no other rank.
func (l *Library) LoadTopologies() error {
	if l.family != OpenMPI || !l.Multiple() {
		return nil
	}
	l.topologies.Do(func() {
		graph, err := l.Self().Graph(nil)
		if err == nil {
			err = graph.Free()
		}
		l.topologiesErr = err
	})
	return l.topologiesErr
}

// Free releases a communicator that Idup, Split, Part or Graph made. Its open requests still run to their
// end. Neither c nor a copy may be used afterwards.
func (c Comm) Free() error { return c.lib.callOn(fnCommFree, c.handle, c.cuda) }

// Abort ends the job with the given exit code, and does not return. It is the one call that does
// not wait for the mutex, whose holder may be blocked on a peer.
func (c Comm) Abort(code int) {
	if l := c.lib; l.Initialized() && !l.Finalized() {
		invoke(newFrame(l.fns[fnAbort], 0, c.handle, uintptr(code)))
	}
	os.Exit(code)
}
