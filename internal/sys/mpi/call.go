package mpi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
)

// Error is a failure that MPI reported.
type Error struct {
	Call string // the C function, such as "MPI_Isend"
	Code int    // the library's own error code
	Text string // from MPI_Error_string, on one line
}

// Error returns the call's name and MPI's text.
func (e *Error) Error() string { return "mpi: " + e.Call + ": " + e.Text }

var (
	errNotInitialized = errors.New("MPI is not initialised")
	errFinalized      = errors.New("MPI has been finalised")
)

// CUDAContext is a CUDA context, with the addresses of cuCtxPushCurrent and cuCtxPopCurrent. The zero value is none.
type CUDAContext struct{ Push, Pop, Handle uintptr }

// frame is one call of a C function whose parameters are all integers or pointers.
type frame struct {
	fn   uintptr
	args [10]uintptr
	// The outs arguments that follow the first ins are passed by reference, and come back in the reply.
	ins, outs int
	cuda      CUDAContext
}

// reply is the result of a frame.
type reply struct {
	value uintptr // what the function returned
	out   [2]uintptr
	cuda  int // the CUresult of pushing the context; unless it is 0, nothing was called
}

// testFrame is a call of MPI_Test, with the calls that read the status of a request that ended.
type testFrame struct {
	test, request      uintptr
	getCount, byteType uintptr // getCount is 0 if no count is wanted
	testCancelled      uintptr // 0 if the request was not cancelled
	// If probe is not 0, the call is of MPI_Iprobe instead.
	probe, comm uintptr
	source, tag int
	cuda        CUDAContext
}

// testReply is the result of a testFrame.
type testReply struct {
	code, cuda      int
	done, cancelled bool
	count           int
	status          [statusWords]int32
}

// newFrame returns a call of fn with the arguments in, then the addresses of outs zeroed words.
func newFrame(fn uintptr, outs int, in ...uintptr) frame {
	f := frame{fn: fn, outs: outs}
	f.ins = copy(f.args[:], in)
	return f
}

// cInt returns the C int in the low half of a word.
func cInt(word uintptr) int { return int(int32(word)) }

// enter prepares a call of f: it checks that MPI is running, and takes the mutex if the thread
// level needs it. Unless it fails, its result must be passed to leave.
func (l *Library) enter(f function) (locked bool, err error) {
	if l.state.Load() == multiple {
		return false, nil
	}
	l.mu.Lock()
	switch l.observe() {
	case idle:
		err = errNotInitialized
	case ended:
		err = errFinalized
	default:
		return true, nil
	}
	l.mu.Unlock()
	return false, fmt.Errorf("mpi: %v: %w", f, err)
}

func (l *Library) leave(locked bool) {
	if locked {
		l.mu.Unlock()
	}
}

// call calls f with the arguments in, then the addresses of outs words, which it returns.
func (l *Library) call(f function, outs int, in ...uintptr) ([2]uintptr, error) {
	return l.run(f, newFrame(l.fns[f], outs, in...))
}

// callOn calls f with the address of a copy of handle.
func (l *Library) callOn(f function, handle uintptr, cuda CUDAContext) error {
	_, err := l.run(f, frame{fn: l.fns[f], args: [10]uintptr{handle}, outs: 1, cuda: cuda})
	return err
}

func (l *Library) run(f function, fr frame) ([2]uintptr, error) {
	locked, err := l.enter(f)
	if err != nil {
		return [2]uintptr{}, err
	}
	r := invoke(fr)
	err = l.failure(f, cInt(r.value), r.cuda)
	l.leave(locked)
	return r.out, err
}

// failure turns the codes that a call of f gave into an error, or nil. MPI must be running, and
// the caller must be between enter and leave.
func (l *Library) failure(f function, code, cuda int) error {
	if cuda != 0 {
		return fmt.Errorf("mpi: %v: cuCtxPushCurrent failed with CUDA error %d", f, cuda)
	}
	if code == 0 {
		return nil
	}
	text := readText(l.fns[fnErrorString], maxErrorString, uintptr(code))
	text = strings.Join(strings.Fields(text), " ")
	if text == "" {
		text = fmt.Sprintf("error %d", code)
	}
	return &Error{Call: f.String(), Code: code, Text: text}
}

// readText calls fn with the arguments in, a buffer of size bytes and the address of a length.
// It returns the text in the buffer.
func readText(fn uintptr, size int, in ...uintptr) string {
	buf := alloc(size)
	defer free(buf)
	invoke(newFrame(fn, 1, append(in, buf)...))
	text, _, _ := bytes.Cut(peek(buf, size), []byte{0})
	return string(text)
}

// wordSize is the size of a cell of C memory that holds any handle.
const wordSize = 8

func peekWord(addr uintptr) uintptr { return uintptr(binary.LittleEndian.Uint64(peek(addr, wordSize))) }

func peekInt(addr uintptr) int { return int(int32(binary.LittleEndian.Uint32(peek(addr, 4)))) }

// check passes ints to C. It keeps an error for the first that would be cut short, or whose
// sign would give it a special meaning that differs between ABIs.
type check struct {
	f   function
	err error
}

// natural returns a count, rank or tag as an argument.
func (k *check) natural(name string, v int) uintptr { return k.atLeast(0, name, v) }

func (k *check) atLeast(least int, name string, v int) uintptr {
	if (v < least || v > math.MaxInt32) && k.err == nil {
		k.err = fmt.Errorf("mpi: %v: %s is %d, but must be from %d to %d", k.f, name, v, least, math.MaxInt32)
	}
	return uintptr(v)
}
