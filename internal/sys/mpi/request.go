package mpi

// Request is an operation that has started. The zero value is one that has ended. Of the copies
// of a Request, only one may be used.
type Request struct {
	lib        *Library // nil once the request has ended
	handle     uintptr
	cuda       CUDAContext
	receive    bool
	cancelling bool
}

// Status describes how a request ended. Source, Tag and Bytes are set only for a receive that
// took a message.
type Status struct {
	Source, Tag, Bytes int
	Cancelled          bool // Cancel withdrew the request before it matched
}

// Isend starts to send the bytes at addr. There may be at most [math.MaxInt32] of them.
func (c Comm) Isend(addr uintptr, bytes, to, tag int) (Request, error) {
	k := check{f: fnIsend}
	return c.start(&k, addr, k.natural("bytes", bytes), c.lib.handles.byteType,
		k.natural("destination", to), k.natural("tag", tag), c.handle)
}

// Irecv starts to receive a message of at most the given size.
// The sender must not exceed the size: Open MPI can write all of a longer message before it
// reports the error.
func (c Comm) Irecv(addr uintptr, bytes, from, tag int) (Request, error) {
	k := check{f: fnIrecv}
	r, err := c.start(&k, addr, k.natural("bytes", bytes), c.lib.handles.byteType,
		k.natural("source", from), k.natural("tag", tag), c.handle)
	r.receive = err == nil
	return r, err
}

// Iprobe advances MPI, and reports whether a message with the tag has come from any rank, and from
// which. There is no receive from any source: between hosts, MPICH 5.0 over UCX loses a message
// that has arrived before such a receive is posted.
func (c Comm) Iprobe(tag int) (from int, found bool, err error) {
	l, k := c.lib, check{f: fnIprobe}
	f := testFrame{probe: l.fns[fnIprobe], comm: c.handle, source: l.anySource, tag: int(k.natural("tag", tag)), cuda: c.cuda}
	if k.err != nil {
		return 0, false, k.err
	}
	locked, err := l.enter(fnIprobe)
	if err != nil {
		return 0, false, err
	}
	t := invokeTest(f)
	err = l.failure(fnIprobe, t.code, t.cuda)
	l.leave(locked)
	return int(t.status[l.statusSource/4]), t.done && err == nil, err
}

// start calls k's function, whose last parameter is a request, unless k found a wrong argument.
func (c Comm) start(k *check, in ...uintptr) (Request, error) {
	if k.err != nil {
		return Request{}, k.err
	}
	handle, err := c.call(k.f, in...)
	if err != nil {
		return Request{}, err
	}
	return Request{lib: c.lib, handle: handle, cuda: c.cuda}, nil
}

// Test advances MPI and reports whether the request has ended. The call that sees it end gets
// the Status, or the error, and sets r to the zero value. An error with false means that the
// CUDA context could not be made current, and the request is still open.
func (r *Request) Test() (Status, bool, error) {
	l := r.lib
	if l == nil {
		return Status{}, true, nil
	}
	f := testFrame{test: l.fns[fnTest], request: r.handle, cuda: r.cuda}
	if r.receive {
		f.getCount, f.byteType = l.fns[fnGetCount], l.handles.byteType
	}
	if r.cancelling {
		f.testCancelled = l.fns[fnTestCancelled]
	}
	locked, err := l.enter(fnTest)
	if err != nil {
		*r = Request{}
		return Status{}, true, err
	}
	t := invokeTest(f)
	err = l.failure(fnTest, t.code, t.cuda)
	l.leave(locked)
	if !t.done && t.code == 0 {
		return Status{}, false, err
	}

	s := Status{Cancelled: t.cancelled}
	if r.receive && !t.cancelled && err == nil {
		s.Source, s.Tag, s.Bytes = int(t.status[l.statusSource/4]), int(t.status[l.statusTag/4]), t.count
	}
	*r = Request{}
	return s, true, err
}

// Cancel asks MPI to withdraw a receive that has not matched. The caller must still call Test
// until the request ends, and the Status then says whether it was withdrawn. Cancel does nothing
// to other requests: MPI can't withdraw a collective, and no library does so reliably for a send.
func (r *Request) Cancel() error {
	if !r.receive || r.cancelling {
		return nil
	}
	err := r.lib.callOn(fnCancel, r.handle, r.cuda)
	r.cancelling = err == nil
	return err
}
